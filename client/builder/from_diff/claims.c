#include "client/builder/from_diff/claims.h"

#include "client/builder/output/origin.h"

#include <string.h>

static bool is_in(const trial *self, const fix *one) {
    for (size_t i = 0; one->state == FIX_ACCEPTED && i < self->modules.count; i++)
        if (one->is_in_module[i])
            return true;
    return false;
}

hp_error *claims_list_verdicts(const trial *self, const fix_list *fixes) {
    builder *run = self->base->run;
    HP_EACH (one, fixes) {
        fix_verdict verdict = {one->name, VERDICT_NO_CODE, one->why, one->cves};
        if (one->state == FIX_REFUSED)
            verdict.kind = VERDICT_REFUSED;
        else if (is_in(self, one))
            verdict.kind = VERDICT_IN;
        if (one->state == FIX_ACCEPTED && one->unused)
            verdict.why =
                hp_format(run->arena, "its change to %s is not in the patch", one->unused);
        if (one->state == FIX_ACCEPTED && one->is_undone)
            verdict.why = "it and another diff cancel out";
        HP_PUSH(run->arena, &run->verdicts, verdict);
    }
    return NULL;
}

static hp_error *add_all(hp_arena *arena, hp_strings *list, const hp_strings *more) {
    HP_EACH (text, more)
        HP_TRY(strings_add_once(arena, list, *text));
    return NULL;
}

static bool is_named_by(const fix_list *fixes, const char *cve) {
    HP_EACH (one, fixes)
        if (hp_is_among(&one->cves, cve))
            return true;
    return false;
}

static bool is_fixed_by(const trial *self, const fix_list *fixes, const char *cve) {
    HP_EACH (one, fixes)
        if (is_in(self, one) && hp_is_among(&one->cves, cve))
            return true;
    return false;
}

/* A fix stays open if it is refused, or if the build has not used all of it. With --cve the user
 * vouches for the latter. Which fix a --cve belongs to is known only if a diff names it too. */
static hp_error *list_open(const trial *self, const fix_list *fixes, hp_strings *open) {
    hp_arena *arena = self->base->run->arena;
    const hp_strings *given = &self->run.metadata.cves;
    bool has_refused = false;
    HP_EACH (one, fixes) {
        bool is_refused = one->state == FIX_REFUSED;
        bool is_vouched = given->count && is_in(self, one);
        has_refused = has_refused || is_refused;
        HP_EACH (cve, &one->cves)
            if (one->state == FIX_ACCEPTED && one->is_undone && !is_fixed_by(self, fixes, *cve))
                HP_TRY(strings_add_once(arena, open, *cve));
        if (!is_refused && (one->state != FIX_ACCEPTED || !one->unused || is_vouched))
            continue;
        HP_TRY(add_all(arena, open, &one->cves));
        if (!one->cves.count && (is_refused || is_in(self, one)))
            HP_TRY(strings_add_once(arena, open, basename(one->name)));
    }
    HP_EACH (cve, given)
        if (has_refused && !is_named_by(fixes, *cve))
            HP_TRY(strings_add_once(arena, open, *cve));
    HP_SORT(open, hp_compare_texts);
    return NULL;
}

static hp_error *claim(trial *self, const fix_list *fixes, size_t module,
                       hp_patch_metadata *metadata) {
    hp_arena *arena = &self->arena;
    const hp_strings given = self->run.metadata.cves;
    hp_strings held = {0};
    const char *subject = NULL;
    HP_EACH (one, &self->fixes) {
        if (is_in(self, *one) && !subject)
            subject = (*one)->description;
        if (!(*one)->is_in_module[module])
            continue;
        HP_TRY(add_all(arena, &held, &(*one)->cves));
        /* The name of a lone diff would make the patch depend on what its file is called. */
        if (fixes->count > 1)
            APPEND(arena, &metadata->fixes, (*one)->name);
    }
    HP_SORT(&held, hp_compare_texts);
    metadata->cves = (hp_strings){0};
    HP_EACH (cve, given.count ? &given : &held)
        if (!hp_is_among(&metadata->open_fixes, *cve) &&
            (hp_is_among(&held, *cve) || !is_named_by(fixes, *cve)))
            HP_PUSH(arena, &metadata->cves, *cve);
    metadata->description = metadata->description ? metadata->description : subject;
    return NULL;
}

/* The files as the fixes leave them stand for the diffs, which can be spelled in many ways. */
static hp_error *note_origin(trial *self, size_t module, hp_provenance *origin) {
    HP_EACH (path, &self->touched) {
        fixed_file whole = trial_whole_change(self, *path);
        HP_TRY(origin_add_file(&self->arena, hp_format(&self->arena, "%s as fixed", *path),
                               &whole.after, origin));
    }
    return origin_add_compilers(self->base->records[module].rebuild.image, origin);
}

static const char *describe_series(trial *self) {
    size_t count = 0;
    bool is_series = false;
    HP_EACH (one, &self->fixes) {
        count += is_in(self, *one);
        is_series = is_series || (*one)->is_listed;
    }
    return is_series && count > 1 ? hp_format(&self->arena, "%zu fixes of a series", count) : NULL;
}

hp_error *claims_write_patches(trial *self, const fix_list *fixes) {
    builder *run = self->base->run;
    hp_strings open = {0};
    HP_TRY(list_open(self, fixes, &open));
    HP_EACH (module, &self->modules) {
        size_t index = (size_t)(module - self->modules.items);
        hp_patch_metadata *metadata = &module->run.metadata;
        if (module->why_no_code)
            continue;
        metadata->open_fixes = open;
        if (!metadata->description)
            metadata->description = describe_series(self);
        HP_TRY(claim(self, fixes, index, metadata));
        HP_TRY(note_origin(self, index, &metadata->origin));
        HP_TRY(marks_add(self, module));
        HP_TRY(hp_finish_patch(&module->patch, metadata, &module->run.patch));
        run->modules.items[index] = module->run;
    }
    return hp_arena_check(&self->arena);
}
