#include "program/code.h"

#include "program/generated.h"
#include "program/shape.h"

#include <inttypes.h>
#include <string.h>

#define MAX_FUNCTION_SIZE (UINT64_C(16) << 20)

static bool in_module(hp_program *program, uint64_t address, hp_function *function) {
    hp_module *module = hp_module_at(program, address);
    if (!module)
        return false;
    address -= module->bias;
    const hp_symbol *symbol = hp_symtab_covering(hp_module_symtab(program, module), address);
    hp_frame_entry entry;
    if (symbol && symbol->size && (hp_symbol_is_code(symbol) || symbol->type == STT_NOTYPE))
        entry.function = hp_span(symbol->address, symbol->size);
    else if (!hp_frames_find(hp_module_frames(module), address, &entry))
        return false;
    *function = (hp_function){
        .range = hp_span(module->bias + entry.function.start, hp_size(entry.function)),
        .module = module,
        .symbol = symbol && symbol->address == entry.function.start ? symbol : NULL,
    };
    return true;
}

bool hp_function_at(hp_program *program, uint64_t address, hp_function *function) {
    if (in_module(program, address, function))
        return true;
    const hp_generated *generated = hp_generated_at(program, address);
    if (generated && !generated->is_data)
        *function = (hp_function){.range = generated->range, .generated = generated};
    return generated && !generated->is_data;
}

bool hp_instruction_at(const hp_program *program, uint64_t address, hp_instruction *instruction) {
    uint8_t bytes[HP_INSTRUCTION_MAX];
    size_t size = hp_read_some_original(program, address, bytes, sizeof bytes);
    return hp_decode(program->decoder, bytes, size, address, instruction);
}

hp_error *hp_decode_range(const hp_program *program, hp_arena *arena, hp_range range,
                          hp_instructions *instructions, uint64_t *end) {
    HP_SCRATCH(scratch);
    size_t size = hp_size(range);
    if (size > MAX_FUNCTION_SIZE)
        return hp_refuse("the function at %#" PRIx64 " is larger than 16 MiB", range.start);
    uint8_t *bytes = NULL;
    HP_NEW(&scratch, bytes, size);
    HP_TRY(hp_read_original(program, range.start, bytes, size));
    bool *is_literal = NULL; /* for each byte; such data need not decode, and code may follow it */
    HP_NEW(&scratch, is_literal, HP_HAS_LITERAL_POOLS ? size : 0);
    size_t at = 0;
    for (hp_instruction one; at < size; at += one.size) {
        if (HP_HAS_LITERAL_POOLS && is_literal[at] && size - at >= HP_INSTRUCTION_ALIGNMENT) {
            one = (hp_instruction){range.start + at, HP_INSTRUCTION_ALIGNMENT, .text = ".word",
                                   .flow = HP_FLOW_TRAP};
            memcpy(one.bytes, bytes + at, one.size);
        } else if (!hp_decode(program->decoder, bytes + at, size - at, range.start + at, &one)) {
            break;
        }
        if (HP_HAS_LITERAL_POOLS && one.pc_relative &&
            hp_covers(range, hp_span(one.target, one.access_size)))
            memset(is_literal + (one.target - range.start), true, one.access_size);
        HP_PUSH(arena, instructions, one);
    }
    if (end)
        *end = range.start + at;
    return hp_join_instructions(instructions);
}

static bool is_jump(const hp_instruction *instruction) {
    return instruction->flow == HP_FLOW_JUMP || instruction->flow == HP_FLOW_BRANCH;
}

/* Tells a cold piece from a tail-called function, where no symbol does. A tail call is a plain jump
 * to a function's start with an empty frame, and that function never jumps back. */
static hp_error *is_cold_piece(hp_program *program, const hp_function *function,
                               const hp_instruction *jump, const hp_function *piece, bool *cold) {
    HP_SCRATCH(scratch);
    hp_frame_rule own;
    hp_frame_rule other;
    hp_module *module = function->module;
    hp_module_frames(module);
    *cold = jump->flow == HP_FLOW_BRANCH || jump->target != piece->range.start ||
            (hp_frame_rule_at(module->rules, function->range.start - module->bias, &own) &&
             hp_frame_rule_at(module->rules, jump->target - module->bias, &other) &&
             (own.base != other.base || own.offset != other.offset));
    hp_instructions body = {0};
    if (!*cold)
        HP_TRY(hp_decode_range(program, &scratch, piece->range, &body, NULL));
    HP_EACH (one, &body)
        *cold = *cold || (is_jump(one) && hp_contains(function->range, one->target - 1));
    return NULL;
}

static hp_error *add_unnamed_pieces(hp_program *program, const hp_function *function,
                                    hp_ranges *pieces) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    HP_TRY(hp_decode_range(program, &scratch, function->range, &body, NULL));
    HP_EACH (one, &body) {
        hp_function piece;
        bool cold = false;
        if (!is_jump(one) || hp_contains(function->range, one->target) ||
            hp_contains(pieces->items[pieces->count - 1], one->target) ||
            hp_plt_import(program, one->target) || !hp_function_at(program, one->target, &piece) ||
            piece.symbol)
            continue;
        HP_TRY(is_cold_piece(program, function, one, &piece, &cold));
        if (cold)
            HP_PUSH(program->arena, pieces, piece.range);
    }
    return NULL;
}

static hp_error *add_named_pieces(hp_program *program, const hp_symbol *name, hp_module *module,
                                  hp_ranges *pieces) {
    size_t length = strlen(name->name);
    for (const hp_symbol *other = NULL;
         (other = hp_symtab_family(hp_module_symtab(program, module), name->name, other));)
        if (strncmp(other->name, name->name, length) == 0 &&
            strncmp(other->name + length, ".cold", 5) == 0 &&
            (!name->file || !other->file || strcmp(name->file, other->file) == 0))
            HP_PUSH(program->arena, pieces, hp_span(module->bias + other->address, other->size));
    return NULL;
}

hp_error *hp_function_pieces(hp_program *program, const hp_function *function, hp_ranges *pieces) {
    hp_module *module = function->module;
    HP_PUSH(program->arena, pieces, function->range);
    if (!module)
        return NULL;
    /* The piece is named after one of the function's aliases. */
    size_t count = 0;
    const hp_symbol_entry *names =
        hp_symtab_within(hp_module_symtab(program, module),
                         hp_span(function->range.start - module->bias, 1), &count);
    for (size_t i = 0; i < count; i++)
        HP_TRY(add_named_pieces(program, names[i].symbol, module, pieces));
    return add_unnamed_pieces(program, function, pieces);
}

bool hp_symbol_is_clone_of(const hp_symbol *clone, const hp_symbol *original) {
    const char *suffix = hp_symbol_suffix(clone);
    return clone->address != original->address && hp_symbol_is_code(clone) && *suffix &&
           !hp_symbol_is_renamed(clone) && !strstr(suffix, ".cold") &&
           (!clone->file || !original->file || strcmp(clone->file, original->file) == 0);
}

const hp_import *hp_relocated_slot_at(const hp_program *program, uint64_t slot) {
    hp_module *module = hp_module_at(program, slot);
    const hp_imports *imports = module ? hp_module_imports(module) : NULL;
    size_t rank = imports ? HP_RANK(imports, slot - module->bias) : 0;
    const hp_import *import = rank ? &imports->items[rank - 1] : NULL;
    return import && import->slot == slot - module->bias ? import : NULL;
}

const hp_import *hp_import_at(const hp_program *program, uint64_t slot) {
    const hp_import *import = hp_relocated_slot_at(program, slot);
    return import &&
                   (import->kind == HP_DYNAMIC_CALL_SLOT ||
                    import->kind == HP_DYNAMIC_ADDRESS_SLOT || import->kind == HP_DYNAMIC_RESOLVED)
               ? import
               : NULL;
}

const hp_import *hp_plt_import(const hp_program *program, uint64_t address) {
    uint8_t bytes[HP_PLT_JUMP_OFFSET_MAX + HP_INSTRUCTION_MAX];
    size_t size = hp_read_some_original(program, address, bytes, sizeof bytes);
    uint64_t slot = hp_slot_of_plt_entry(program->decoder, bytes, size, address);
    return slot ? hp_import_at(program, slot) : NULL;
}

bool hp_sizeless_function_at(hp_program *program, uint64_t address, hp_function *function) {
    const uint64_t longest = 256;
    hp_module *module = hp_module_at(program, address);
    uint64_t own = module ? address - module->bias : 0;
    size_t count = 0;
    const hp_symbol_entry *before =
        module ? hp_symtab_within(hp_module_symtab(program, module),
                                  (hp_range){own - hp_min(own, longest), own + 1}, &count)
               : NULL;
    if (!count || before[count - 1].symbol->size || before[count - 1].symbol->type != STT_FUNC)
        return false;
    uint64_t start = module->bias + before[count - 1].address;
    uint64_t end = 0;
    if (!hp_follow_code(program, hp_span(start, longest), &end) || address >= end)
        return false;
    *function = (hp_function){.range = {start, end}, .module = module};
    return true;
}

/* Decodes the function around each suspect, and adds its real references. A suspect in code that
 * cannot be decoded is added as uncertain. */
static hp_error *confirm(hp_program *program, const hp_suspects *suspects, const hp_ranges *targets,
                         hp_reference_search search, hp_references *references) {
    hp_range searched = {0};
    uint64_t decoded = 0;
    HP_EACH (suspect, suspects) {
        hp_function function;
        if (!hp_contains(searched, suspect->from) &&
            (hp_function_at(program, suspect->from, &function) ||
             hp_sizeless_function_at(program, suspect->from, &function))) {
            HP_SCRATCH(scratch);
            hp_instructions body = {0};
            HP_TRY(hp_decode_range(program, &scratch, function.range, &body, &decoded));
            HP_EACH (one, &body) {
                uint64_t target = hp_address_referred_to(one, targets, search);
                if (target && !hp_contains(searched, one->address))
                    HP_PUSH(program->arena, references,
                            (hp_reference){target, true, one->address, one->flow, one->size});
            }
            searched = function.range;
        }
        if (!hp_contains(searched, suspect->from) || suspect->from >= decoded)
            HP_PUSH(program->arena, references,
                    (hp_reference){.target = suspect->target, .from = suspect->from});
    }
    return NULL;
}

static int compare_references(const void *left, const void *right) {
    const hp_reference *a = left;
    const hp_reference *b = right;
    return a->target != b->target ? hp_compare(a->target, b->target) : hp_compare(a->from, b->from);
}

static hp_error *search_generated(hp_program *program, const hp_ranges *targets,
                                  hp_reference_search search, hp_references *references) {
    uint64_t searched = 0;
    HP_EACH (one, &hp_generated_code(program)->live) {
        HP_SCRATCH(scratch);
        hp_suspects suspects = {0};
        uint8_t *code = NULL;
        size_t size = hp_size(one->range);
        if (one->is_data || one->range.end <= searched)
            continue;
        if (size > MAX_FUNCTION_SIZE) {
            hp_notice(program,
                      "the generated code %s is larger than 16 MiB, and was not searched "
                      "for references",
                      one->name);
            continue;
        }
        searched = one->range.end;
        HP_NEW(&scratch, code, size);
        if (hp_succeeded(hp_read_original(program, one->range.start, code, size)))
            HP_TRY(hp_find_suspects(&scratch, code, one->range, targets, search, &suspects));
        HP_TRY(confirm(program, &suspects, targets, search, references));
    }
    return NULL;
}

hp_error *hp_find_references(hp_program *program, hp_module *module, const hp_ranges *targets,
                             hp_reference_search search, hp_references *references) {
    HP_SCRATCH(scratch);
    hp_ranges sections = {0};
    HP_TRY(module ? hp_image_code(module->image, &sections)
                  : search_generated(program, targets, search, references));
    HP_EACH (section, &sections) {
        hp_suspects suspects = {0};
        size_t available = 0;
        const uint8_t *code = hp_image_bytes(module->image, section->start, &available);
        hp_range where = hp_span(module->bias + section->start, hp_size(*section));
        if (available < hp_size(where))
            return hp_refuse("the file of %s lacks part of its code, so not all calls and jumps in "
                             "it can be found",
                             module->name);
        HP_TRY(hp_find_suspects(&scratch, code, where, targets, search, &suspects));
        HP_TRY(confirm(program, &suspects, targets, search, references));
    }
    HP_SORT(references, compare_references);
    return NULL;
}

hp_references hp_references_into(const hp_references *all, hp_range range) {
    if (!all->count || !hp_size(range) || !range.start)
        return (hp_references){0};
    size_t first = HP_RANK(all, range.start - 1);
    return (hp_references){all->items + first, HP_RANK(all, range.end - 1) - first, 0};
}
