/* A record as a target may forge it: the header, then the body. One that is accepted survives being
 * stored again. */
#include "patch/record/record.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    HP_SCRATCH(arena);
    hp_header header;
    hp_record record;
    hp_record again;
    hp_buffer body;
    hp_frames frames;
    if (size < sizeof header)
        return 0;
    memcpy(&header, bytes, sizeof header);
    header.body = hp_span(0, size - sizeof header);
    if (!hp_succeeded(hp_record_decode(&arena, &header, bytes + sizeof header, &record)))
        return 0;
    const hp_sealed *code = &record.sealed.items[0];
    REQUIRE(!hp_frames_of_bytes(&arena,
                                code->copy.bytes + (header.frames.start - code->range.start),
                                header.frames, &frames));
    REQUIRE(!hp_record_encode(&arena, &record, &header, &body) &&
            !hp_record_decode(&arena, &header, body.bytes, &again));
    REQUIRE(again.sites.count == record.sites.count &&
            strcmp(again.header.name.text, record.header.name.text) == 0);
    return 0;
}
