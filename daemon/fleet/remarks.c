#include "daemon/fleet/remarks.h"

#include "base/arena.h"
#include "daemon/fleet/expiry.h"
#include "daemon/store/deadlines.h"
#include "daemon/store/suspensions.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

/* "maxPauseSeconds" is --max-pause. */
static const char *flag_for(hp_arena *arena, const char *key) {
    const char *flag = "--";
    for (; *key && strcmp(key, "Seconds") != 0; key++)
        flag = hp_format(arena, isupper((unsigned char)*key) ? "%s-%c" : "%s%c", flag,
                         tolower((unsigned char)*key));
    return flag;
}

static bool is_given(const json_t *value) {
    return value && !json_is_false(value) && !json_is_null(value);
}

void remarks_compare_options(const json_t *earlier, const json_t *entry, json_t *reply) {
    HP_SCRATCH(scratch);
    json_t *before = json_object_get(earlier, "options");
    json_t *after = json_object_get(entry, "options");
    json_t *both = json_object();
    json_object_update(both, before);
    json_object_update(both, after);
    for (void *at = json_object_iter(both); at; at = json_object_iter_next(both, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *old = json_object_get(before, key);
        const json_t *new = json_object_get(after, key);
        const char *change = is_given(old) ? "drops" : "adds";
        if (json_equal(old, new) || (!is_given(old) && !is_given(new)))
            continue;
        call_add_notice(reply, json_sprintf("this %s %s; processes that have the patch already "
                                            "stay as they are",
                                            is_given(old) && is_given(new) ? "changes" : change,
                                            flag_for(&scratch, key)));
    }
    json_decref(both);
}

static bool is_installed(const store *patches, const json_t *change) {
    json_t *entries = NULL;
    bool is_found = false;
    json_decref(store_list(patches, &entries));
    for (size_t i = 0; !is_found && i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        is_found = !call_flag(entry, "leaving") &&
                   json_equal(json_object_get(entry, "hash"), json_object_get(change, "hash"));
    }
    json_decref(entries);
    return is_found;
}

static const char *remark_on(const call *request, const store *patches, const json_t *change) {
    if (suspensions_cover(patches, change, request->pid))
        return "the installed patch is suspended for this program, which kept crashing with it";
    if (!expiry_is_wanted(request) && deadlines_of_entry(patches, change))
        return "it is installed with a time limit, which holds here too";
    if (expiry_is_wanted(request) && !call_flag(change, "changed") && is_installed(patches, change))
        return "it is installed, but will stay off such a process once the time is up";
    return NULL;
}

void remarks_add_from_store(const call *request, json_t *reply) {
    const json_t *change = json_object_get(json_object_get(reply, "parameters"), "change");
    store patches;
    if (!call_string(change, "hash"))
        return;
    json_t *failure = store_open(request->store, &patches);
    const char *remark = failure ? NULL : remark_on(request, &patches, change);
    if (remark)
        call_add_notice(reply, json_string(remark));
    if (patches.directory >= 0)
        close(patches.directory);
    json_decref(failure);
}
