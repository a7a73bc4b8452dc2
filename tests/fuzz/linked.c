/* A linked file with its debug information: recovered, compared with another build, and made into a
 * patch. The input is the new build's size in four bytes, the new build, and then the old. */
#include "client/builder/from_binaries/update.h"
#include "client/builder/output/emit.h"
#include "tests/fuzz/fuzz.h"

static hp_error *open_binary(hp_arena *arena, const uint8_t *bytes, size_t size,
                             hp_binary *binary) {
    uint8_t *copy = NULL;
    hp_image *image = NULL;
    HP_NEW(arena, copy, size);
    HP_NEW(arena, binary->file, 1);
    HP_TRY(hp_image_from_memory(arena, memcpy(copy, bytes, size), size, &image));
    HP_TRY(hp_rebuild_read(image, binary->file));
    hp_rebuild_is_target(binary->file);
    binary->path = "fuzz";
    binary->debug = image;
    return NULL;
}

static hp_error *make_patch(hp_arena *arena, const uint8_t *bytes, size_t first, size_t size) {
    hp_binary old;
    hp_binary new;
    hp_summary summary = {0};
    hp_update update = {arena, .diff.summary = &summary};
    hp_patch_metadata metadata = {.module = "fuzz"};
    hp_buffer patch;
    HP_TRY(open_binary(arena, bytes, first, &new));
    HP_TRY(open_binary(arena, bytes + first, size - first, &old));
    HP_TRY(hp_compare_binaries(&update, old, new));
    HP_TRY(hp_choose_safe_groups(&update));
    HP_TRY(hp_mark_update(&update, &metadata.marks));
    return hp_emit_patch(&update.diff, &metadata, &patch);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    HP_SCRATCH(arena);
    const size_t header = sizeof(uint32_t);
    if (size > header && hp_load(bytes, header) < size - header)
        hp_ignore(make_patch(&arena, bytes + header, hp_load(bytes, header), size - header));
    return 0;
}
