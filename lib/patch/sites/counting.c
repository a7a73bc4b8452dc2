#include "patch/sites/counting.h"

/* A tail call. Within a function there may be no way to a pad and back that keeps all registers. */
static bool leaves_function(const hp_planned *planned) {
    hp_value value = planned->values.first;
    return planned->edit->action == HP_SET && hp_can_hold_jump(&planned->instruction) &&
           hp_size(planned->function.range) &&
           (value.in_patch || !hp_contains(planned->function.range, value.number));
}

static bool can_count(const hp_planned *planned) {
    const hp_import *import = planned->place.import;
    if (planned->gate)
        return planned->edit->action != HP_TRAP;
    if (planned->site.kind == HP_SITE_JUMP)
        return leaves_function(planned);
    /* A program may compare what any other slot holds with a function's address. */
    return planned->site.kind == HP_SITE_IMPORT && import && import->kind == HP_DYNAMIC_CALL_SLOT;
}

void hp_choose_counted_sites(hp_program *program, hp_planned_list *sites) {
    const char *first = NULL;
    size_t others = 0;
    HP_EACH (planned, sites) {
        planned->site.is_counted = can_count(planned);
        others += !planned->site.is_counted && first;
        first = first || planned->site.is_counted ? first : planned->edit->place;
    }
    if (first)
        hp_notice(program, "nothing is counted at %s%s: --count is for functions and calls", first,
                  others ? hp_format(program->arena, " and %zu more", others) : "");
}
