#include "daemon/store/overdue.h"

#include "base/arena.h"
#include "daemon/store/notes.h"
#include "proto/varlink.h"

#define FOLDER "overdue"
#define FILE_NAME "causes"

enum {
    NOTE_VERSION = 1
};

static const char *key_for(hp_arena *arena, const char *hash, pid_t pid) {
    return hp_format(arena, "%s.%d", hash, pid);
}

void overdue_add(json_t *causes, const char *hash, const json_t *results, const char *verb) {
    for (size_t i = 0; i < json_array_size(results); i++) {
        HP_SCRATCH(scratch);
        const json_t *result = json_array_get(results, i);
        const char *error = call_string(result, "error");
        const char *message = call_string(result, "message");
        if (error && message)
            json_object_set_new(causes, key_for(&scratch, hash, call_pid(result)),
                                proto_exit_code(error) == EXIT_DRIFT
                                    ? json_sprintf("use `%s --keep-drifted`: %s", verb, message)
                                    : json_string(message));
    }
}

/* The log has each cause too, so a note that cannot be written is no failure. */
void overdue_write(const store *patches, json_t *causes) {
    json_t *note = json_pack("{s:i,s:O}", "version", NOTE_VERSION, "causes", causes);
    if (json_object_size(causes))
        notes_write(patches, FOLDER, FILE_NAME, note, NOTE_UNTIL_REBOOT);
    else
        notes_remove(patches, FOLDER, FILE_NAME);
    json_decref(note);
}

json_t *overdue_read(const store *patches) {
    json_t *note = notes_read(patches, FOLDER, FILE_NAME);
    json_t *causes = call_number(note, "version") == NOTE_VERSION
                         ? json_incref(json_object_get(note, "causes"))
                         : NULL;
    json_decref(note);
    return causes;
}

const char *overdue_cause(const json_t *causes, const char *hash, pid_t pid) {
    HP_SCRATCH(scratch);
    return call_string(causes, key_for(&scratch, hash, pid));
}
