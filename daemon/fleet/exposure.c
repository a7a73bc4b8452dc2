#include "daemon/fleet/exposure.h"

#include "base/clock.h"
#include "base/error.h"
#include "daemon/call.h"
#include "daemon/options.h"
#include "daemon/verbose.h"
#include "proto/text.h"
#include "proto/varlink.h"

#define LONGEST_NAP (50 * HP_MS)

static hotpatch_error *read_standing(hotpatch_view *view, const json_t *pin,
                                     hotpatch_standing *standing) {
    return hotpatch_view_standing(view, call_string(pin, "buildId"), call_string(pin, "hash"),
                                  standing);
}

json_t *exposure_await(pid_t pid, const json_t *pin, const hotpatch_options *options,
                       exposure *found) {
    uint64_t deadline = hp_now() + options_timeout_ms(options) * HP_MS;
    for (uint64_t nap = 500 * HP_US;; nap = nap < LONGEST_NAP ? nap + nap / 2 : nap) {
        *found = (exposure){NULL, HOTPATCH_UNRELATED};
        hotpatch_error *error = hotpatch_view_open(pid, options->owner, &found->view);
        if (!error && found->view)
            error = read_standing(found->view, pin, &found->standing);
        if (error || found->standing != HOTPATCH_STARTING)
            return error ? call_library_error(error) : NULL;
        if (hp_now() >= deadline)
            return call_error(EXIT_BUSY, "the dynamic linker is still at work in it");
        hotpatch_view_free(found->view);
        hp_sleep(nap);
    }
}

hotpatch_standing exposure_standing(hotpatch_view *view, const json_t *pin) {
    hotpatch_standing standing = HOTPATCH_UNPATCHED;
    hp_ignore(read_standing(view, pin, &standing));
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
