/* Decoders of each kind, fed half of their input. Not linted: it needs liblzma's headers. */
#include "host.h"

#include <lzma.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIZE = 4096
};

typedef struct {
    lzma_stream stream;
    uint8_t plain[SIZE], packed[2 * SIZE], unpacked[SIZE + 1];
    size_t packed_size;
} decoding;

static lzma_ret start_encoder(lzma_stream *stream, int variant) {
    lzma_options_lzma options;
    lzma_lzma_preset(&options, 0);
    options.dict_size = SIZE;
    lzma_filter filters[] = {{LZMA_FILTER_LZMA2, &options}, {LZMA_VLI_UNKNOWN, NULL}};
    return variant == 0   ? lzma_alone_encoder(stream, &options)
           : variant == 1 ? lzma_microlzma_encoder(stream, &options)
                          : lzma_stream_encoder(stream, filters, LZMA_CHECK_CRC64);
}

static lzma_ret start_decoder(decoding *self, int variant) {
    lzma_mt threaded = {.threads = 1, .memlimit_stop = UINT64_MAX};
    return variant == 0   ? lzma_alone_decoder(&self->stream, UINT64_MAX)
           : variant == 1 ? lzma_microlzma_decoder(&self->stream, self->packed_size, SIZE, 1, SIZE)
           : variant == 2 ? lzma_stream_decoder_mt(&self->stream, &threaded)
                          : lzma_auto_decoder(&self->stream, UINT64_MAX, 0);
}

void *work_begin(int variant) {
    decoding *self = calloc(1, sizeof *self);
    lzma_stream packer = {self->plain, SIZE, 0, self->packed, sizeof self->packed};
    for (size_t i = 0; i < SIZE; i++)
        self->plain[i] = (uint8_t)(i * i % 251 / (size_t)(variant + 1));
    require(start_encoder(&packer, variant) == LZMA_OK, "an encoder");
    require(lzma_code(&packer, LZMA_FINISH) == LZMA_STREAM_END, "packing");
    self->packed_size = packer.total_out;
    lzma_end(&packer);
    self->stream = (lzma_stream){self->packed, self->packed_size / 2, 0, self->unpacked, SIZE + 1};
    require(start_decoder(self, variant) == LZMA_OK, "a decoder");
    require(lzma_code(&self->stream, LZMA_RUN) == LZMA_OK, "the first half");
    return self;
}

uint32_t work_finish(void *work) {
    decoding *self = work;
    uint32_t sum = 0;
    self->stream.avail_in += self->packed_size - self->packed_size / 2;
    require(lzma_code(&self->stream, LZMA_FINISH) == LZMA_STREAM_END, "the second half");
    require(memcmp(self->plain, self->unpacked, SIZE) == 0, "the round trip");
    checksum_add(&sum, self->packed, self->packed_size);
    lzma_end(&self->stream);
    free(self);
    return sum;
}
