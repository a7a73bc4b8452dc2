#include "patch/plan/survey.h"

#include "patch/plan/plan.h"
#include "program/generated.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

static hp_error *list_symbols(hp_program *program, hp_module *module, const char *pattern,
                              hotpatch_symbol ***tail) {
    static const char *const kinds[] = {[STT_NOTYPE] = "label",
                                        [STT_OBJECT] = "variable",
                                        [STT_FUNC] = "function",
                                        [STT_TLS] = "thread-local",
                                        [STT_GNU_IFUNC] = "ifunc"};
    HP_EACH (symbol, &hp_module_symtab(program, module)->symbols) {
        HP_SCRATCH(scratch);
        const char *full = hp_demangle(&scratch, symbol->name, true);
        const char *brief = full ? hp_demangle(&scratch, symbol->name, false) : NULL;
        const char *names[] = {symbol->name, full, brief};
        bool matches = false;
        for (size_t i = 0; i < HP_COUNT(names) && names[i] && !matches; i++)
            matches =
                fnmatch(pattern, names[i], 0) == 0 ||
                (strchr(pattern, ':') &&
                 fnmatch(pattern, hp_format(&scratch, "%s:%s", module->name, names[i]), 0) == 0);
        if (!matches || symbol->type >= HP_COUNT(kinds) || !kinds[symbol->type])
            continue;
        HP_NEW(program->arena, **tail, 1);
        ***tail = (hotpatch_symbol){.place = hp_spell(program, (hp_match){module, symbol}),
                                    .name = symbol->name,
                                    .module = module->name,
                                    .kind = kinds[symbol->type],
                                    .address = symbol->address +
                                               (symbol->type == STT_TLS ? 0 : module->bias),
                                    .size = symbol->size};
        *tail = &(**tail)->next;
    }
    return NULL;
}

static hp_error *list_generated(hp_program *program, const char *pattern, hotpatch_symbol ***tail) {
    bool has_prefix = strncmp(pattern, HP_JIT_PREFIX, strlen(HP_JIT_PREFIX)) == 0;
    pattern += has_prefix ? strlen(HP_JIT_PREFIX) : 0;
    HP_EACH (one, &hp_generated_code(program)->live) {
        /* As a glob, a name with a tag in brackets would not match itself. */
        if (one->is_superseded ||
            (fnmatch(pattern, one->name, 0) != 0 && strcmp(pattern, one->name) != 0))
            continue;
        HP_NEW(program->arena, **tail, 1);
        ***tail =
            (hotpatch_symbol){.place = hp_spell_generated(program->arena, one, one->range.start),
                              .name = one->name,
                              .module = "jit",
                              .kind = one->is_data ? "variable" : "function",
                              .address = one->range.start,
                              .size = hp_size(one->range)};
        *tail = &(**tail)->next;
    }
    return NULL;
}

hp_error *hp_survey_symbols(hp_program *program, const char *pattern,
                            const hotpatch_symbol **symbols) {
    hotpatch_symbol *first = NULL;
    hotpatch_symbol **tail = &first;
    HP_EACH (module, &program->modules)
        HP_TRY(list_symbols(program, module, pattern ? pattern : "*", &tail));
    HP_TRY(list_generated(program, pattern ? pattern : "*", &tail));
    HP_EACH (lost, &program->unreadable)
        hp_notice(program, "not searched: %s", lost->name);
    *symbols = first;
    return NULL;
}

static const char *show_address(hp_program *program, uint64_t address) {
    const hp_import *import = hp_plt_import(program, address);
    if (import && *import->name && !hp_is_patched(program, address)) {
        hp_function function;
        if (!hp_function_at(program, address, &function) || !function.symbol)
            return hp_format(program->arena, "%s@plt", import->name);
    }
    import = hp_import_at(program, address);
    return import && *import->name ? hp_format(program->arena, "%s@got", import->name)
                                   : hp_describe(program, address);
}

static const char *show_instruction(hp_program *program, const hp_instruction *one) {
    if (one->relative.size)
        return hp_format(program->arena, "%.*s%s", (int)(strrchr(one->text, ' ') + 1 - one->text),
                         one->text, show_address(program, one->target));
    if (one->pc_relative)
        return hp_format(program->arena, "%s <%s>", one->text, show_address(program, one->target));
    return hp_format(program->arena, "%s", one->text);
}

static const char *show_number(hp_program *program, int64_t value, size_t size) {
    bool is_address = false;
    HP_EACH (addition, &program->additions)
        is_address = is_address || hp_contains(addition->range, (uint64_t)value);
    if (size == sizeof value && (is_address || hp_module_at(program, (uint64_t)value) ||
                                 hp_generated_at(program, (uint64_t)value)))
        return show_address(program, (uint64_t)value);
    return hp_format(program->arena, "%" PRId64, value);
}

const char *hp_show_site(hp_program *program, const hp_site *site, const uint8_t *bytes) {
    const size_t word = sizeof(uint64_t);
    if (!hp_is_code_kind(site->kind)) {
        const char *first = show_number(program, hp_load_signed(bytes, hp_min(site->size, word)),
                                        hp_min(site->size, word));
        return site->size <= word
                   ? first
                   : hp_format(program->arena, "%s,%s", first,
                               show_number(program, hp_load_signed(bytes + word, word), word));
    }
    /* The last instruction may reach past the site. */
    uint8_t code[HP_SITE_MAX + HP_INSTRUCTION_MAX] = {0};
    hp_read_some(program->process, site->address, code, sizeof code);
    memcpy(code, bytes, site->size);
    const char *text = "";
    hp_instruction one = {0};
    for (size_t at = 0; at < site->size && hp_falls_through(&one); at += one.size) {
        if (!hp_decode(program->decoder, code + at, sizeof code - at, site->address + at, &one))
            return hp_format(program->arena, "%s%s(unknown)", text, at ? "; " : "");
        text = hp_format(program->arena, "%s%s%s", text, at ? "; " : "",
                         show_instruction(program, &one));
    }
    return text;
}

typedef struct {
    hp_program *program;
    hotpatch_site *first, **tail;
} listing;

/* `field` is what a write would change at the most. */
static hp_error *add_row(listing *list, const char *place, const hp_site *site, hp_field field,
                         bool is_split) {
    hp_program *program = list->program;
    hp_write write = {.address = site->address,
                      .size = site->size,
                      .is_code = hp_is_code_kind(site->kind) && !is_split};
    HP_TRY(hp_read(program->process, site->address, write.before, site->size));
    for (size_t i = 0; i < site->size; i++)
        write.after[i] =
            (uint8_t)(write.before[i] ^ (i >= field.offset && i < field.offset + field.size));
    uint64_t value = hp_site_value(program, site, write.before);
    const char *shown = value ? show_address(program, value) : "";
    if (site->kind == HP_SITE_IMMEDIATE ||
        (site->kind == HP_SITE_DISPLACEMENT && !site->destination))
        shown = show_number(program, (int64_t)value, field.size >= 4 ? sizeof value : field.size);
    else if (site->kind == HP_SITE_ENTRY && !hp_is_patched(program, site->address))
        shown = "";
    HP_NEW(program->arena, *list->tail, 1);
    **list->tail = (hotpatch_site){
        .place = place,
        .kind = hp_site_kind_name(site->kind),
        .address = site->address,
        .value = shown,
        .sequence = hp_sequence_name(hp_sequence_for(&write)),
        .before = hp_is_code_kind(site->kind) ? hp_show_site(program, site, write.before) : "",
        .before_bytes = hp_hex(program->arena, write.before, site->size, " "),
    };
    list->tail = &(*list->tail)->next;
    return NULL;
}

static hp_error *add_slot(listing *list, const char *place, hp_site_kind kind, uint64_t address) {
    hp_site site = {.address = address, .size = sizeof(uint64_t), .kind = (uint8_t)kind};
    return add_row(list, place, &site, (hp_field){.size = site.size}, false);
}

static hp_error *add_instruction(listing *list, const char *place, const hp_instruction *one,
                                 size_t rest) {
    hp_site_kind kinds[2];
    size_t count = hp_site_kinds_of(list->program, one, rest, kinds);
    for (size_t i = 0; i < count; i++) {
        hp_site site = {.address = one->address,
                        .size = one->size,
                        .kind = (uint8_t)kinds[i],
                        .destination = one->pc_relative ? one->target : 0};
        hp_field field = one->relative.size ? one->relative : one->immediate;
        if (kinds[i] == HP_SITE_DISPLACEMENT)
            field = one->displacement;
        else if (kinds[i] == HP_SITE_NOP)
            field = (hp_field){.size = HP_JUMP_SIZE};
        const char *spelled =
            count > 1 ? hp_format(list->program->arena, "%s/%s", place, hp_site_kind_name(kinds[i]))
                      : place;
        hotpatch_site **row = list->tail;
        if (kinds[i] != HP_SITE_IMPORT) {
            HP_TRY(add_row(list, spelled, &site, field, false));
            continue;
        }
        HP_TRY(add_slot(list, spelled, HP_SITE_IMPORT, one->target));
        (*row)->address = one->address;
        (*row)->before = show_instruction(list->program, one);
    }
    return NULL;
}

static hp_error *add_entry(listing *list, const char *place, const hp_instructions *body) {
    const hp_instruction *first = body->items + (body->count > 1 && body->items[0].is_landing_pad);
    hp_site site = {.address = first->address, .size = HP_JUMP_SIZE, .kind = HP_SITE_ENTRY};
    return add_row(list, place, &site, (hp_field){.size = HP_JUMP_SIZE},
                   first->size < HP_JUMP_SIZE);
}

/* The shortest spelling of a function's start that resolves to it. */
static const char *spell_function(hp_program *program, const hp_function *function) {
    if (function->generated)
        return hp_spell_generated(program->arena, function->generated, function->range.start);
    if (!function->symbol)
        return hp_format(program->arena, "%s:0x%" PRIx64, function->module->name,
                         function->range.start - function->module->bias);
    return hp_spell(program, (hp_match){function->module, function->symbol});
}

hp_error *hp_survey_function(hp_program *program, const char *name, const hotpatch_site **sites) {
    listing list = {program, NULL, NULL};
    hp_place place;
    hp_function function;
    hp_ranges pieces = {0};
    list.tail = &list.first;
    HP_TRY(hp_check_not_java(name));
    HP_TRY(hp_resolve(program, name, &place));
    if (!hp_function_at(program, place.address, &function))
        return hp_refuse("%s is not a function whose bounds are known", place.text);
    bool is_as_typed = place.address == function.range.start && !place.has_offset;
    HP_TRY(hp_function_pieces(program, &function, &pieces));
    HP_EACH (piece, &pieces) {
        HP_SCRATCH(scratch);
        hp_instructions body = {0};
        uint64_t end = 0;
        bool is_main = piece == pieces.items;
        if (!hp_function_at(program, piece->start, &function))
            continue;
        const char *base = is_main && is_as_typed ? place.text : spell_function(program, &function);
        HP_TRY(hp_decode_range(program, &scratch, *piece, &body, &end));
        if (is_main && body.count)
            HP_TRY(add_entry(&list, base, &body));
        for (size_t i = 0; i < body.count; i++)
            HP_TRY(add_instruction(&list,
                                   hp_format(program->arena, "%s+%#" PRIx64, base,
                                             body.items[i].address - piece->start),
                                   &body.items[i], body.count - i - 1));
        if (end != piece->end)
            hp_notice(program,
                      "capstone cannot decode the instruction at %s+%#" PRIx64 ", so the %" PRIu64
                      " bytes from there are not listed",
                      base, end - piece->start, piece->end - end);
    }
    *sites = list.first;
    return NULL;
}

static hp_error *add_referrers(listing *list, const hp_references *references) {
    hp_program *program = list->program;
    HP_EACH (reference, references) {
        HP_SCRATCH(scratch);
        hp_function function;
        hp_instructions body = {0};
        if (!reference->is_certain || !hp_function_at(program, reference->from, &function) ||
            (!function.symbol && hp_plt_import(program, reference->from)))
            continue;
        hp_range ahead = hp_intersect(function.range,
                                      hp_span(reference->from, 5 * (uint64_t)HP_INSTRUCTION_MAX));
        HP_TRY(hp_decode_range(program, &scratch, ahead, &body, NULL));
        if (body.count)
            HP_TRY(add_instruction(list,
                                   hp_format(program->arena, "%s+%#" PRIx64,
                                             spell_function(program, &function),
                                             reference->from - function.range.start),
                                   body.items, body.count - 1));
    }
    return NULL;
}

static hp_error *add_pointers_in(listing *list, hp_range data, hp_range target) {
    hp_program *program = list->program;
    hp_addresses slots = {0};
    HP_TRY(hp_find_pointers(program->process, program->arena, data, target, &slots));
    HP_EACH (slot, &slots)
        if (!hp_import_at(program, *slot))
            HP_TRY(add_slot(list, hp_describe(program, *slot), HP_SITE_DATA, *slot));
    return NULL;
}

static hp_error *add_pointers(listing *list, const hp_module *module, uint64_t target) {
    /* The first segment holds the symbol tables, and no data of the program's. */
    HP_EACH (segment, &module->image->segments)
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_X) &&
            (segment->p_offset || segment->p_flags & PF_W))
            HP_TRY(add_pointers_in(list, hp_span(module->bias + segment->p_vaddr, segment->p_memsz),
                                   hp_span(target, 1)));
    return NULL;
}

/* Inline caches and constant pools may lead to any entry of a generated method. */
static hp_error *survey_generated(listing *list, const hp_place *place, hp_range target) {
    hp_program *program = list->program;
    hp_references references = {0};
    const hp_generated *method =
        place->has_offset ? NULL : hp_generated_at(program, place->address);
    target = method && method->range.start == target.start ? method->range : target;
    HP_TRY(hp_find_references(program, NULL, &(hp_ranges){&target, 1, 0}, true, &references));
    size_t kept = 0;
    HP_EACH (reference, &references)
        if (!hp_contains(target, reference->from) || reference->flow == HP_FLOW_CALL)
            references.items[kept++] = *reference;
    references.count = kept;
    HP_TRY(add_referrers(list, &references));
    HP_EACH (one, &hp_generated_code(program)->live)
        if (!hp_overlap(one->range, target))
            HP_TRY(add_pointers_in(list, one->range, target));
    return NULL;
}

static hp_error *survey_module(listing *list, hp_module *module, const hp_place *place,
                               hp_range target) {
    hp_program *program = list->program;
    hp_ranges targets = {0};
    if (module == place->module)
        HP_PUSH(program->arena, &targets, target);
    HP_EACH (import, hp_module_imports(module)) {
        uint64_t slot = module->bias + import->slot;
        uint64_t value = hp_import_at(program, slot) ? hp_import_value(program, module, import) : 1;
        if (value ? value != place->address
                  : !place->symbol || strcmp(import->name, place->symbol->name) != 0)
            continue;
        HP_PUSH(program->arena, &targets, hp_span(slot, 1));
        HP_TRY(add_slot(list,
                        *import->name
                            ? hp_format(program->arena, "%s:%s@got", module->name, import->name)
                            : hp_describe(program, slot),
                        HP_SITE_IMPORT, slot));
    }
    hp_references direct = {0};
    hp_references through_plt = {0};
    hp_ranges entries = {0};
    hp_ranges_merge(&targets);
    HP_TRY(hp_find_references(program, module, &targets, true, &direct));
    /* A PLT entry starts at, or a few bytes before, its jump through the slot. */
    HP_EACH (reference, &direct)
        for (uint64_t back = 0; !hp_contains(target, reference->target) && back <= 12; back++)
            if (hp_plt_import(program, reference->from - back) ==
                hp_import_at(program, reference->target))
                HP_PUSH(program->arena, &entries, hp_span(reference->from - back, 1));
    hp_ranges_merge(&entries);
    HP_TRY(hp_find_references(program, module, &entries, false, &through_plt));
    HP_TRY(add_referrers(list, &direct));
    HP_TRY(add_referrers(list, &through_plt));
    return add_pointers(list, module, place->address);
}

hp_error *hp_survey_references(hp_program *program, const char *name, const hotpatch_site **sites) {
    listing list = {program, NULL, NULL};
    hp_place place;
    list.tail = &list.first;
    HP_TRY(hp_resolve(program, name, &place));
    bool is_variable = place.symbol && place.symbol->type == STT_OBJECT && !place.has_offset;
    hp_range target = hp_span(place.address, is_variable ? hp_max(place.symbol->size, 1) : 1);
    HP_EACH (module, &program->modules)
        HP_TRY(survey_module(&list, module, &place, target));
    HP_TRY(survey_generated(&list, &place, target));
    *sites = list.first;
    return NULL;
}
