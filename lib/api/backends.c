#include "api/backends.h"

#include "base/debug.h"
#include "java/backend.h"

#include <string.h>

/* The first is the default, which gets whatever no other recognises. */
const hp_backend *const hp_backends[] = {&hp_native_backend, &hp_java_backend, NULL};

enum {
    BACKENDS = HP_COUNT(hp_backends) - 1
};

const hp_backend *hp_backend_for_patch(const hp_patch_input *input) {
    size_t index = BACKENDS - 1;
    while (index > 0 && !hp_backends[index]->recognises(input))
        index--;
    hp_debug("this is a %s patch", hp_backends[index]->name);
    return hp_backends[index];
}

const hp_backend *hp_backend_for_pattern(const char *pattern) {
    size_t index = BACKENDS - 1;
    while (index > 0 && !hp_backends[index]->recognises_pattern(pattern))
        index--;
    return hp_backends[index];
}

static hp_error *check_coexistence(hp_session *session, const hp_backend *own,
                                   const hp_backend *other, const char *name) {
    hp_held_patches held = {0};
    HP_TRY(other->read_held(session, &held));
    HP_EACH (patch, &held) {
        if (patch->is_applied && session->options.replace)
            return hp_refuse(
                "%s and %s patches cannot be swapped in one commit; revert the %s patch %s first",
                own->name, other->name, other->name, patch->name);
        if (patch->is_applied && strcmp(patch->name, name) == 0)
            return hp_refuse(
                "the name %s is taken by a %s patch; revert that first, or choose another name",
                name, other->name);
    }
    return NULL;
}

hp_error *hp_backends_apply(hp_session *session, const hp_backend *backend,
                            const hp_parsed_patch *patch) {
    for (size_t i = 0; i < BACKENDS; i++)
        if (hp_backends[i] != backend)
            HP_TRY(check_coexistence(session, backend, hp_backends[i], patch->name));
    return backend->apply(session, patch);
}

hp_error *hp_backends_advise(hp_session *session, const hp_patch_input *input, hp_error *error) {
    for (size_t i = 1;
         error && error->code == HOTPATCH_REFUSED && input->edit_count && i < BACKENDS; i++) {
        const char *advice = hp_backends[i]->suggest(session, input->edits[0].site);
        if (advice)
            return hp_first_error(hp_refuse("%s\n%s", error->message, advice), error);
    }
    return error;
}

static hp_error *revert_one(hp_session *session, const hp_held_patches *held, const char *name) {
    size_t owner = 0;
    for (size_t i = 0; i < BACKENDS; i++)
        HP_EACH (patch, &held[i])
            if (strcmp(patch->name, name) == 0)
                owner = i;
    HP_TRY(hp_backends[owner]->revert(session, name));
    /* The name may be mistyped. The back end that was asked has named its own patches. */
    for (size_t i = 0; i < BACKENDS && !session->report.changed; i++)
        HP_EACH (patch, &held[i])
            if (i != owner)
                hp_notice(&session->program, "a %s patch that is applied: %s", hp_backends[i]->name,
                          patch->name);
    return NULL;
}

/* The default back end is always asked, so that there is a report when nothing is applied. */
static hp_error *revert_all(hp_session *session, const hp_held_patches *held) {
    const hp_backend *previous = hp_backends[0];
    HP_TRY(previous->revert(session, NULL));
    for (size_t i = 1; i < BACKENDS; i++) {
        if (!held[i].count)
            continue;
        if (session->report.changed)
            hp_notice(&session->program,
                      "the %s patches %s reverted first, in a commit of their own: %s",
                      previous->name, session->options.dry_run ? "would be" : "were",
                      session->report.name);
        previous = hp_backends[i];
        HP_TRY(previous->revert(session, NULL));
    }
    return NULL;
}

hp_error *hp_backends_revert(hp_session *session, const char *name) {
    hp_held_patches held[BACKENDS] = {0};
    for (size_t i = 0; i < BACKENDS; i++)
        HP_TRY(hp_backends[i]->read_held(session, &held[i]));
    return name ? revert_one(session, held, name) : revert_all(session, held);
}

hp_error *hp_backends_list(hp_session *session, const hotpatch_patch **patches) {
    hotpatch_patch *first = NULL;
    hotpatch_patch **tail = &first;
    for (size_t i = 0; i < BACKENDS; i++) {
        const hotpatch_patch *own = NULL;
        HP_TRY(hp_backends[i]->list(session, &own));
        for (*tail = (hotpatch_patch *)own; *tail;)
            tail = &(*tail)->next;
    }
    *patches = first;
    return NULL;
}
