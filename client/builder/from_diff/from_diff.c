/* A patch from diffs: finds the fixes that can go in together, and gives each a verdict. */
#include "client/builder/from_diff/claims.h"
#include "client/builder/series/applying.h"

#include <string.h>

typedef struct {
    baseline base;
    fix_list fixes;
    trial latest;
} search;

static size_t count_in_state(const fix *first, const fix *end, unsigned state) {
    size_t count = 0;
    for (; first < end; first++)
        count += first->state == state;
    return count;
}

static const char *shared_cve(const fix *one, const fix *other) {
    HP_EACH (cve, &one->cves)
        if (hp_is_among(&other->cves, *cve))
            return *cve;
    return NULL;
}

/* A part of a fix may be worse than none, so the diffs for one CVE stay together. Returns whether
 * that has refused any. */
static bool refuse_other_parts(search *self) {
    bool has_refused = false;
    HP_EACH (refused, &self->fixes) {
        HP_EACH (one, &self->fixes) {
            if (refused->state != FIX_REFUSED || one->state > FIX_ACCEPTED ||
                !shared_cve(one, refused))
                continue;
            fix_refuse(self->base.run->arena, one,
                       hp_refuse("it is one part of the fix for %s, and %s is refused",
                                 shared_cve(one, refused), refused->name));
            has_refused = true;
        }
    }
    return has_refused;
}

/* The place after the first `count` undecided fixes. */
static fix *end_of_undecided(const fix_list *fixes, size_t count) {
    fix *end = fixes->items;
    for (; count && end < fixes->items + fixes->count; end++)
        count -= end->state == FIX_UNDECIDED;
    return end;
}

static void set_states(const fix_list *fixes, const fix *end, unsigned from, unsigned to) {
    for (fix *one = fixes->items; one < end; one++)
        if (one->state == from)
            one->state = to;
}

static bool holds_refused(const trial *latest) {
    HP_EACH (one, &latest->fixes)
        if ((*one)->state == FIX_REFUSED)
            return true;
    return false;
}

/* How many undecided fixes the next trial takes. */
typedef struct {
    size_t
        suspects; /* this many of the first undecided ones fail together; 0 if none is known to */
    size_t searches; /* that have ended in a refusal */
} pace;

/* The more refusals there have been, the sooner the next is expected. So many refusals cost about
 * one trial for each fix, and a few cost a few halvings each. */
static size_t batch_size(pace at, size_t undecided) {
    return at.suspects ? (at.suspects + 1) / 2 : undecided / hp_max(at.searches, 1) + 1;
}

/* Each trial adds a batch of undecided fixes to the accepted ones. The last trial is of exactly the
 * accepted fixes. */
static hp_error *decide(search *self) {
    fix_list *fixes = &self->fixes;
    trial *latest = &self->latest;
    const fix *last = fixes->items + fixes->count;
    for (pace at = {0};;) {
        /* An accepted fix may depend on one that goes now, so all are tried again. */
        while (refuse_other_parts(self))
            set_states(fixes, last, FIX_ACCEPTED, FIX_UNDECIDED);
        fix *end = end_of_undecided(
            fixes, batch_size(at, count_in_state(fixes->items, last, FIX_UNDECIDED)));
        HP_TRY(trial_run(latest, &self->base, fixes, end));
        size_t tried = count_in_state(fixes->items, end, FIX_UNDECIDED);
        if (!latest->failure) {
            set_states(fixes, end, FIX_UNDECIDED, FIX_ACCEPTED);
            at.suspects -= hp_min(at.suspects, tried);
            if (refuse_other_parts(self))
                set_states(fixes, last, FIX_ACCEPTED, FIX_UNDECIDED);
            else if (!count_in_state(end, last, FIX_UNDECIDED))
                return NULL;
        } else if (fixes->count == 1 || (!tried && !holds_refused(latest))) {
            return hp_fail(latest->failure->code, "%s", latest->failure->message);
        } else if (holds_refused(latest)) {
            at.suspects = 0;
        } else if (tried > 1) {
            at.suspects = tried;
        } else {
            fix_refuse(self->base.run->arena, end_of_undecided(fixes, 1) - 1, latest->failure);
            latest->failure = NULL;
            at = (pace){0, at.searches + 1};
        }
    }
}

/* A name after --keep-data is idle only if it is so in every module. */
static bool is_false_for_bundle(const trial *latest, const char *warning) {
    HP_EACH (module, &latest->modules) {
        bool has_it = module->why_no_code;
        HP_EACH (other, &module->run.summary.warnings)
            has_it = has_it || strcmp(*other, warning) == 0;
        if (!has_it)
            return has_prefix(warning, "--keep-data ");
    }
    return false;
}

static hp_error *collect_warnings(builder *run, const trial *latest) {
    HP_EACH (warning, &latest->run.summary.warnings)
        HP_TRY(strings_add_once(run->arena, &run->summary.warnings, *warning));
    HP_EACH (module, &latest->modules)
        HP_EACH (warning, &module->run.summary.warnings)
            if (!is_false_for_bundle(latest, *warning))
                HP_TRY(strings_add_once(run->arena, &run->summary.warnings, *warning));
    return NULL;
}

static hp_error *check_outcome(const search *self) {
    const fix_list *fixes = &self->fixes;
    const trial *latest = &self->latest;
    size_t refused = count_in_state(fixes->items, fixes->items + fixes->count, FIX_REFUSED);
    bool has_patch = false;
    HP_EACH (module, &latest->modules)
        has_patch = has_patch || !module->why_no_code;
    if (refused && fixes->count == 1)
        return hp_refuse("%s", fixes->items[0].why);
    if (refused && !(has_patch && self->base.run->is_partial))
        return hp_refuse("%zu of the %zu diffs %s refused%s", refused, fixes->count,
                         refused == 1 ? "is" : "are",
                         has_patch ? "; --partial writes the patch for the others"
                                   : ", and no other changes code");
    if (has_patch)
        return NULL;
    return hp_refuse("%s", latest->modules.count == 1 ? latest->modules.items[0].why_no_code
                                                      : NO_CODE "s");
}

static void end_trial(void *latest) {
    /* The scratch directory is removed as a whole. */
    ((trial *)latest)->base = NULL;
    trial_end(latest);
}

hp_error *build_from_diff(builder *run) {
    search *self = NULL;
    HP_NEW(run->arena, self, 1);
    self->base.run = run;
    HP_TRY(hp_defer(run->arena, end_trial, &self->latest));
    HP_TRY(fixes_read(run, &self->fixes));
    jobs_catch_signals();
    HP_TRY(hp_decoder_new(run->arena, &self->base.decoder));
    HP_TRY(workspace_open(run, &self->base.space));
    HP_TRY(fixes_find_present(&self->base.space, &self->fixes));
    hp_error *error = decide(self);
    HP_TRY(hp_first_error(error, collect_warnings(run, &self->latest)));
    if (self->latest.fixes.count)
        HP_TRY(attribute_code(&self->latest));
    HP_TRY(claims_list_verdicts(&self->latest, &self->fixes));
    HP_TRY(check_outcome(self));
    return claims_write_patches(&self->latest, &self->fixes);
}
