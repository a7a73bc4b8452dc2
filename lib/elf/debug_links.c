#include "elf/debug_links.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>

const char *hp_image_debuglink(const hp_image *image, uint32_t *checksum) {
    return dwelf_elf_gnu_debuglink(image->elf, checksum);
}

uint32_t hp_image_checksum(const hp_image *image) {
    return (uint32_t)crc32_z(0, image->bytes, image->size);
}

bool hp_image_alternate_link(const hp_image *image, hp_alternate_link *link) {
    size_t size = 0;
    const uint8_t *bytes = hp_image_section_bytes(image, ".gnu_debugaltlink", &size);
    *link = (hp_alternate_link){"", ""};
    /* libdw follows the references of DWARF 5's form, which `dwz -5` writes, into the wrong file.
     */
    if (!bytes)
        return hp_image_section_bytes(image, ".debug_sup", &size) != NULL;
    /* A path, a zero, and the build ID. */
    size_t id = strnlen((const char *)bytes, size) + 1;
    if (id < size)
        *link = (hp_alternate_link){(const char *)bytes,
                                    hp_hex(image->arena, bytes + id, size - id, "")};
    return true;
}

bool hp_is_alternate_file(const hp_image *image) {
    hp_alternate_link link;
    return *image->build_id && !image->segments.count && !hp_image_alternate_link(image, &link);
}

static hp_error *unpack(hp_arena *arena, lzma_stream *stream, uint8_t **bytes) {
    const size_t step = 64 << 10;
    size_t capacity = 0;
    lzma_ret status = lzma_stream_decoder(stream, HP_MAX_MINI_DEBUG_INFO, 0);
    while (status == LZMA_OK && stream->total_out < HP_MAX_MINI_DEBUG_INFO) {
        size_t wanted = hp_min(stream->total_out + step, HP_MAX_MINI_DEBUG_INFO);
        *bytes = hp_grow(arena, *bytes, &capacity, wanted, 1);
        if (!*bytes)
            return hp_out_of_memory();
        stream->next_out = *bytes + stream->total_out;
        stream->avail_out = wanted - stream->total_out;
        status = lzma_code(stream, LZMA_FINISH);
    }
    if (status == LZMA_OK || status == LZMA_MEMLIMIT_ERROR)
        return hp_refuse("it needs more than %u MiB to unpack",
                         (unsigned)(HP_MAX_MINI_DEBUG_INFO >> 20));
    return status == LZMA_STREAM_END ? NULL : hp_refuse("it is not whole xz data");
}

hp_error *hp_image_mini_debug_info(const hp_image *image, hp_image **mini) {
    HP_SCRATCH(scratch);
    lzma_stream stream = LZMA_STREAM_INIT;
    uint8_t *unpacked = NULL;
    uint8_t *kept = NULL;
    stream.next_in = hp_image_section_bytes(image, ".gnu_debugdata", &stream.avail_in);
    if (!stream.next_in)
        return NULL;
    hp_error *error = unpack(&scratch, &stream, &unpacked);
    size_t size = stream.total_out;
    lzma_end(&stream);
    HP_TRY(error);
    HP_NEW(image->arena, kept, size);
    if (unpacked)
        memcpy(kept, unpacked, size);
    return hp_image_from_memory(image->arena, kept, size, mini);
}
