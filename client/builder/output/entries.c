/* The sites of a patch: the running functions that it replaces, or waits for. */
#include "client/builder/output/emit.h"

#include <hotpatch/patch.h>
#include <string.h>

/* How many bytes before an entry are searched for functions without a size. */
enum {
    NEIGHBOURHOOD = 1024
};

static bool has_name(const hp_atom *atom, const char *name) {
    HP_EACH (symbol, &atom->symbols)
        if (strcspn((*symbol)->name, "@") == strlen(name) &&
            strncmp((*symbol)->name, name, strlen(name)) == 0)
            return true;
    return false;
}

static hp_error *add_symbol(hp_emitter *out, const char *name, hp_range own, uint64_t *address) {
    HP_TRY(hp_rebuild_locate(out->diff->before, own, name, address));
    return hp_table_add(&out->table,
                        (hp_entry){HOTPATCH_OP_SYMBOL, name, .pointer.addend = (int64_t)*address,
                                   .number = (int64_t)hp_size(own)});
}

/* The C runtime's helpers have neither sizes nor unwind entries. The engine could not decode them,
 * and would have to take any byte there that looks like a jump into the entry for one. */
static hp_error *describe_neighbours(hp_emitter *out, uint64_t entry) {
    size_t count = 0;
    uint64_t unused = 0;
    hp_range near = {entry - hp_min(entry, NEIGHBOURHOOD), entry + 1};
    const hp_symbol_entry *all = hp_symtab_within(&out->diff->before->symtab, near, &count);
    for (size_t i = 0; i + 1 < count; i++)
        if (all[i].symbol->type == STT_FUNC && !all[i].symbol->size &&
            all[i + 1].address > all[i].address)
            HP_TRY(add_symbol(out, all[i].symbol->name,
                              (hp_range){all[i].address, all[i + 1].address}, &unused));
    return NULL;
}

hp_error *hp_describe_lookups(hp_emitter *out) {
    static const char *const names[] = {"_dl_find_object", "dl_iterate_phdr"};
    const hp_rebuild *rebuild = out->diff->before;
    for (size_t i = 0; i < HP_COUNT(names) && !rebuild->image->soname; i++) {
        const hp_symbol *own = hp_rebuild_find(rebuild, NULL, names[i]);
        uint64_t unused = 0;
        if (own && own->type == STT_FUNC)
            HP_TRY(add_symbol(out, names[i], hp_span(own->address, own->size), &unused));
    }
    return NULL;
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
        /* Assembly need not give a function a type. */
        if (name->type != STT_FUNC && !(name->type == STT_NOTYPE && has_name(function, name->name)))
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
    const hp_atom *running = function->twin ? function->twin : function;
    uint64_t size = best->size || !function->unit->is_linked
                        ? best->size
                        : running->own_address + hp_size(running->range) - own_address;
    HP_TRY(describe_neighbours(out, own_address));
    HP_TRY(add_symbol(out, best->name, hp_span(own_address, size), &address));
    *place = hp_format(arena, "%s:%s", out->module, best->name);
    for (const hp_symbol *other = NULL;
         (other = hp_symtab_family(&rebuild->symtab, best->name, other));)
        if (other->address != own_address && strcmp(other->name, best->name) == 0)
            *place = hp_address_place(arena, out->module, address);
    return hp_table_pin(&out->table, out->module, rebuild->target, hp_span(address, size));
}

static uint64_t address_of(const hp_atom *running, const hp_unit_symbol *symbol) {
    return running->own_address + (symbol->value - running->range.start);
}

/* The address in the rebuild of one of the atom's functions, or 0. */
static uint64_t running_entry(const hp_diff *diff, const hp_atom *atom,
                              const hp_unit_symbol *symbol) {
    const hp_symbol *linked = NULL;
    if (atom->symbols.count == 1 || hp_is_clone(atom))
        return symbol == atom->symbols.items[0] ? address_of(atom, symbol) : 0;
    for (size_t i = 0; atom->unit->is_linked && atom->twin && i < atom->twin->symbols.count; i++)
        if (strcmp(atom->twin->symbols.items[i]->name, symbol->name) == 0)
            return address_of(atom->twin, atom->twin->symbols.items[i]);
    if (symbol->is_global)
        linked = hp_rebuild_find(diff->before, NULL, symbol->name);
    else if (atom->twin && !atom->unit->is_linked && has_name(atom->twin, symbol->name))
        linked = hp_rebuild_find(diff->before, atom->twin->unit->mark, symbol->name);
    return linked ? linked->address : 0;
}

hp_error *hp_add_entries(hp_emitter *out, const hp_atom *function) {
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

/* Functions that the diff removes must be off every stack. After a tail call into one, no frame of
 * the replaced caller is left, and it would go on to call new code in the old way. */
hp_error *hp_wait_for_removed(hp_emitter *out) {
    HP_EACH (each, &out->diff->old_atoms) {
        const hp_atom *old = *each;
        const char *place = NULL;
        if (old->kind != HP_ATOM_CODE || !old->is_running || old->twin ||
            old->symbols.items[0]->type != STT_FUNC ||
            (hp_atom_is_global(old) && hp_rebuild_find(out->diff->after, NULL, old->name)) ||
            old->section->header.sh_flags & SHF_GROUP)
            continue;
        HP_TRY(describe_entry(out, old, address_of(old, old->symbols.items[0]), &place));
        HP_TRY(hp_table_add(&out->table, (hp_entry){HOTPATCH_OP_OFF_STACK, .place = place}));
    }
    return NULL;
}
