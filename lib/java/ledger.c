#include "java/ledger.h"

#include <string.h>

static void put_bytes(hp_buffer *out, const void *bytes, size_t size) {
    hp_put_integer(out, size, 4);
    hp_put(out, bytes, size);
    hp_put(out, NULL, 1);
}

static void put_member(hp_buffer *out, const hp_java_member *member) {
    const char *const texts[] = {member->class_name, member->name, member->descriptor};
    for (size_t i = 0; i < HP_COUNT(texts); i++)
        put_bytes(out, texts[i], texts[i] ? strlen(texts[i]) : 0);
}

void hp_ledger_put_edits(hp_buffer *out, const hp_java_patch *patch) {
    hp_put_integer(out, patch->edits.count, 4);
    HP_EACH (edit, &patch->edits) {
        put_member(out, &edit->from);
        put_member(out, &edit->forwarding.to);
        hp_put_integer(out, edit->forwarding.use, 1);
        hp_put_integer(out, edit->forwarding.is_interface, 1);
        hp_put_integer(out, edit->forwarding.drops_receiver, 1);
        put_bytes(out, edit->class_file.bytes, edit->class_file.size);
    }
}

hp_error *hp_ledger_encode(hp_arena *arena, const hp_ledger *ledger, hp_bytes *bytes) {
    hp_buffer out = {.arena = arena};
    hp_put_integer(&out, HP_LEDGER_VERSION, 4);
    HP_EACH (patch, ledger) {
        if (!patch->is_wanted)
            continue;
        put_bytes(&out, patch->name, strlen(patch->name));
        hp_put(&out, patch->hash, sizeof patch->hash);
        hp_put_integer(&out, (uint64_t)patch->applied_at, 8);
        hp_ledger_put_edits(&out, patch);
    }
    *bytes = (hp_bytes){out.bytes, out.size};
    return hp_arena_check(arena);
}

typedef struct {
    hp_bytes rest;
    bool is_valid;
} ledger_reader;

/* Past the end it returns zeros and marks the reader invalid, so callers check only once. */
static const uint8_t *take(ledger_reader *from, size_t size) {
    static const uint8_t zeros[32];
    from->is_valid = from->is_valid && size <= from->rest.size;
    if (!from->is_valid)
        return zeros;
    from->rest = (hp_bytes){from->rest.bytes + size, from->rest.size - size};
    return from->rest.bytes - size;
}

static hp_bytes take_bytes(ledger_reader *from) {
    size_t size = hp_load(take(from, 4), 4);
    const uint8_t *bytes = take(from, size);
    from->is_valid = *take(from, 1) == 0 && from->is_valid;
    return from->is_valid ? (hp_bytes){bytes, size} : (hp_bytes){take(from, 0), 0};
}

static void take_member(ledger_reader *from, hp_java_member *member) {
    member->class_name = (const char *)take_bytes(from).bytes;
    member->name = (const char *)take_bytes(from).bytes;
    member->descriptor = (const char *)take_bytes(from).bytes;
}

hp_error *hp_ledger_decode(hp_arena *arena, hp_bytes bytes, hp_ledger *ledger) {
    ledger_reader from = {bytes, true};
    if (hp_load(take(&from, 4), 4) > HP_LEDGER_VERSION)
        return hp_refuse("its Java patches were made by a newer release; use a newer hotpatch");
    while (from.is_valid && from.rest.size) {
        hp_java_patch patch = {(const char *)take_bytes(&from).bytes, .is_on = true,
                               .is_wanted = true};
        memcpy(patch.hash, take(&from, sizeof patch.hash), sizeof patch.hash);
        patch.applied_at = hp_load_signed(take(&from, 8), 8);
        for (size_t count = hp_load(take(&from, 4), 4); from.is_valid && count > 0; count--) {
            hp_java_edit edit;
            take_member(&from, &edit.from);
            take_member(&from, &edit.forwarding.to);
            edit.forwarding.use = *take(&from, 1);
            edit.forwarding.is_interface = *take(&from, 1);
            edit.forwarding.drops_receiver = *take(&from, 1);
            edit.class_file = take_bytes(&from);
            HP_PUSH(arena, &patch.edits, edit);
        }
        HP_PUSH(arena, ledger, patch);
    }
    return from.is_valid ? NULL
                         : hp_fail(HOTPATCH_DRIFT, "the record of its Java patches is damaged");
}
