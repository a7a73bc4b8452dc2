/* Writes the chosen atoms as a patch file. */
#include "diff/emit.h"

#include "arch/operand.h"

#include <hotpatch/patch.h>
#include <string.h>

/* A section is copied whole, so that offsets within it hold. Only carried atoms get relocations. */
static hp_error *copy_section(hp_emitter *out, hp_unit_section *section) {
    const Elf64_Shdr *header = &section->header;
    if (section->written)
        return NULL;
    hp_new_section copy = {section->name, section->bytes ? SHT_PROGBITS : SHT_NOBITS,
                           header->sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR),
                           .alignment = header->sh_addralign};
    HP_TRY(hp_write_section(&out->writer, copy, &section->written));
    hp_buffer *contents = hp_written(&out->writer, section->written);
    if (section->bytes)
        hp_put(contents, section->bytes, header->sh_size);
    else
        contents->size = header->sh_size;
    return hp_write_symbol(&out->writer,
                           (hp_new_symbol){"", STT_SECTION, .section = section->written},
                           &section->written_symbol);
}

static hp_error *copy_atom(hp_emitter *out, const hp_atom *atom) {
    uint32_t unused = 0;
    HP_TRY(copy_section(out, atom->section));
    HP_EACH (each, &atom->symbols) {
        const hp_unit_symbol *symbol = *each;
        hp_new_symbol copy = {symbol->name,           symbol->type,  false,
                              atom->section->written, symbol->value, symbol->size};
        HP_TRY(hp_write_symbol(&out->writer, copy, &unused));
    }
    return NULL;
}

/* An executable at a fixed address counts on a PLT entry to stand for a library's function. */
static hp_error *add_stand_in(hp_emitter *out, hp_unit_symbol *function, hp_pointer *to) {
    hp_new_section code = {".text.import", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR,
                           .alignment = HP_VENEER_SIZE};
    uint32_t section = 0;
    if (!function->stand_in) {
        HP_TRY(hp_write_section(&out->writer, code, &section));
        hp_detour jump = hp_put_unlinked_jump(hp_written(&out->writer, section));
        HP_TRY(hp_write_relocation(&out->writer, section, jump.offset, jump.type, to->symbol,
                                   jump.addend));
        HP_TRY(hp_write_symbol(&out->writer, (hp_new_symbol){"", STT_SECTION, .section = section},
                               &function->stand_in));
    }
    to->symbol = function->stand_in;
    return NULL;
}

static bool is_only_edge(const hp_atom *code, const hp_instruction *instruction) {
    return HP_RANK(&code->edges, hp_next_address(instruction) - 1) ==
           HP_RANK(&code->edges, instruction->address) + 1;
}

/* `moved` is how far the atom lies from where its section had it. */
static hp_error *copy_edge(hp_emitter *out, const hp_atom *from, const hp_edge *edge,
                           uint32_t section, uint64_t moved) {
    hp_diff *diff = out->diff;
    const hp_relocation_type *type = hp_relocation_lookup(edge->type);
    const char *user = hp_atom_label(diff->arena, from->owner);
    hp_pointer to = {0};
    bool is_far = false;
    if (!type)
        return hp_refuse("%s uses relocation type %u, which patches cannot have", user, edge->type);
    hp_error *error = hp_bind_edge(out, edge, &to, &is_far);
    if (error)
        return hp_explain(error, "%s cannot be linked", user);
    is_far &= type->use == HP_USES_ADDRESS && type->size < sizeof(uint64_t) && !edge->is_call;
    bool is_function = is_far && hp_is_among(&diff->after->undefined, edge->symbol->name) &&
                       !edge->symbol->is_weak;
    if (is_function)
        HP_TRY(add_stand_in(out, edge->symbol, &to));
    if (!is_far || is_function)
        return hp_write_relocation(&out->writer, section, edge->offset + moved, edge->type,
                                   to.symbol, to.addend);
    hp_instruction instruction;
    hp_detour detour;
    if (from->kind != HP_ATOM_CODE ||
        !hp_atom_instruction(diff->decoder, from, edge->offset, &instruction) ||
        !is_only_edge(from, &instruction) ||
        !hp_detour_through_got(hp_written(&out->writer, section), &instruction, edge->offset,
                               to.addend, &detour))
        return hp_refuse(
            "%s uses a library's %s, which the target does not, in a way that needs it "
            "within the executable; use it through a volatile pointer",
            user, edge->symbol->name);
    return hp_write_relocation(&out->writer, section, detour.offset, detour.type, to.symbol,
                               detour.addend);
}

static hp_error *copy_edges(hp_emitter *out, const hp_atom *atom, uint32_t section,
                            uint64_t moved) {
    HP_EACH (edge, &atom->edges)
        HP_TRY(copy_edge(out, atom, edge, section, moved));
    return NULL;
}

static hp_error *append_frame(hp_emitter *out, const hp_atom *frame, uint64_t *at) {
    if (!out->frames)
        HP_TRY(hp_write_section(&out->writer,
                                (hp_new_section){".eh_frame", HP_UNWIND_SECTION_TYPE, SHF_ALLOC,
                                                 .alignment = sizeof(uint64_t)},
                                &out->frames));
    *at = hp_put(hp_written(&out->writer, out->frames), frame->section->bytes + frame->range.start,
                 hp_size(frame->range));
    return copy_edges(out, frame, out->frames, *at - frame->range.start);
}

/* Each entry gets a copy of its CIE, which it names by its distance. */
static hp_error *copy_frame(hp_emitter *out, const hp_atom *frame) {
    uint64_t cie = 0;
    uint64_t entry = 0;
    HP_TRY(append_frame(out, frame->frames.items[0], &cie));
    HP_TRY(append_frame(out, frame, &entry));
    uint32_t distance = (uint32_t)(entry + sizeof distance - cie);
    hp_put_at(hp_written(&out->writer, out->frames), entry + sizeof distance, &distance,
              sizeof distance);
    return NULL;
}

static hp_error *add_constructor(hp_emitter *out, const hp_atom *function) {
    if (!out->constructors)
        HP_TRY(
            hp_write_section(&out->writer,
                             (hp_new_section){".init_array", SHT_INIT_ARRAY, SHF_ALLOC | SHF_WRITE,
                                              .alignment = sizeof(uint64_t)},
                             &out->constructors));
    uint64_t at = hp_put(hp_written(&out->writer, out->constructors), NULL, sizeof(uint64_t));
    return hp_write_relocation(&out->writer, out->constructors, at, hp_pointer_relocation(),
                               function->section->written_symbol,
                               (int64_t)function->symbols.items[0]->value);
}

static bool has_name(const hp_atom *atom, const char *name) {
    HP_EACH (symbol, &atom->symbols)
        if (strcspn((*symbol)->name, "@") == strlen(name) &&
            strncmp((*symbol)->name, name, strlen(name)) == 0)
            return true;
    return false;
}

/* Names the running function for the engine, and gives a place that means it alone. */
static hp_error *describe_entry(hp_emitter *out, const hp_atom *function, uint64_t own_address,
                                const char **place) {
    hp_arena *arena = out->diff->arena;
    hp_rebuild *rebuild = out->diff->before;
    size_t count = 0;
    const hp_symbol_entry *names =
        hp_symtab_within(&rebuild->symtab, hp_span(own_address, 1), &count);
    const hp_symbol *best = NULL;
    for (size_t i = 0; i < count; i++) {
        const hp_symbol *name = names[i].symbol;
        if (name->type != STT_FUNC)
            continue;
        if (function->twin && !has_name(function, name->name) &&
            !has_name(function->twin, name->name))
            return hp_refuse(
                "the linker has folded %s and %s into one, so neither can change alone",
                hp_atom_label(arena, function), name->name);
        best = name;
    }
    if (!best)
        return hp_refuse("%s is not a function in the target", hp_atom_label(arena, function));
    uint64_t address = 0;
    HP_TRY(hp_rebuild_locate(rebuild, hp_span(own_address, 1), best->name, &address));
    *place = hp_format(arena, "%s:%s", out->module, best->name);
    for (const hp_symbol *other = NULL;
         (other = hp_symtab_family(&rebuild->symtab, best->name, other));)
        if (other->address != own_address && strcmp(other->name, best->name) == 0)
            *place = hp_address_place(arena, out->module, address);
    HP_TRY(hp_table_add(&out->table, (hp_entry){HOTPATCH_OP_SYMBOL, best->name,
                                                .pointer.addend = (int64_t)address,
                                                .number = (int64_t)best->size}));
    return hp_table_pin(&out->table, out->module, rebuild->target, hp_span(address, best->size));
}

/* Where the process has this one of the atom's functions, or 0. */
static uint64_t running_entry(const hp_diff *diff, const hp_atom *atom,
                              const hp_unit_symbol *symbol) {
    const hp_symbol *linked = NULL;
    if (atom->symbols.count == 1 || hp_is_clone(atom))
        return symbol == atom->symbols.items[0] ? atom->own_address + symbol->value : 0;
    if (symbol->is_global)
        linked = hp_rebuild_find(diff->before, NULL, symbol->name);
    else if (atom->twin && has_name(atom->twin, symbol->name))
        linked = hp_rebuild_find(diff->before, atom->twin->unit->mark, symbol->name);
    return linked ? linked->address : 0;
}

static hp_error *add_entries(hp_emitter *out, const hp_atom *function) {
    const hp_definition *definition = function->section->function;
    hp_addresses done = {0};
    HP_EACH (symbol, &function->symbols) {
        uint64_t address =
            (*symbol)->type == STT_FUNC ? running_entry(out->diff, function, *symbol) : 0;
        const char *place = NULL;
        HP_EACH (known, &done)
            address = *known == address ? 0 : address;
        if (!address)
            continue;
        HP_PUSH(out->diff->arena, &done, address);
        HP_TRY(describe_entry(out, function, address, &place));
        hp_entry entry = {HOTPATCH_OP_REBUILT, place,
                          .pointer = {function->section->written_symbol, (int64_t)(*symbol)->value},
                          .number = definition ? definition->returns : HP_RETURNS_UNKNOWN};
        if (function->is_redirected)
            HP_TRY(hp_table_add(&out->table, entry));
        if (!function->is_redirected || function->must_be_off_stack)
            HP_TRY(hp_table_add(&out->table, (hp_entry){HOTPATCH_OP_OFF_STACK, .place = place}));
    }
    return done.count ? NULL
                      : hp_refuse("cannot find the entry of %s in the target",
                                  hp_atom_label(out->diff->arena, function));
}

hp_error *hp_emit_patch(hp_diff *diff, const hp_identity *identity, hp_buffer *patch) {
    hp_emitter out = {diff, identity->module, .writer.arena = diff->arena};
    HP_TRY(hp_table_begin(&out.writer, identity, diff->before->target, &out.table));
    HP_EACH (atom, &diff->carried)
        if ((*atom)->kind != HP_ATOM_FRAME)
            HP_TRY(copy_atom(&out, *atom));
    HP_EACH (each, &diff->carried) {
        const hp_atom *atom = *each;
        if (atom->kind != HP_ATOM_FRAME)
            HP_TRY(copy_edges(&out, atom, atom->section->written, 0));
        else if (atom->frames.count)
            HP_TRY(copy_frame(&out, atom));
        if (atom->is_changed)
            HP_TRY(add_entries(&out, atom));
        else if (atom->is_constructor)
            HP_TRY(add_constructor(&out, atom));
    }
    return hp_finish_object(&out.writer, patch);
}
