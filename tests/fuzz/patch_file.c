/* A patch file or a bundle: read, laid out and relocated. */
#include "api/provenance.h"
#include "patch/link/link.h"
#include "patch/request/bundle.h"
#include "tests/fuzz/fuzz.h"

static hp_error *load(hp_arena *arena, const uint8_t *bytes, size_t size) {
    hp_bundle bundle;
    hp_link link;
    uint8_t *code = NULL;
    uint8_t *data = NULL;
    uint8_t *frames = NULL;
    HP_TRY(hp_bundle_read(arena, "fuzz", bytes, size, &bundle));
    const hp_request request = bundle.items[bundle.count - 1];
    HP_TRY(hp_link_new(arena, request.object, &link));
    for (size_t i = 0; i < request.object->symbols.count; i++)
        if (request.object->symbols.items[i].is_undefined)
            link.symbols[i].binding = (hp_binding){.is_bound = true,
                                                   .is_resolver = i % 5 == 0,
                                                   .address = i % 2 ? 0x7f0000000000 : 0x500000};
    HP_TRY(hp_link_lay_out(&link));
    if (link.data_size > 1U << 20)
        return NULL;
    HP_NEW(arena, code, link.code_size);
    HP_NEW(arena, data, link.data_size);
    HP_NEW(arena, frames, link.frames_size);
    link.data = 0x200000;
    link.code = 0x300000;
    link.frames = 0x400000;
    HP_TRY(hp_link_emit(&link, code, data, frames));
    hp_frames index;
    return hp_frames_of_bytes(arena, frames, hp_span(link.frames, link.frames_size), &index);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    HP_SCRATCH(arena);
    hp_ignore(hp_provenance_of(&arena, bytes, size, &(hp_provenance){0}));
    hp_ignore(load(&arena, bytes, size));
    return 0;
}
