/* Warns of a fix that may change who owns a pointer. */
#include "client/builder/compare/diff.h"

#include "client/builder/source/frees.h"

static hp_error *list_frees(hp_arena *arena, const hp_unit *unit, hp_free_sites *sites) {
    HP_SCRATCH(scratch);
    hp_source source;
    if (!unit->text_path)
        return NULL;
    HP_TRY(hp_source_read(&scratch, unit->text_path, &source));
    return hp_list_frees(arena, &source, sites);
}

hp_error *hp_check_ownership(hp_diff *diff) {
    HP_SCRATCH(scratch);
    hp_free_sites old = {0};
    hp_free_sites new = {0};
    HP_EACH (pair, &diff->pairs) {
        HP_TRY(list_frees(&scratch, &(*pair)->before, &old));
        HP_TRY(list_frees(&scratch, &(*pair)->after, &new));
    }
    return hp_compare_frees(diff->arena, &old, &new, &diff->summary->warnings);
}
