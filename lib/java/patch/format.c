#include "java/patch/format.h"

#include <string.h>

static const char file_magic[8] = "HPJAVA\r\n";

static void put_bytes(hp_buffer *out, hp_bytes bytes) {
    hp_put_integer(out, bytes.size, 4);
    hp_put(out, bytes.bytes, bytes.size);
    hp_put(out, NULL, 1);
}

static void put_text(hp_buffer *out, const char *text) {
    put_bytes(out, (hp_bytes){(const uint8_t *)text, text ? strlen(text) : 0});
}

static void put_member(hp_buffer *out, const hp_java_member *member) {
    put_text(out, member->class_name);
    put_text(out, member->name);
    put_text(out, member->descriptor);
}

static void put_edits(hp_buffer *out, const hp_java_patch *patch, uint32_t version) {
    hp_put_integer(out, patch->edits.count, 4);
    HP_EACH (edit, &patch->edits) {
        put_member(out, &edit->from);
        put_member(out, &edit->to.member);
        hp_put_integer(out, edit->to.use, 1);
        hp_put_integer(out, edit->to.is_interface, 1);
        hp_put_integer(out, edit->drops_receiver, 1);
        put_bytes(out, edit->class_file);
        if (version == 1)
            continue;
        hp_put_integer(out, edit->kind, 1);
        hp_put_integer(out, edit->release, 4);
        put_text(out, edit->value);
        put_bytes(out, edit->pin);
    }
}

static void put_contents(hp_buffer *out, const hp_java_patch *patch) {
    put_text(out, patch->description);
    hp_put_integer(out, patch->cves.count, 4);
    HP_EACH (cve, &patch->cves)
        put_text(out, *cve);
    put_text(out, patch->loader);
    hp_put_integer(out, patch->drops_instrumentation, 1);
    put_edits(out, patch, HP_LEDGER_VERSION);
}

bool hp_same_java_edits(const hp_java_patch *one, const hp_java_patch *other) {
    HP_SCRATCH(scratch);
    hp_buffer out[2] = {{.arena = &scratch}, {.arena = &scratch}};
    put_edits(&out[0], one, HP_LEDGER_VERSION);
    put_edits(&out[1], other, HP_LEDGER_VERSION);
    return !scratch.exhausted && hp_bytes_equal(hp_bytes_of(&out[0]), hp_bytes_of(&out[1]));
}

hp_error *hp_java_file_encode(hp_arena *arena, const hp_java_patch *patch, hp_bytes *file) {
    hp_buffer out = {.arena = arena};
    hp_put(&out, file_magic, sizeof file_magic);
    /* The hash of edits is that of their file, so without provenance it stays as in version 1. */
    hp_put_integer(&out, patch->provenance.size ? HP_JAVA_FILE_VERSION : 1, 4);
    put_text(&out, patch->name);
    put_contents(&out, patch);
    if (patch->provenance.size)
        put_bytes(&out, patch->provenance);
    *file = hp_bytes_of(&out);
    return hp_arena_check(arena);
}

hp_error *hp_ledger_encode(hp_arena *arena, const hp_ledger *ledger, uint32_t version,
                           hp_bytes *bytes) {
    hp_buffer out = {.arena = arena};
    hp_put_integer(&out, version, 4);
    if (version > 1) {
        hp_put_integer(&out, ledger->last_serial, 4);
        hp_put_integer(&out, ledger->reverted.count, 4);
        HP_EACH (hash, &ledger->reverted)
            hp_put(&out, hash->bytes, hash->size);
    }
    HP_EACH (patch, &ledger->patches) {
        if (!patch->is_wanted)
            continue;
        put_text(&out, patch->name);
        hp_put(&out, patch->hash, sizeof patch->hash);
        hp_put_integer(&out, (uint64_t)patch->applied_at, 8);
        if (version == 1) {
            put_edits(&out, patch, version);
            continue;
        }
        hp_put_integer(&out, patch->serial, 4);
        hp_put_integer(&out, patch->minds_agents, 1);
        hp_put_integer(&out, patch->spared.count, 4);
        HP_EACH (loader, &patch->spared)
            put_text(&out, *loader);
        hp_put(&out, NULL, sizeof patch->copies);
        put_contents(&out, patch);
    }
    *bytes = hp_bytes_of(&out);
    return hp_arena_check(arena);
}

static uint64_t take_number(hp_java_reader *from, size_t size) {
    hp_bytes bytes = hp_java_take_bytes(from, size);
    return bytes.size ? hp_load(bytes.bytes, size) : 0;
}

static hp_bytes take_bytes(hp_java_reader *from) {
    hp_bytes bytes = hp_java_take_bytes(from, take_number(from, 4));
    from->is_valid = take_number(from, 1) == 0 && from->is_valid;
    return from->is_valid ? bytes : (hp_bytes){(const uint8_t *)"", 0};
}

static const char *take_text(hp_java_reader *from) {
    return (const char *)take_bytes(from).bytes;
}

static void take_member(hp_java_reader *from, hp_java_member *member) {
    member->class_name = take_text(from);
    member->name = take_text(from);
    member->descriptor = take_text(from);
}

static hp_error *take_edits(hp_arena *arena, hp_java_reader *from, uint64_t version,
                            hp_java_patch *patch) {
    for (size_t count = take_number(from, 4); from->is_valid && count > 0; count--) {
        hp_java_edit edit = {.value = ""};
        take_member(from, &edit.from);
        take_member(from, &edit.to.member);
        edit.to.use = (uint8_t)take_number(from, 1);
        edit.to.is_interface = take_number(from, 1);
        edit.drops_receiver = take_number(from, 1);
        edit.class_file = take_bytes(from);
        edit.kind = *edit.from.name ? HP_JAVA_REDIRECT : HP_JAVA_WHOLE_CLASS;
        if (version > 1) {
            edit.kind = (hp_java_edit_kind)take_number(from, 1);
            edit.release = (uint32_t)take_number(from, 4);
            edit.value = take_text(from);
            edit.pin = take_bytes(from);
            from->is_valid = from->is_valid && edit.kind < HP_JAVA_WHOLE_CLASS;
        }
        HP_PUSH(arena, &patch->edits, edit);
    }
    return NULL;
}

static hp_error *take_contents(hp_arena *arena, hp_java_reader *from, hp_java_patch *patch) {
    patch->description = take_text(from);
    for (size_t count = take_number(from, 4); from->is_valid && count > 0; count--)
        HP_PUSH(arena, &patch->cves, take_text(from));
    patch->loader = take_text(from);
    patch->drops_instrumentation = take_number(from, 1);
    return take_edits(arena, from, HP_LEDGER_VERSION, patch);
}

bool hp_is_java_patch_file(const void *bytes, size_t size) {
    return size >= sizeof file_magic && memcmp(bytes, file_magic, sizeof file_magic) == 0;
}

hp_error *hp_java_file_decode(hp_arena *arena, hp_bytes file, hp_java_patch *patch) {
    hp_java_reader from = {file, hp_is_java_patch_file(file.bytes, file.size)};
    hp_java_take_bytes(&from, sizeof file_magic);
    uint64_t version = take_number(&from, 4);
    if (version > HP_JAVA_FILE_VERSION)
        return hp_refuse("the Java patch was made by a newer release; use a newer hotpatch");
    *patch = (hp_java_patch){.name = take_text(&from)};
    HP_TRY(take_contents(arena, &from, patch));
    if (version > 1)
        patch->provenance = take_bytes(&from);
    return from.is_valid && !from.rest.size ? NULL
                                            : hp_refuse("the Java patch is cut short, or damaged");
}

static hp_error *take_held(hp_arena *arena, hp_java_reader *from, hp_bytes all, uint64_t version,
                           hp_java_patch *patch) {
    *patch = (hp_java_patch){take_text(from), "", .loader = "", .is_on = true, .is_wanted = true};
    hp_bytes hash = hp_java_take_bytes(from, sizeof patch->hash);
    memcpy(patch->hash, hash.bytes, hash.size);
    patch->applied_at = (int64_t)take_number(from, 8);
    if (version == 1)
        return take_edits(arena, from, version, patch);
    patch->serial = (uint32_t)take_number(from, 4);
    patch->minds_agents = take_number(from, 1);
    for (size_t count = take_number(from, 4); from->is_valid && count > 0; count--)
        HP_PUSH(arena, &patch->spared, take_text(from));
    patch->copies_at = all.size - from->rest.size;
    for (size_t i = 0; i < HP_COUNT(patch->copies); i++)
        patch->copies[i] = (uint32_t)take_number(from, 4);
    return take_contents(arena, from, patch);
}

hp_error *hp_ledger_decode(hp_arena *arena, hp_bytes bytes, hp_ledger *ledger) {
    hp_java_reader from = {bytes, true};
    hp_java_patch patch;
    uint64_t version = take_number(&from, 4);
    if (version > HP_LEDGER_VERSION)
        return hp_refuse("its Java patches were made by a newer release; use a newer hotpatch");
    if (version > 1) {
        ledger->last_serial = (uint32_t)take_number(&from, 4);
        for (size_t count = take_number(&from, 4); from.is_valid && count > 0; count--)
            HP_PUSH(arena, &ledger->reverted, hp_java_take_bytes(&from, sizeof patch.hash));
    }
    while (from.is_valid && from.rest.size) {
        HP_TRY(take_held(arena, &from, bytes, version, &patch));
        HP_PUSH(arena, &ledger->patches, patch);
    }
    return from.is_valid ? NULL
                         : hp_fail(HOTPATCH_DRIFT, "the record of its Java patches is damaged");
}
