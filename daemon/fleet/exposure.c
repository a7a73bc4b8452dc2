#include "daemon/fleet/exposure.h"

#include "base/clock.h"
#include "base/error.h"
#include "daemon/call.h"
#include "daemon/options.h"
#include "daemon/verbose.h"
#include "proto/text.h"
#include "proto/varlink.h"

#include <string.h>

#define LONGEST_NAP (50 * HP_MS)

/* A patch that has been superseded stands as the one does that took its place. */
static hotpatch_error *read_module(hotpatch_view *view, const json_t *module, const char *hash,
                                   hotpatch_standing *standing) {
    const char *build_id = call_string(module, "buildId");
    const char *marks = call_string(module, "marks");
    const char *container = NULL;
    HP_TRY(hotpatch_view_standing(view, build_id, hash, standing));
    if (marks && (*standing == HOTPATCH_UNPATCHED || *standing == HOTPATCH_REVERTED ||
                  *standing == HOTPATCH_HIDDEN))
        HP_TRY(hotpatch_view_container(view, build_id, marks, &container));
    return container ? hotpatch_view_standing(view, build_id, container, standing) : NULL;
}

hotpatch_error *exposure_read(hotpatch_view *view, const json_t *pin, hotpatch_standing *standing) {
    /* A bundle stands as the module does that ranks highest here. */
    static const int ranks[] = {
        [HOTPATCH_UNRELATED] = 0, [HOTPATCH_PATCHED] = 1,  [HOTPATCH_HIDDEN] = 2,
        [HOTPATCH_UNPATCHED] = 3, [HOTPATCH_REVERTED] = 4, [HOTPATCH_RELOADED] = 5,
        [HOTPATCH_STARTING] = 6,  [HOTPATCH_DRIFTED] = 7,  [HOTPATCH_CHANGING] = 8};
    hotpatch_standing worst = HOTPATCH_UNRELATED;
    for (size_t i = 0; exposure_module(pin, i); i++) {
        hotpatch_standing own = HOTPATCH_UNRELATED;
        HP_TRY(read_module(view, exposure_module(pin, i), call_string(pin, "hash"), &own));
        worst = ranks[own] > ranks[worst] ? own : worst;
    }
    *standing = worst;
    return NULL;
}

const json_t *exposure_module(const json_t *pin, size_t index) {
    const json_t *modules = json_object_get(pin, "modules");
    if (json_array_size(modules))
        return json_array_get(modules, index);
    return index ? NULL : pin;
}

bool exposure_is_for_jvms(const json_t *pin) {
    const char *build_id = call_string(pin, "buildId");
    return build_id && strcmp(build_id, HOTPATCH_JAVA_BUILD) == 0;
}

json_t *exposure_await(pid_t pid, const json_t *pin, const hotpatch_options *options,
                       exposure *found) {
    uint64_t deadline = hp_now() + options_timeout_ms(options) * HP_MS;
    for (uint64_t nap = 500 * HP_US;; nap = nap < LONGEST_NAP ? nap + nap / 2 : nap) {
        *found = (exposure){NULL, HOTPATCH_UNRELATED};
        hotpatch_error *error = hotpatch_view_open(pid, options->owner, &found->view);
        if (!error && found->view)
            error = exposure_read(found->view, pin, &found->standing);
        if (error || found->standing != HOTPATCH_STARTING)
            return error ? call_library_error(error) : NULL;
        if (hp_now() >= deadline)
            return call_error(EXIT_BUSY, exposure_is_for_jvms(pin)
                                             ? "the JVM is still starting"
                                             : "the dynamic linker is still at work in it");
        hotpatch_view_free(found->view);
        hp_sleep(nap);
    }
}

hotpatch_standing exposure_standing(hotpatch_view *view, const json_t *pin) {
    hotpatch_standing standing = HOTPATCH_UNPATCHED;
    hp_ignore(exposure_read(view, pin, &standing));
    return standing;
}

static void log_choice(const char *verb, pid_t pid, const hotpatch_view *view, const char *why) {
    if (view)
        verbose_log("%s %d (%s): %s", verb, pid, hotpatch_view_command(view), why);
    else
        verbose_log("%s %d: %s", verb, pid, why);
}

json_t *exposure_choose(pid_t pid, const hotpatch_view *view, const char *why) {
    log_choice("chose", pid, view, why);
    return json_pack("{s:o}", "command", proto_string(view ? hotpatch_view_command(view) : ""));
}

json_t *exposure_pass_over(pid_t pid, const hotpatch_view *view, const char *why) {
    log_choice("passed over", pid, view, why);
    return NULL;
}

hotpatch_view *exposure_open(pid_t pid) {
    hotpatch_view *view = NULL;
    hotpatch_error *error = hotpatch_view_open(pid, NULL, &view);
    if (!view)
        exposure_pass_over(pid, NULL, error ? hotpatch_error_message(error) : EXPOSURE_NO_VIEW);
    hotpatch_error_free(error);
    return view;
}
