#include "daemon/store/suspensions.h"

#include "daemon/store/notes.h"
#include "process/host.h"
#include "proto/text.h"

#include <sha2.h>
#include <string.h>
#include <time.h>

#define FOLDER "suspended"

enum {
    NOTE_VERSION = 1,
    MAX_GENERATIONS = 64
};

bool suspensions_scope_of(pid_t pid, suspension_scope *scope) {
    char other[PATH_MAX];
    if (!hp_program_path(pid, scope->program))
        return false;
    pid_t eldest = pid;
    for (int i = 0; i < MAX_GENERATIONS; i++) {
        pid_t parent = hp_origin_of(eldest).parent;
        if (!parent || !hp_program_path(parent, other) || strcmp(other, scope->program) != 0)
            break;
        eldest = parent;
    }
    scope->is_fork = eldest != pid;
    scope->user = hp_user_of(eldest);
    return scope->user != (uid_t)-1;
}

static const char *name_of(suspension_key key, char name[static NAME_MAX + 1]) {
    char digest[SHA256_DIGEST_STRING_LENGTH];
    SHA256Data((const uint8_t *)key.program, strlen(key.program), digest);
    snprintf(name, NAME_MAX + 1, "%.64s.%u.%s", key.hash, key.user, digest);
    return name;
}

bool suspensions_have(const store *patches, suspension_key key) {
    char name[NAME_MAX + 1];
    return notes_have(patches, FOLDER, name_of(key, name));
}

/* The main process must not wait for the disk. A note that a power cut loses is earned again. */
bool suspensions_write(const store *patches, suspension_key key, int deaths, int signal) {
    char name[NAME_MAX + 1];
    json_t *note =
        json_pack("{s:i,s:o,s:I,s:i,s:s+,s:I}", "version", NOTE_VERSION, "program",
                  proto_string(key.program), "user", (json_int_t)key.user, "deaths", deaths,
                  "signal", "SIG", sigabbrev_np(signal), "suspendedAt", (json_int_t)time(NULL));
    bool is_written = notes_write(patches, FOLDER, name_of(key, name), note, NOTE_UNTIL_REBOOT);
    json_decref(note);
    return is_written;
}

/* A damaged note suspends the patch all the same, since its name says what it is for. */
static json_t *describe(const store *patches, const char *name) {
    json_t *note = notes_read(patches, FOLDER, name);
    const char *program = call_string(note, "program");
    const char *signal = call_string(note, "signal");
    json_t *described = json_pack(
        "{s:s,s:I,s:I,s:s,s:I}", "program", program ? program : "an unknown program", "user",
        call_number(note, "user"), "deaths", call_number(note, "deaths"), "signal",
        signal ? signal : "an unknown signal", "suspendedAt", call_number(note, "suspendedAt"));
    json_decref(note);
    return described;
}

static json_t *names_for(const store *patches, const json_t *entry) {
    char pattern[NAME_MAX + 1];
    if (!call_string(entry, "hash"))
        return json_array();
    snprintf(pattern, sizeof pattern, "%.64s.*", call_string(entry, "hash"));
    return notes_list(patches, FOLDER, pattern);
}

json_t *suspensions_find(const store *patches, const json_t *entry, pid_t pid) {
    char name[NAME_MAX + 1];
    suspension_scope scope;
    json_t *names = names_for(patches, entry);
    bool has_any = json_array_size(names);
    json_decref(names);
    if (!has_any || !suspensions_scope_of(pid, &scope))
        return NULL;
    name_of((suspension_key){call_string(entry, "hash"), scope.program, scope.user}, name);
    return notes_have(patches, FOLDER, name) ? describe(patches, name) : NULL;
}

bool suspensions_cover(const store *patches, const json_t *entry, pid_t pid) {
    json_t *found = suspensions_find(patches, entry, pid);
    bool is_found = found;
    json_decref(found);
    return is_found;
}

json_t *suspensions_list(const store *patches, const json_t *entry) {
    json_t *names = names_for(patches, entry);
    json_t *all = json_array();
    for (size_t i = 0; i < json_array_size(names); i++)
        json_array_append_new(all, describe(patches, json_string_value(json_array_get(names, i))));
    json_decref(names);
    return all;
}

json_t *suspensions_lift(const store *patches, const json_t *entry) {
    json_t *names = names_for(patches, entry);
    json_t *failure = NULL;
    for (size_t i = 0; !failure && i < json_array_size(names); i++)
        if (!notes_remove(patches, FOLDER, json_string_value(json_array_get(names, i))))
            failure = store_error(patches, "write to");
    json_decref(names);
    return failure;
}
