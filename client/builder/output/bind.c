/* Binds what a patch does not hold to the process, as the linker bound it for the old code. */
#include "client/builder/output/emit.h"

#include "program/bind.h"

#include <hotpatch/patch.h>
#include <string.h>

static hp_error *add_extern(hp_emitter *out, hp_new_symbol symbol, uint32_t *number) {
    out->diff->summary->bound++;
    return hp_write_symbol(&out->writer, symbol, number);
}

static hp_error *add_bound(hp_emitter *out, const char *name, uint8_t type, uint64_t address,
                           uint32_t *number) {
    bool keeps_type = type == STT_TLS || type == STT_GNU_IFUNC;
    HP_TRY(add_extern(out, (hp_new_symbol){name, .type = keeps_type ? type : STT_NOTYPE}, number));
    return hp_table_add(&out->table,
                        (hp_entry){HOTPATCH_OP_BIND,
                                   hp_address_place(out->diff->arena, out->module, address),
                                   .pointer.symbol = *number});
}

static hp_error *add_running(hp_emitter *out, const char *name, uint8_t type, hp_range range,
                             uint32_t *number) {
    uint64_t address = range.start;
    range.end = hp_max(range.end, range.start + 1);
    if (type != STT_TLS)
        HP_TRY(hp_rebuild_locate(out->diff->before, range, name, &address));
    return add_bound(out, name, type, address, number);
}

/* Another module may override a library's export, or hold a copy of its variable. */
static bool is_interposable(const hp_rebuild *rebuild, const hp_symbol *linked) {
    return rebuild->is_library && linked->is_exported &&
           (hp_rebuild_import(rebuild, linked->name) || linked->type == STT_OBJECT);
}

/* ld --wrap redirects only undefined symbols. */
static const char *linked_name(const hp_diff *diff, const hp_unit_symbol *symbol) {
    const char *wrapper = hp_format(diff->arena, "__wrap_%s", symbol->name);
    if (symbol->section)
        return symbol->name;
    if (has_prefix(symbol->name, "__real_") && !hp_rebuild_find(diff->after, NULL, symbol->name))
        return symbol->name + 7;
    return hp_rebuild_find(diff->after, NULL, wrapper) ? wrapper : symbol->name;
}

static bool is_copied(const hp_rebuild *rebuild, const hp_symbol *variable) {
    size_t rank = HP_RANK(&rebuild->imports, variable->address);
    const hp_import *import = rank ? &rebuild->imports.items[rank - 1] : NULL;
    return import && import->slot == variable->address && import->kind == HP_DYNAMIC_COPY;
}

/* mold makes an executable's globals local. Those of the units that the build compiled are known
 * again by now. This finds one of another object, if nothing else has its name. */
static const hp_symbol *find_demoted(const hp_rebuild *rebuild, const char *name) {
    const hp_symbol *found = NULL;
    if (hp_is_among(&rebuild->undefined, name))
        return NULL;
    for (const hp_symbol *one = NULL; (one = hp_symtab_family(&rebuild->symtab, name, one));) {
        if (strcmp(one->name, name) != 0 || !one->file || has_prefix(one->file, HP_MARK_PREFIX))
            continue;
        if (found)
            return NULL;
        found = one;
    }
    return found;
}

static hp_error *add_global(hp_emitter *out, hp_unit_symbol *symbol) {
    const hp_diff *diff = out->diff;
    const char *name = linked_name(diff, symbol);
    uint8_t type = symbol->type == STT_TLS ? STT_TLS : STT_NOTYPE;
    if (hp_is_provided_by_loader(name))
        return hp_write_symbol(&out->writer, (hp_new_symbol){name, .type = type}, &symbol->written);
    const hp_symbol *linked = hp_rebuild_find(diff->before, NULL, name);
    /* A name that the new build imports, or has as a true global, is not the old one's static. */
    if (!linked && !hp_rebuild_find(diff->after, NULL, name) && !symbol->is_weak &&
        find_demoted(diff->after, name))
        linked = find_demoted(diff->before, name);
    if (linked && !is_interposable(diff->before, linked))
        return add_running(out, name, linked->type, hp_span(linked->address, linked->size),
                           &symbol->written);
    /* In a non-PIE executable, the address of a library's function is that of its PLT entry. */
    const hp_import *import = linked ? NULL : hp_rebuild_import(diff->before, name);
    if (import && !import->is_defined_here && import->value)
        return add_running(out, name, STT_FUNC, hp_span(import->value, 1), &symbol->written);
    const hp_symbol *later = hp_rebuild_find(diff->after, NULL, name);
    if (!linked && later && !is_copied(diff->after, later)) {
        const char *plain = hp_demangle(diff->arena, name, true);
        return hp_refuse("it needs %s, which the target was linked without, and which comes from a "
                         "library that the build did not compile",
                         plain ? plain : name);
    }
    symbol->is_far = !linked;
    return add_extern(out, (hp_new_symbol){name, type, .is_weak = symbol->is_weak && !linked},
                      &symbol->written);
}

/* Whether the edge leads to the patch's copy. A call does. A pointer to a replaced function leads
 * to its old entry, so that it equals those that the process has stored and stays valid after a
 * revert. */
static bool stays_in_patch(const hp_diff *diff, const hp_edge *edge, const hp_atom *atom) {
    if (!atom || !atom->is_carried || edge->symbol->type == STT_GNU_IFUNC)
        return false;
    if (!atom->is_redirected || (!edge->symbol->is_global && !edge->is_pointer))
        return true;
    const hp_symbol *linked =
        edge->is_call ? hp_rebuild_find(diff->before, NULL, edge->symbol->name) : NULL;
    return edge->is_call && !(linked && is_interposable(diff->before, linked));
}

static hp_pointer within_patch(const hp_edge *edge, const hp_atom *atom) {
    uint64_t value = edge->symbol->value;
    for (size_t i = 0; atom != edge->atom && i < atom->symbols.count; i++)
        if (strcmp(atom->symbols.items[i]->name, edge->symbol->name) == 0)
            value = atom->symbols.items[i]->value;
    return (hp_pointer){atom->section->written_symbol, (int64_t)value + edge->addend};
}

/* Gives the edge's destination a symbol of its own, because a GOT slot takes no addend. */
static hp_error *name_within_patch(hp_emitter *out, const hp_edge *edge, const hp_atom *atom,
                                   hp_pointer *to) {
    hp_new_symbol label = {"", STT_NOTYPE, .section = atom->section->written,
                           .value = (uint64_t)(to->addend - edge->addend)};
    to->addend = edge->addend;
    return hp_write_symbol(&out->writer, label, &to->symbol);
}

/* Where several functions share a section, the running ones may lie at other offsets. */
static int64_t shift_of_entry(const hp_edge *edge, const hp_atom *atom) {
    if (!edge->is_pointer || !atom->twin || atom->symbols.count < 2)
        return 0;
    const hp_unit_symbol *function = atom->symbols.items[0];
    int64_t offset = edge->within + (int64_t)atom->range.start;
    /* A PC-relative addend points a little before the entry, so take the first one at or after it.
     */
    HP_EACH (symbol, &atom->symbols)
        if ((int64_t)(*symbol)->value >= offset &&
            ((int64_t)function->value < offset || (*symbol)->value < function->value))
            function = *symbol;
    HP_EACH (old, &atom->twin->symbols)
        if (strcmp((*old)->name, function->name) == 0)
            return (int64_t)((*old)->value - function->value);
    return 0;
}

hp_error *hp_bind_edge(hp_emitter *out, const hp_edge *edge, hp_pointer *to, bool *is_far) {
    hp_unit_symbol *symbol = edge->symbol;
    const hp_atom *atom = hp_referent(out->diff, edge);
    if (stays_in_patch(out->diff, edge, atom)) {
        *to = within_patch(edge, atom);
        return hp_relocation_lookup(edge->type)->use == HP_USES_GOT && to->addend != edge->addend
                   ? name_within_patch(out, edge, atom, to)
                   : NULL;
    }
    *to = (hp_pointer){0, edge->addend};
    if (symbol->type == STT_GNU_IFUNC && atom && !atom->is_running)
        return hp_refuse("%s is a new IFUNC", symbol->name);
    /* What the diff has made global is still a static in the process. */
    bool was_static =
        atom && atom->twin && !hp_atom_is_global(atom->twin) && symbol->type != STT_GNU_IFUNC;
    if (symbol->is_global && !was_static) {
        if (!symbol->written)
            HP_TRY(add_global(out, symbol));
        to->symbol = symbol->written;
        *is_far = symbol->is_far;
        return NULL;
    }
    if (!atom)
        return symbol->section ? hp_refuse("it refers to a section that is not loaded") : NULL;
    hp_unit_symbol *first = symbol->type == STT_GNU_IFUNC ? symbol : atom->symbols.items[0];
    if (!first->written_for_atom)
        HP_TRY(add_running(out, first->name, first->type,
                           hp_span(atom->own_address, hp_size(atom->range)),
                           &first->written_for_atom));
    *to = (hp_pointer){first->written_for_atom, within_patch(edge, atom).addend -
                                                    (int64_t)atom->range.start +
                                                    shift_of_entry(edge, atom)};
    return NULL;
}
