/* Streams that are half compressed, at several levels, and then read back. Not linted: it needs the
 * headers of zstd. */
#include "host.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

enum {
    SIZE = 20000
};

typedef struct {
    ZSTD_CCtx *context;
    ZSTD_outBuffer out;
    char text[SIZE], packed[2 * SIZE], unpacked[SIZE];
} stream;

void *work_begin(int variant) {
    stream *self = malloc(sizeof *self);
    for (unsigned i = 0; i < SIZE; i++)
        self->text[i] = (char)('a' + i * i / 97 % 23);
    self->context = ZSTD_createCCtx();
    self->out = (ZSTD_outBuffer){self->packed, sizeof self->packed, 0};
    ZSTD_CCtx_setParameter(self->context, ZSTD_c_compressionLevel, 1 + 3 * variant);
    ZSTD_CCtx_setParameter(self->context, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setPledgedSrcSize(self->context, SIZE);
    require(ZSTD_compressStream2(self->context, &self->out,
                                 &(ZSTD_inBuffer){self->text, SIZE / 2, 0}, ZSTD_e_flush) == 0,
            "the first half");
    return self;
}

uint32_t work_finish(void *work) {
    stream *self = work;
    uint32_t sum = 0;
    require(ZSTD_compressStream2(self->context, &self->out,
                                 &(ZSTD_inBuffer){self->text, SIZE, SIZE / 2}, ZSTD_e_end) == 0,
            "the second half");
    require(ZSTD_decompress(self->unpacked, SIZE, self->packed, self->out.pos) == SIZE &&
                memcmp(self->text, self->unpacked, SIZE) == 0,
            "reading");
    checksum_add(&sum, self->packed, self->out.pos);
    ZSTD_freeCCtx(self->context);
    free(self);
    return sum;
}
