#include "daemon/store/deadlines.h"

#include "daemon/store/notes.h"

#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FOLDER "deadlines"

enum {
    NOTE_VERSION = 1
};

int64_t deadlines_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t deadline_in(const json_t *name) {
    return strtoll(json_string_value(name), NULL, 10);
}

/* Takes the names. */
static int64_t earliest_of(json_t *names, int64_t after) {
    int64_t earliest = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        int64_t own = deadline_in(json_array_get(names, i));
        if (own > after && (!earliest || own < earliest))
            earliest = own;
    }
    json_decref(names);
    return earliest;
}

int64_t deadlines_next(const char *store_path, int64_t after) {
    store patches = {store_path, open(store_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (patches.directory < 0)
        return 0;
    int64_t next = earliest_of(notes_list(&patches, FOLDER, "*"), after);
    close(patches.directory);
    return next;
}

json_t *deadlines_write(const store *patches, json_t *note) {
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%lld.%d.%lld.%.64s", call_number(note, "expiresAt"),
             call_pid(note), call_number(note, "madeAt"), call_string(note, "hash"));
    json_object_set_new(note, "version", json_integer(NOTE_VERSION));
    return notes_write(patches, FOLDER, name, note,
                       call_pid(note) ? NOTE_UNTIL_REBOOT : NOTE_FOR_GOOD)
               ? NULL
               : store_error(patches, "write to");
}

json_t *deadlines_list(const store *patches, const char *hash) {
    char pattern[NAME_MAX + 1];
    snprintf(pattern, sizeof pattern, "*.%.64s", hash ? hash : "*");
    json_t *names = notes_list(patches, FOLDER, pattern);
    json_t *notes = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        json_t *name = json_array_get(names, i);
        json_t *note = notes_read(patches, FOLDER, json_string_value(name));
        if (call_number(note, "version") != NOTE_VERSION || !call_string(note, "hash") ||
            !call_string(note, "name")) {
            json_decref(note);
            note = json_object();
        }
        json_object_set(note, "file", name);
        json_object_set_new(note, "expiresAt", json_integer(deadline_in(name)));
        json_array_append_new(notes, note);
    }
    json_decref(names);
    return notes;
}

json_t *deadlines_remove(const store *patches, const json_t *note) {
    return notes_remove(patches, FOLDER, call_string(note, "file"))
               ? NULL
               : store_error(patches, "write to");
}

static json_t *names_for_entry(const store *patches, const json_t *entry) {
    char pattern[NAME_MAX + 1];
    if (!call_string(entry, "hash"))
        return json_array();
    snprintf(pattern, sizeof pattern, "*.0.0.%.64s", call_string(entry, "hash"));
    return notes_list(patches, FOLDER, pattern);
}

int64_t deadlines_of_entry(const store *patches, const json_t *entry) {
    return earliest_of(names_for_entry(patches, entry), 0);
}

/* The new note comes first, so that a crash cannot leave the patch installed for good. */
json_t *deadlines_set_for_entry(const store *patches, const json_t *entry, int64_t deadline) {
    json_t *earlier = names_for_entry(patches, entry);
    json_t *failure = NULL;
    if (deadline) {
        json_t *note = json_pack("{s:s,s:s,s:I}", "name", call_string(entry, "name"), "hash",
                                 call_string(entry, "hash"), "expiresAt", (json_int_t)deadline);
        failure = deadlines_write(patches, note);
        json_decref(note);
    }
    for (size_t i = 0; !failure && i < json_array_size(earlier); i++) {
        const json_t *name = json_array_get(earlier, i);
        if (deadline_in(name) != deadline &&
            !notes_remove(patches, FOLDER, json_string_value(name)))
            failure = store_error(patches, "write to");
    }
    json_decref(earlier);
    return failure;
}
