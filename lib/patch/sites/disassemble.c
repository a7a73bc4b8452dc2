/* Lists a function's instructions as they are now, with its sites and patches. */
#include "patch/sites/kind.h"
#include "patch/sites/listing.h"
#include "program/patch_variables.h"
#include "runtime/managed.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    uint64_t address;
    const hp_site *site;
    const hp_record *record;
} change;

typedef struct {
    hp_program *program;
    HP_VECTOR(change) changes; /* by address, and then oldest first */
    hotpatch_line **tail;
} listing;

static int compare_changes(const void *left, const void *right) {
    const change *a = left;
    const change *b = right;
    return a->address != b->address
               ? hp_compare(a->address, b->address)
               : hp_compare(a->record->header.status.order, b->record->header.status.order);
}

static hp_error *collect_changes(listing *self, const hp_records *records) {
    HP_EACH (record, records)
        HP_EACH (site, &(*record)->sites)
            if (((*record)->is_on || (*record)->header.status.intent) &&
                hp_site_is_mapped(self->program->process, site))
                HP_PUSH(self->program->arena, &self->changes,
                        (change){site->address, site, *record});
    HP_SORT(&self->changes, compare_changes);
    return NULL;
}

/* The newest patch's site at the address, or NULL. */
static const change *change_at(const listing *self, uint64_t address) {
    size_t rank = HP_RANK(&self->changes, address);
    const change *found = rank ? &self->changes.items[rank - 1] : NULL;
    return found && found->address == address ? found : NULL;
}

static hp_error *add_line(listing *self, hotpatch_line line, const hp_strings *kinds) {
    HP_TRY(hp_link_texts(self->program->arena, kinds, &line.kinds));
    HP_NEW(self->program->arena, *self->tail, 1);
    **self->tail = line;
    self->tail = &(*self->tail)->next;
    return NULL;
}

static hp_error *add_change(listing *self, const char *place, const change *one) {
    hp_program *program = self->program;
    const hp_site *site = one->site;
    const char *kind = hp_site_kind_name(site->kind);
    uint8_t now[HP_SITE_MAX];
    HP_TRY(hp_read(program->process, site->address, now, site->size));
    hotpatch_line line = {.place = place,
                          .address = site->address,
                          .bytes = hp_hex(program->arena, now, site->size, " "),
                          .instruction = hp_show_site(program, site, now),
                          .patch = one->record->header.name.text,
                          .original = hp_show_site(program, site, site->original)};
    return add_line(self, line, &(hp_strings){&kind, 1, 0});
}

/* What is left of an instruction that a site has partly overwritten. */
static hp_error *add_remains(listing *self, const char *place, const hp_instruction *one,
                             uint64_t start) {
    size_t skipped = start - one->address;
    hotpatch_line line = {
        .place = place,
        .address = start,
        .bytes = hp_hex(self->program->arena, one->bytes + skipped, one->size - skipped, " "),
        .instruction = "(never runs)"};
    return add_line(self, line, &(hp_strings){0});
}

/* The patched GOT slot or variable that the instruction uses, or NULL. */
static const change *change_of_operand(const listing *self, const hp_instruction *one) {
    const hp_module *module = one->relative.size ? hp_module_at(self->program, one->target) : NULL;
    const hp_import *import = module ? hp_plt_import(self->program, one->target) : NULL;
    const change *found = import             ? change_at(self, module->bias + import->slot)
                          : one->pc_relative ? change_at(self, one->target)
                                             : NULL;
    return found && !hp_is_code_kind(found->site->kind) ? found : NULL;
}

static hp_error *add_instruction(listing *self, const char *place, const hp_instruction *one,
                                 const hp_strings *kinds) {
    hp_program *program = self->program;
    const change *slot = change_of_operand(self, one);
    hotpatch_line line = {.place = place,
                          .address = one->address,
                          .bytes = hp_hex(program->arena, one->bytes, one->size, " "),
                          .instruction = hp_show_instruction(program, one)};
    if (slot) {
        line.patch = slot->record->header.name.text;
        line.original = hp_format(program->arena, "%s held %s", slot->site->place.text,
                                  hp_show_site(program, slot->site, slot->site->original));
    }
    return add_line(self, line, kinds);
}

static const char *spell(hp_arena *arena, const char *base, uint64_t offset) {
    return hp_format(arena, "%s+%#" PRIx64, base, offset);
}

/* The code of a patch has no sites. */
static hp_error *add_piece(listing *self, const char *base, hp_range piece, bool has_sites) {
    HP_SCRATCH(scratch);
    hp_program *program = self->program;
    hp_arena *arena = program->arena;
    hp_instructions body = {0};
    uint64_t end = 0;
    uint64_t shown = piece.start;
    HP_TRY(hp_decode_range(program, &scratch, piece, &body, &end));
    for (size_t i = 0; i < body.count; i++) {
        const hp_instruction *one = &body.items[i];
        const char *place = spell(arena, base, one->address - piece.start);
        const change *changed = change_at(self, one->address);
        if (changed && one->address >= shown) {
            HP_TRY(add_change(self, place, changed));
            shown = one->address + changed->site->size;
        }
        if (one->address < shown) {
            if (hp_next_address(one) > shown)
                HP_TRY(add_remains(self, spell(arena, base, shown - piece.start), one, shown));
            continue;
        }
        hp_site_kind kinds[2];
        const char *names[HP_COUNT(kinds)];
        size_t count = has_sites ? hp_site_kinds_of(program, one, body.count - i - 1, kinds) : 0;
        for (size_t j = 0; j < count; j++)
            names[j] = hp_site_kind_name(kinds[j]);
        HP_TRY(add_instruction(self, place, one, &(hp_strings){names, count, 0}));
    }
    if (end != piece.end)
        hp_notice(program,
                  "capstone cannot decode the instruction at %s, so the %" PRIu64
                  " bytes from there are not listed",
                  spell(arena, base, end - piece.start), piece.end - end);
    return NULL;
}

/* With the cold pieces that the compiler has split off it. */
static hp_error *add_patch_function(listing *self, const hp_record *record,
                                    const hp_label *function) {
    hp_arena *arena = self->program->arena;
    const char *cold = hp_format(arena, "%s.cold", function->name);
    const char *patch = record->header.name.text;
    HP_TRY(
        add_piece(self, hp_format(arena, "%s:%s", patch, function->name), function->range, false));
    HP_EACH (piece, &record->functions)
        if (strncmp(piece->name, cold, strlen(cold)) == 0)
            HP_TRY(add_piece(self, hp_format(arena, "%s:%s", patch, piece->name), piece->range,
                             false));
    return NULL;
}

/* Follows a patched entry: through the padding, if it hops there, to the patch's function. */
static hp_error *add_replacement(listing *self, hp_range function) {
    size_t rank = HP_RANK(&self->changes, function.start - 1);
    const change *entry =
        rank < self->changes.count && self->changes.items[rank].address < function.end
            ? change_at(self, self->changes.items[rank].address)
            : NULL;
    if (entry && entry->site->kind == HP_SITE_HOP) {
        entry = change_at(self, hp_site_value(self->program, entry->site, &(hp_instruction){0},
                                              entry->site->patched));
        if (entry)
            HP_TRY(add_change(self, hp_describe(self->program, entry->address), entry));
    }
    if (!entry || entry->site->kind != HP_SITE_ENTRY)
        return NULL;
    HP_EACH (own, &entry->record->functions)
        if (own->range.start == entry->site->destination)
            return add_patch_function(self, entry->record, own);
    return NULL;
}

static hp_error *add_function(listing *self, const hp_place *place) {
    hp_program *program = self->program;
    hp_function function;
    hp_ranges pieces = {0};
    if (!hp_function_at(program, place->address, &function))
        return hp_refuse("%s is not a function whose bounds are known", place->text);
    hp_range whole = function.range;
    bool is_as_typed = place->address == whole.start && !place->has_offset;
    HP_TRY(hp_function_pieces(program, &function, &pieces));
    HP_EACH (piece, &pieces)
        if (hp_function_at(program, piece->start, &function))
            HP_TRY(add_piece(self,
                             piece == pieces.items && is_as_typed
                                 ? place->text
                                 : hp_spell_function(program, &function),
                             *piece, true));
    return add_replacement(self, whole);
}

static bool is_named(const hp_record *record, const hp_label *function, const hp_place_name *name) {
    if (!name->symbol)
        return !name->generated && !name->qualifier_count &&
               hp_contains(function->range, name->address + name->offset);
    return (!name->qualifier_count || strcmp(name->qualifiers[0], record->header.name.text) == 0) &&
           hp_patch_symbol_is_called(function->name, name->symbol);
}

/* Adds each function of that name, so that none needs to be ambiguous. */
static hp_error *add_from_patches(listing *self, const hp_records *records, const char *text) {
    hp_place_name name;
    HP_TRY(hp_parse_place(self->program->arena, text, &name));
    HP_EACH (record, records)
        HP_EACH (function, &(*record)->functions)
            if ((*record)->is_on && is_named(*record, function, &name))
                HP_TRY(add_patch_function(self, *record, function));
    return NULL;
}

hp_error *hp_disassemble(hp_program *program, const hp_records *records, const char *name,
                         const hotpatch_line **lines) {
    hotpatch_line *first = NULL;
    listing self = {program, .tail = &first};
    hp_place place;
    HP_TRY(hp_check_not_java(name));
    HP_TRY(collect_changes(&self, records));
    hp_error *error = hp_resolve(program, name, &place);
    error = error ? error : add_function(&self, &place);
    if (error && (first || !hp_succeeded(add_from_patches(&self, records, name)) || !first))
        return error;
    hp_ignore(error);
    *lines = first;
    return NULL;
}
