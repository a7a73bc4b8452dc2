/* Lists the sites within a function, and those that refer to a place. */
#include "patch/sites/listing.h"

#include "arch/entry.h"
#include "arch/sequence.h"
#include "patch/sites/kind.h"
#include "program/generated.h"
#include "program/resolve.h"
#include "runtime/managed.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    hp_program *program;
    hotpatch_site *first, **tail;
    const hp_records *records;
} listing;

typedef struct {
    hp_site site;
    hp_instruction instruction;
    hp_field field;    /* the most that a change would write */
    bool holds_number; /* and not an address */
    bool is_split;     /* it spans several instructions */
} candidate;

static const char *show_value(hp_program *program, const candidate *one, const uint8_t *bytes) {
    uint64_t value = hp_site_value(program, &one->site, &one->instruction, bytes);
    /* A field of four bytes can hold an address in a program that is not position-independent. */
    if (one->holds_number)
        return hp_show_number(program, (int64_t)value,
                              one->field.size >= sizeof(uint32_t) ? sizeof value : one->field.size);
    if (!value || (one->site.kind == HP_SITE_ENTRY && !hp_is_patched(program, one->site.address)))
        return "";
    return hp_show_address(program, value);
}

/* The site of the patch that leads from there into a pad, whose address would say nothing. */
static const hp_site *site_with_pad(const listing *list, const hp_site *site,
                                    const uint8_t *bytes) {
    const hp_site *found = NULL;
    if (!hp_is_patched(list->program, site->address))
        return NULL;
    HP_EACH (record, list->records)
        HP_EACH (own, &(*record)->sites)
            if ((*record)->is_on && own->address == site->address && own->size == site->size &&
                memcmp(own->patched, bytes, own->size) == 0)
                found = own->is_counted || (own->entrance && own->entrance != own->destination)
                            ? own
                            : NULL;
    return found;
}

static hp_error *add_row(listing *list, const char *place, const candidate *one) {
    hp_program *program = list->program;
    const hp_site *site = &one->site;
    const hp_kind_traits *traits = hp_traits(site->kind);
    hp_write write = {
        .address = site->address, .size = site->size, .is_code = traits->is_code && !one->is_split};
    HP_TRY(hp_read(program->process, site->address, write.before, site->size));
    const hp_site *applied = site_with_pad(list, site, write.before);
    HP_NEW(program->arena, *list->tail, 1);
    **list->tail = (hotpatch_site){
        .place = place,
        .kind = traits->name,
        .address = site->address,
        .value = applied ? applied->value.text : show_value(program, one, write.before),
        .sequence = hp_sequence_name(hp_sequence_for_field(
            &write, hp_span(site->address + one->field.offset, one->field.size))),
        .before =
            traits->is_code ? hp_show_site(program, applied ? applied : site, write.before) : "",
        .before_bytes = hp_hex(program->arena, write.before, site->size, " "),
    };
    list->tail = &(*list->tail)->next;
    return NULL;
}

static hp_error *add_slot(listing *list, const char *place, hp_site_kind kind, uint64_t address) {
    candidate slot = {.site = {.address = address, .size = sizeof(uint64_t), .kind = (uint8_t)kind},
                      .field = {.size = sizeof(uint64_t)}};
    return add_row(list, place, &slot);
}

static hp_error *add_site_of(listing *list, const char *place, const hp_instruction *one,
                             hp_site_kind kind) {
    const hp_kind_traits *traits = hp_traits(kind);
    if (traits->holder == HP_IN_SLOT) {
        hotpatch_site **row = list->tail;
        HP_TRY(add_slot(list, place, kind, one->target));
        (*row)->address = one->address;
        (*row)->before = hp_show_instruction(list->program, one);
        return NULL;
    }
    candidate found = {
        .site = {.address = one->address, .size = hp_site_size(one), .kind = (uint8_t)kind},
        .instruction = *one,
        .field = hp_value_field(kind, one),
        .holds_number = traits->meaning == HP_MEANS_NUMBER &&
                        !(traits->holder == HP_IN_DISPLACEMENT && one->pc_relative)};
    return add_row(list, place, &found);
}

static hp_error *add_instruction(listing *list, const char *place, const hp_instruction *one,
                                 size_t rest) {
    hp_site_kind kinds[2];
    size_t count = hp_site_kinds_of(list->program, one, rest, kinds);
    for (size_t i = 0; i < count; i++) {
        const char *spelled =
            count > 1 ? hp_format(list->program->arena, "%s/%s", place, hp_traits(kinds[i])->name)
                      : place;
        HP_TRY(add_site_of(list, spelled, one, kinds[i]));
    }
    return NULL;
}

static hp_error *add_entry(listing *list, const char *place, const hp_instructions *body) {
    const hp_instruction *first = body->items;
    if (body->count > 1 && hp_entry_address(first) != first->address)
        first++;
    hp_field jump = hp_jump_field();
    candidate entry = {
        .site = {.address = first->address, .size = jump.size, .kind = HP_SITE_ENTRY},
        .field = jump,
        .is_split = !hp_can_hold_jump(first)};
    return add_row(list, place, &entry);
}

const char *hp_spell_function(hp_program *program, const hp_function *function) {
    if (function->generated)
        return hp_spell_generated(program->arena, function->generated, function->range.start);
    if (!function->symbol)
        return hp_format(program->arena, "%s:0x%" PRIx64, function->module->name,
                         function->range.start - function->module->bias);
    return hp_spell(program, (hp_match){function->module, function->symbol});
}

/* For each instruction, the one that has set the flags by then. NULL after a call, and where
 * another path joins, which may have set them elsewhere. */
static hp_error *find_comparisons(hp_arena *arena, const hp_instructions *body,
                                  const hp_instruction ***setters) {
    hp_ranges joins = {0};
    const hp_instruction *last = NULL;
    HP_NEW(arena, *setters, body->count + 1);
    HP_EACH (one, body)
        if (one->relative.size)
            HP_PUSH(arena, &joins, hp_span(one->target, 1));
    hp_ranges_merge(&joins);
    HP_EACH (one, body) {
        last = hp_ranges_contain(&joins, one->address) ? NULL : last;
        (*setters)[one - body->items] = last;
        if (hp_is_call(one) || !hp_falls_through(one))
            last = NULL;
        else if (one->sets_flags)
            last = one;
    }
    return NULL;
}

/* As it is now, since an edit may have changed its operand. */
static const char *show_comparison(hp_program *program, const hp_instruction *one) {
    hp_site site = {.address = one->address, .size = one->size, .kind = HP_SITE_IMMEDIATE};
    uint8_t now[HP_SITE_MAX];
    return hp_is_patched(program, one->address) &&
                   hp_read_some(program->process, one->address, now, one->size) == one->size
               ? hp_show_site(program, &site, now)
               : hp_show_instruction(program, one);
}

/* A patch's jump may reach past the start of the next instruction, which is then no site. */
static bool is_overwritten(const hp_program *program, uint64_t address) {
    size_t rank = HP_RANK(&program->originals, address);
    return rank && !hp_is_patched(program, address) &&
           hp_contains(program->originals.items[rank - 1].range, address);
}

static hp_error *add_body(listing *list, const char *base, const hp_instructions *body) {
    HP_SCRATCH(scratch);
    hp_program *program = list->program;
    const hp_instruction **setters = NULL;
    HP_TRY(find_comparisons(&scratch, body, &setters));
    for (size_t i = 0; i < body->count; i++) {
        const hp_instruction *one = &body->items[i];
        hotpatch_site **row = list->tail;
        if (is_overwritten(program, one->address))
            continue;
        HP_TRY(add_instruction(
            list,
            hp_format(program->arena, "%s+%#" PRIx64, base, one->address - body->items->address),
            one, body->count - i - 1));
        if (*row && one->tests_flags && setters[i])
            (*row)->comparison = show_comparison(program, setters[i]);
    }
    return NULL;
}

hp_error *hp_list_function_sites(hp_program *program, const hp_records *records, const char *name,
                                 const hotpatch_site **sites) {
    listing list = {program, NULL, NULL, records};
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
        const char *base =
            is_main && is_as_typed ? place.text : hp_spell_function(program, &function);
        HP_TRY(hp_decode_range(program, &scratch, *piece, &body, &end));
        if (is_main && body.count)
            HP_TRY(add_entry(&list, base, &body));
        HP_TRY(add_body(&list, base, &body));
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
        hp_range ahead =
            hp_span(reference->from, (HP_FAR_LOOKAHEAD + 1) * (uint64_t)HP_INSTRUCTION_MAX);
        HP_TRY(hp_decode_range(program, &scratch,
                               HP_SITES_HAVE_PARTS ? function.range
                                                   : hp_intersect(function.range, ahead),
                               &body, NULL));
        size_t rank = HP_RANK(&body, reference->from);
        if (rank)
            HP_TRY(add_instruction(list,
                                   hp_format(program->arena, "%s+%#" PRIx64,
                                             hp_spell_function(program, &function),
                                             reference->from - function.range.start),
                                   &body.items[rank - 1], body.count - rank));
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
    hp_range constants = hp_image_section(module->image, ".rodata");
    HP_EACH (segment, &module->image->segments) {
        hp_range data = hp_span(segment->p_vaddr, segment->p_memsz);
        /* The first segment holds the symbol tables. Some linkers put the constants there too, or
         * with the code. */
        if (segment->p_flags & PF_X || (!segment->p_offset && !(segment->p_flags & PF_W)))
            data = hp_intersect(data, constants);
        if (segment->p_type == PT_LOAD && hp_size(data))
            HP_TRY(add_pointers_in(list, hp_span(module->bias + data.start, hp_size(data)),
                                   hp_span(target, 1)));
    }
    return NULL;
}

/* Inline caches and constant pools may lead to any entry of a generated method. */
static hp_error *add_from_generated_code(listing *list, const hp_place *place, hp_range target) {
    hp_program *program = list->program;
    hp_references references = {0};
    const hp_generated *method =
        place->has_offset ? NULL : hp_generated_at(program, place->address);
    target = method && method->range.start == target.start ? method->range : target;
    HP_TRY(hp_find_references(program, NULL, &(hp_ranges){&target, 1, 0}, HP_FIND_OPERANDS_TOO,
                              &references));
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

static hp_error *add_from_module(listing *list, hp_module *module, const hp_place *place,
                                 hp_range target) {
    hp_program *program = list->program;
    hp_ranges targets = {0};
    if (module == place->module)
        HP_PUSH(program->arena, &targets, target);
    HP_EACH (import, hp_module_imports(module)) {
        uint64_t slot = module->bias + import->slot;
        if (!hp_import_at(program, slot))
            continue;
        /* A lazy slot that is not bound yet is recognised by its name. */
        uint64_t value = hp_import_value(program, module, import);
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
    HP_TRY(hp_find_references(program, module, &targets, HP_FIND_OPERANDS_TOO, &direct));
    /* A PLT entry starts at, or a few bytes before, its jump through the slot. */
    HP_EACH (reference, &direct)
        for (uint64_t back = 0;
             !hp_contains(target, reference->target) && back <= HP_PLT_JUMP_OFFSET_MAX; back++)
            if (hp_plt_import(program, reference->from - back) ==
                hp_import_at(program, reference->target))
                HP_PUSH(program->arena, &entries, hp_span(reference->from - back, 1));
    hp_ranges_merge(&entries);
    HP_TRY(hp_find_references(program, module, &entries, HP_FIND_TRANSFERS, &through_plt));
    HP_TRY(add_referrers(list, &direct));
    HP_TRY(add_referrers(list, &through_plt));
    return add_pointers(list, module, place->address);
}

hp_error *hp_list_referring_sites(hp_program *program, const hp_records *records, const char *name,
                                  const hotpatch_site **sites) {
    listing list = {program, NULL, NULL, records};
    hp_place place;
    list.tail = &list.first;
    HP_TRY(hp_resolve(program, name, &place));
    bool is_variable = place.symbol && place.symbol->type == STT_OBJECT && !place.has_offset;
    hp_range target = hp_span(place.address, is_variable ? hp_max(place.symbol->size, 1) : 1);
    HP_EACH (module, &program->modules)
        HP_TRY(add_from_module(&list, module, &place, target));
    HP_TRY(add_from_generated_code(&list, &place, target));
    *sites = list.first;
    return NULL;
}
