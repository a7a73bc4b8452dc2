#include "client/builder/from_diff/changes.h"

#include "client/builder/support/files.h"

#include <stdlib.h>
#include <string.h>

#define ADVICE "so its functions cannot be compared; write the patch in C instead"

/* Many units include a changed header and still compile to the same object. */
static hp_error *compiles_alike(const changes *all, const changed_unit *unit, bool *alike) {
    HP_SCRATCH(scratch);
    hp_unit before = {0};
    hp_unit after = {0};
    *alike = false;
    if (!unit->before || !unit->after)
        return NULL;
    HP_TRY(unit_read_object(all->space, &scratch, unit->before, &before));
    HP_TRY(unit_read_object(all->space, &scratch, unit->after, &after));
    *alike = hp_units_are_alike(&before, &after);
    return NULL;
}

static int compare_units(const void *left, const void *right) {
    const changed_unit *a = left;
    const changed_unit *b = right;
    const compilation *one = a->before ? a->before : a->after;
    const compilation *other = b->before ? b->before : b->after;
    int order = strcmp(a->name, b->name);
    order = order ? order : strcmp(one->output, other->output);
    return order ? order : !a->before - !b->before;
}

static hp_error *pair_units(changes *all) {
    hp_arena *arena = all->space->run->arena;
    HP_EACH (unit, &all->before.units)
        if (records_link_unit(&all->before, unit) && !records_link_unit(&all->after, unit))
            HP_PUSH(arena, &all->units, (changed_unit){unit_name(all->space, unit), unit, NULL});
    HP_EACH (unit, &all->after.units)
        if (records_link_unit(&all->after, unit) && !records_link_unit(&all->before, unit))
            HP_PUSH(arena, &all->units, (changed_unit){unit_name(all->space, unit), NULL, unit});
    HP_SORT(&all->units, compare_units);
    size_t kept = 0;
    for (size_t i = 0; i < all->units.count; i++) {
        changed_unit unit = all->units.items[i];
        const changed_unit *next = i + 1 < all->units.count ? &all->units.items[i + 1] : NULL;
        bool alike = false;
        if (next && !unit.before != !next->before && strcmp(unit.name, next->name) == 0) {
            unit.before = unit.before ? unit.before : next->before;
            unit.after = unit.after ? unit.after : next->after;
            i++;
        }
        HP_TRY(compiles_alike(all, &unit, &alike));
        if (!alike)
            all->units.items[kept++] = unit;
    }
    all->units.count = kept;
    return NULL;
}

static hp_error *build_again(changes *all, build_records *again) {
    HP_TRY(workspace_copy(all->space, "again"));
    HP_TRY(workspace_build(all->space,
                           "the source once more, to tell the diff's effects from time stamps"));
    HP_TRY(records_read(all->space, "again", again));
    workspace_discard(all->space);
    return workspace_stage(all->space, "after");
}

/* Leaves out units that differ only by the time of their build. A unit that reads no changed file
 * may instead be generated from one; a third build, without the diff, tells the two cases apart. */
static hp_error *drop_stamps(changes *all) {
    builder *run = all->space->run;
    build_records again = {0};
    size_t kept = 0;
    HP_EACH (unit, &all->units) {
        bool is_explained =
            !unit->before || !unit->after || inputs_of(all->inputs, unit->after)->count;
        const char *key = unit->before ? unit->before->key : "";
        if (!is_explained && !again.directory)
            HP_TRY(build_again(all, &again));
        if (is_explained || records_unit(&again, key))
            all->units.items[kept++] = *unit;
        else
            HP_PUSH(
                run->arena, &run->summary.warnings,
                hp_format(run->arena, "%s differs in every build, and is left out", unit->name));
    }
    all->units.count = kept;
    return NULL;
}

static hp_error *check_obstacles(changes *all) {
    HP_EACH (unit, &all->units) {
        const compilation *after = unit->after;
        if (after && (compilation_is_optimised_at_link(after) || is_assembly(after->language)))
            all->needs_linked_files = true;
        else if (after && *after->obstacle)
            return hp_refuse("%s changes, and %s, " ADVICE, unit->name, after->obstacle);
    }
    return NULL;
}

/* An object of the target that has changed, and has no mark; or NULL. */
static const foreign_object *changed_foreign_object(const changes *all) {
    const build_records *before = &all->before;
    HP_EACH (object, &all->after.foreign)
        if (hp_rebuild_find(&all->after.rebuild, NULL, object->global) &&
            !(before->foreign.count && bsearch(object, before->foreign.items, before->foreign.count,
                                               sizeof *object, hp_compare_texts)))
            return object;
    return NULL;
}

/* No mark shows whether such a unit is in the target: with -flto the linker makes the code, and
 * assembly need not have a file symbol. */
static hp_error *add_unmarked_units(changes *all) {
    const foreign_object *foreign = changed_foreign_object(all);
    size_t known = all->units.count;
    HP_EACH (unit, &all->after.units)
        if ((compilation_is_optimised_at_link(unit) || (foreign && is_assembly(unit->language))) &&
            !records_unit(&all->before, unit->key) && !records_link_unit(&all->after, unit))
            HP_PUSH(all->space->run->arena, &all->units,
                    (changed_unit){unit_name(all->space, unit), NULL, unit});
    return foreign && all->units.count == known
               ? hp_refuse(
                     "%s changes, and is not made from C or C++ or has been stripped, " ADVICE,
                     foreign->path)
               : NULL;
}

static hp_error *check_link_flags(const changes *all, const hp_strings *these,
                                  const hp_strings *those, const char *how) {
    builder *run = all->space->run;
    HP_EACH (flag, these) {
        if (hp_is_among(those, *flag))
            continue;
        const char *change =
            hp_format(run->arena, "with the diff, %s is linked %s %s, which no patch can do",
                      all->before.path, how, *flag);
        /* These options rebind a name in code that compiles as before. */
        if (strstr(*flag, "-wrap") || strstr(*flag, "-defsym"))
            return hp_refuse("%s; make the change in the source", change);
        HP_PUSH(run->arena, &run->summary.warnings, change);
    }
    return NULL;
}

/* Lists the names that other programs and libraries of the build import from the target. */
static hp_error *list_interface(const changes *all, hp_strings *names) {
    hp_arena *arena = all->space->run->arena;
    HP_EACH (file, &all->before.links) {
        HP_SCRATCH(scratch);
        hp_image *image = NULL;
        hp_imports imports = {0};
        if (strcmp(file->path, all->before.path) != 0 &&
            hp_succeeded(file_open_image(&scratch, file->kept, &image)))
            HP_TRY(hp_imports_read(image, &imports));
        HP_EACH (import, &imports)
            if (!import->is_defined_here &&
                hp_rebuild_find(&all->before.rebuild, NULL, import->name))
                HP_PUSH(arena, names, hp_format(arena, "%s", import->name));
    }
    HP_SORT(names, hp_compare_texts);
    return NULL;
}

/* Adds unchanged units that hold code which --gc-sections dropped and the diff now uses. */
static hp_error *add_revived_units(changes *all) {
    hp_arena *arena = all->space->run->arena;
    HP_EACH (unit, &all->after.units) {
        HP_SCRATCH(scratch);
        hp_unit object = {0};
        bool is_revived = false;
        bool is_listed = *unit->obstacle || !records_link_unit(&all->after, unit);
        HP_EACH (known, &all->units)
            is_listed |= known->after == unit;
        if (is_listed)
            continue;
        HP_TRY(unit_read_object(all->space, &scratch, unit, &object));
        HP_EACH (symbol, &object.symbols)
            is_revived |= symbol->section && symbol->is_global &&
                          !hp_rebuild_find(&all->before.rebuild, NULL, symbol->name) &&
                          hp_rebuild_find(&all->after.rebuild, NULL, symbol->name);
        changed_unit revived = {unit_name(all->space, unit), NULL, unit};
        HP_EACH (old, &all->before.units)
            if (is_revived && records_link_unit(&all->before, old) &&
                strcmp(old->output, unit->output) == 0 &&
                strcmp(unit_name(all->space, old), revived.name) == 0)
                revived.before = old;
        if (is_revived)
            HP_PUSH(arena, &all->units, revived);
    }
    HP_SORT(&all->units, compare_units);
    return NULL;
}

hp_error *changes_alter_unit(const changes *all, const compilation *unit, bool *is_altered) {
    changed_unit pair = {.after = unit};
    bool alike = true;
    HP_EACH (old, &all->before.units)
        if (strcmp(old->source, unit->source) == 0 && strcmp(old->output, unit->output) == 0 &&
            strcmp(old->directory, unit->directory) == 0)
            pair.before = old;
    if (!records_unit(&all->before, unit->key))
        HP_TRY(compiles_alike(all, &pair, &alike));
    *is_altered = !alike;
    return NULL;
}

hp_error *changes_find(changes *all) {
    HP_TRY(check_link_flags(all, &all->after.link_flags, &all->before.link_flags, "with"));
    HP_TRY(check_link_flags(all, &all->before.link_flags, &all->after.link_flags, "without"));
    HP_TRY(changes_check_stale_objects(all));
    HP_TRY(pair_units(all));
    HP_TRY(drop_stamps(all));
    HP_TRY(add_unmarked_units(all));
    HP_TRY(check_obstacles(all));
    HP_TRY(list_interface(all, &all->interface));
    return all->units.count && !all->needs_linked_files ? add_revived_units(all) : NULL;
}
