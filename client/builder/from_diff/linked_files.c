/* Assembly has no section for each function, and with link-time optimisation the objects hold no
 * code. A diff that reaches either is judged by the two linked files. */
#include "client/builder/from_diff/trial.h"

#include <string.h>

static hp_error *check_groups(hp_update *update) {
    hp_diff *diff = &update->diff;
    bool has_code = false;
    HP_EACH (group, &update->groups) {
        has_code |= group->has_code;
        for (const char *line = group->refusals; line && *line; line = hp_next_line(line))
            hp_add_refusal(diff, hp_format(diff->arena, "%.*s", (int)strcspn(line, "\n"), line));
    }
    HP_TRY(hp_refuse_if_unsafe(diff));
    return has_code ? NULL : hp_refuse(NO_CODE ": every function links to what is running");
}

/* No mark shows which of the optimiser's inputs are in the target, but its debug information does.
 */
static void drop_unlinked_units(const hp_update *update, changed_units *units) {
    size_t kept = 0;
    HP_EACH (unit, units) {
        bool is_linked = false;
        HP_EACH (source, &update->new.sources)
            is_linked |= strcmp(basename((*source)->unit.source), basename(unit->name)) == 0;
        if (is_linked && unit->after)
            units->items[kept++] = *unit;
    }
    units->count = kept;
}

hp_error *compare_linked_files(trial *self, trial_module *module) {
    changes *all = &module->changes;
    hp_rebuild *before = &all->before.rebuild;
    hp_rebuild *after = &all->after.rebuild;
    if (!before->image->has_dwarf || !after->image->has_dwarf)
        return hp_refuse("the diff changes assembly or code that is optimised at link time, and %s "
                         "has no debug information to compare; add -g to the build's flags",
                         all->before.path);
    before->wanted = before->undefined;
    after->wanted = after->undefined;
    HP_NEW(&self->arena, module->update, 1);
    *module->update = (hp_update){&self->arena, .diff = module->diff};
    module->update->diff.keep_data = module->run.keep_data;
    HP_TRY(hp_compare_binaries(module->update, (hp_binary){all->before.path, before, before->image},
                               (hp_binary){all->after.path, after, after->image}));
    drop_unlinked_units(module->update, &all->units);
    HP_TRY(check_groups(module->update));
    HP_TRY(hp_choose_safe_groups(module->update));
    module->diff = module->update->diff;
    return NULL;
}
