/* A comparison may find that it needs more units, or a unit compiled otherwise. It is then run
 * again from the start, which is cheap because the objects are cached. */
#include "client/builder/from_diff/changes.h"

#include "client/builder/workspace/libraries.h"

#include <string.h>

static hp_error *uses_name(const changes *all, const compilation *unit, const char *name,
                           bool *uses) {
    HP_SCRATCH(scratch);
    hp_unit object = {0};
    *uses = false;
    HP_TRY(unit_read_object(all->space, &scratch, unit, &object));
    HP_EACH (symbol, &object.symbols)
        *uses |= symbol->is_global && strcmp(symbol->name, name) == 0;
    return NULL;
}

static bool is_compared(const changes *all, const compilation *unit) {
    HP_EACH (known, &all->units)
        if (known->after == unit)
            return true;
    return false;
}

/* The unit of the first build that has the same source and output. */
static const compilation *predecessor_of(const changes *all, const compilation *unit) {
    HP_EACH (old, &all->before.units)
        if (records_link_unit(&all->before, old) && strcmp(old->output, unit->output) == 0 &&
            strcmp(old->source, unit->source) == 0 && strcmp(old->directory, unit->directory) == 0)
            return old;
    return NULL;
}

static bool is_used_by_foreign_code(const changes *all, const char *name) {
    HP_EACH (object, &all->before.foreign)
        if (strcmp(object->used, name) == 0)
            return true;
    return false;
}

/* The patch can bring its own copy of a global only along with every function that uses it. */
static hp_error *add_users(changes *all, const char *name, hp_diff_needs *needs) {
    hp_arena *arena = all->space->run->arena;
    bool is_opaque = is_used_by_foreign_code(all, name);
    HP_EACH (unit, &all->after.units) {
        bool uses = false;
        if (records_link_unit(&all->after, unit) && !is_compared(all, unit))
            HP_TRY(uses_name(all, unit, name, &uses));
        const compilation *old = uses && !*unit->obstacle ? predecessor_of(all, unit) : NULL;
        is_opaque |= uses && !old;
        if (old)
            HP_PUSH(arena, &all->units, (changed_unit){unit_name(all->space, unit), old, unit});
    }
    return is_opaque ? strings_add_once(arena, &needs->opaque_globals, name) : NULL;
}

hp_error *changes_compare(changes *all, hp_diff *diff) {
    diff->keep_data = all->space->run->keep_data;
    const hp_summary summary = *diff->summary;
    hp_diff fresh = *diff;
    for (size_t served = 0;; *diff = fresh, *diff->summary = summary) {
        HP_TRY(changes_recompile(all, diff));
        HP_TRY(hp_compare_builds(diff));
        if (!diff->must_repeat)
            return libraries_check_new(all->space->run, diff);
        fresh.needs = diff->needs;
        for (; served < fresh.needs.shared_globals.count; served++)
            HP_TRY(add_users(all, fresh.needs.shared_globals.items[served], &fresh.needs));
    }
}
