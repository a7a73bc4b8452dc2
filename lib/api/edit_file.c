#include "api/edit_file.h"

#include "base/buffer.h"

#include <string.h>

#define EDIT_FILE_VERSION 1U

static const char magic[8] = "HPEDIT\r\n";

/* The fields, in order. Each edit adds its site, its value and what it expects. */
enum {
    VERB,
    NAME,
    MODULE,
    BUILD_ID,
    CLASSES,
    FIRST_EDIT,
    FIELDS_PER_EDIT = 3
};

typedef struct {
    const char *bytes; /* NULL if it is empty */
    size_t size;
} field;

static void put_field(hp_buffer *file, const void *bytes, size_t size) {
    hp_put_integer(file, size, 4);
    hp_put(file, bytes, size);
    hp_put(file, NULL, 1);
}

static void put_text(hp_buffer *file, const char *text) {
    put_field(file, text, text ? strlen(text) : 0);
}

hp_error *hp_edit_file_write(hp_arena *arena, const hp_patch_input *input, hp_buffer *file) {
    *file = (hp_buffer){.arena = arena};
    hp_put(file, magic, sizeof magic);
    hp_put_integer(file, EDIT_FILE_VERSION, 4);
    hp_put_integer(file, input->edit_count, 4);
    put_text(file, input->origin == HP_FROM_SET ? "set" : "redirect");
    put_text(file, input->name);
    put_text(file, input->module);
    put_text(file, input->build_id);
    put_field(file, input->classes, input->classes_size);
    for (size_t i = 0; i < input->edit_count; i++) {
        put_text(file, input->edits[i].site);
        put_text(file, input->edits[i].value);
        put_text(file, input->edits[i].expect);
    }
    return file->size > HOTPATCH_MAX_PATCH_SIZE
               ? hp_refuse("a patch may have %u MiB at most", HOTPATCH_MAX_PATCH_SIZE >> 20)
               : hp_arena_check(arena);
}

static bool read_fields(const char *at, const char *end, field *fields, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t size = end - at > 4 ? hp_load(at, 4) : SIZE_MAX;
        if (size == SIZE_MAX || size >= (size_t)(end - at - 4) || at[4 + size])
            return false;
        fields[i] = (field){size ? at + 4 : NULL, size};
        at += 4 + size + 1;
    }
    return at == end;
}

hp_error *hp_edit_file_open(hp_arena *arena, hp_patch_input *input) {
    const size_t header_size = sizeof magic + 8;
    const char *file = input->file;
    field *fields = NULL;
    hotpatch_edit *edits = NULL;
    if (input->origin != HP_FROM_FILE || input->file_size < header_size ||
        memcmp(file, magic, sizeof magic) != 0)
        return NULL;
    if (hp_load(file + sizeof magic, 4) > EDIT_FILE_VERSION)
        return hp_refuse("the patch was made by a newer release; use a newer hotpatch");
    size_t count = hp_min(hp_load(file + sizeof magic + 4, 4), HOTPATCH_MAX_SITES);
    size_t field_count = FIRST_EDIT + FIELDS_PER_EDIT * count;
    HP_NEW(arena, fields, field_count);
    HP_NEW(arena, edits, count + 1);
    if (!read_fields(file + header_size, file + input->file_size, fields, field_count) || !count ||
        !fields[VERB].bytes || !fields[MODULE].bytes || !fields[BUILD_ID].bytes)
        return hp_refuse("the patch is cut short, or damaged");
    for (size_t i = 0; i < count; i++) {
        const field *own = &fields[FIRST_EDIT + FIELDS_PER_EDIT * i];
        edits[i] = (hotpatch_edit){own[0].bytes ? own[0].bytes : "",
                                   own[1].bytes ? own[1].bytes : "", own[2].bytes};
    }
    input->origin = strcmp(fields[VERB].bytes, "set") == 0 ? HP_FROM_SET : HP_FROM_REDIRECT;
    input->name = fields[NAME].bytes;
    input->edits = edits;
    input->edit_count = count;
    input->classes = fields[CLASSES].bytes;
    input->classes_size = fields[CLASSES].size;
    input->module = fields[MODULE].bytes;
    input->build_id = fields[BUILD_ID].bytes;
    return NULL;
}
