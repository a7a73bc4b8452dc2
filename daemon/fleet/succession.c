#include "daemon/fleet/succession.h"

#include "daemon/verbose.h"
#include "patch/request/relation.h"
#include "proto/varlink.h"

#include <stdlib.h>
#include <string.h>

static const hotpatch_patch *first_module(const hotpatch_patch *patch) {
    return patch->modules ? patch->modules : patch;
}

static json_t *compare(const store_change *change, const hotpatch_patch *newer,
                       const hotpatch_patch *older, bool *is_superseded) {
    HP_SCRATCH(scratch);
    *is_superseded = true;
    for (const hotpatch_patch *old = first_module(older); old; old = old->next) {
        bool is_contained = false;
        for (const hotpatch_patch *new = first_module(newer); new; new = new->next) {
            hp_relation relation = hp_relate(new, old);
            is_contained = is_contained || relation == HP_SUPERSEDES;
            if (relation == HP_HIDES && new->marks && !change->request->options.allow_hiding)
                return call_error(EXIT_REFUSED, "%s", hp_explain_hiding(&scratch, new, old));
        }
        *is_superseded = *is_superseded && is_contained;
    }
    return NULL;
}

/* An entry that cannot be read is applied to no process, and `status` reports it. */
static json_t *compare_entry(const store_change *change, const hotpatch_patch *newer,
                             const json_t *entry, bool *is_superseded) {
    store_patch patch = {0};
    hotpatch *handle = NULL;
    const hotpatch_patch *older = NULL;
    json_t *unreadable = store_read(&change->patches, entry, &patch);
    bool is_read = !unreadable && hp_succeeded(hotpatch_new(NULL, &handle)) &&
                   hp_succeeded(hotpatch_inspect(handle, call_string(entry, "name"), patch.bytes,
                                                 patch.size, &older));
    json_t *failure = is_read ? compare(change, newer, older, is_superseded) : NULL;
    json_decref(unreadable);
    hotpatch_free(handle);
    free(patch.bytes);
    return failure;
}

json_t *succession_check(const store_change *change, const hotpatch_patch *newer,
                         json_t *superseded) {
    for (size_t i = 0; newer->is_rebuilt && i < json_array_size(change->entries); i++) {
        json_t *entry = json_array_get(change->entries, i);
        bool is_superseded = false;
        if (call_flag(entry, "leaving") || call_string(entry, "problem") ||
            strcmp(call_string(entry, "hash"), newer->hash) == 0)
            continue;
        json_t *failure = compare_entry(change, newer, entry, &is_superseded);
        if (failure)
            return failure;
        if (is_superseded)
            json_array_append(superseded, entry);
    }
    return NULL;
}

json_t *succession_remove(const store_change *change, const json_t *superseded) {
    for (size_t i = 0; i < json_array_size(superseded); i++) {
        const json_t *entry = json_array_get(superseded, i);
        verbose_log("%s supersedes the installed %s", change->name, call_string(entry, "name"));
        if (change->request->options.dry_run)
            continue;
        /* The new entry has taken the file of one with the same name. */
        json_t *failure = strcmp(call_string(entry, "name"), change->name) == 0
                              ? NULL
                              : store_remove(&change->patches, entry);
        failure = failure ? failure : store_forget(&change->patches, entry);
        if (failure)
            return failure;
    }
    return NULL;
}
