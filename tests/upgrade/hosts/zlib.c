/* Streams that are half compressed. Not linted: its header is in another folder. */
#define _GNU_SOURCE
#include "host.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

enum {
    SIZE = 8192
};

typedef struct {
    z_stream stream;
    uint8_t plain[SIZE], packed[2 * SIZE], unpacked[SIZE];
} packing;

void *work_begin(int variant) {
    packing *self = calloc(1, sizeof *self);
    for (size_t i = 0; i < SIZE; i++)
        self->plain[i] = (uint8_t)(i * i % 251);
    self->stream = (z_stream){self->plain, SIZE / 2, 0, self->packed, sizeof self->packed};
    require(deflateInit(&self->stream, variant) == Z_OK, "a stream");
    require(deflate(&self->stream, Z_NO_FLUSH) == Z_OK, "the first half");
    return self;
}

static void write_and_read_file(packing *self) {
    int fd = memfd_create("packed", 0);
    gzFile file = gzdopen(dup(fd), "w");
    require(gzwrite(file, self->plain, SIZE) == SIZE && gzclose(file) == Z_OK, "writing a file");
    lseek(fd, 0, SEEK_SET);
    file = gzdopen(fd, "r");
    require(gzread(file, self->unpacked, SIZE) == SIZE && gzclose(file) == Z_OK &&
                memcmp(self->plain, self->unpacked, SIZE) == 0,
            "reading it");
}

uint32_t work_finish(void *work) {
    packing *self = work;
    uLongf size = SIZE;
    self->stream.avail_in += SIZE / 2;
    require(deflate(&self->stream, Z_FINISH) == Z_STREAM_END, "the second half");
    require(uncompress(self->unpacked, &size, self->packed, self->stream.total_out) == Z_OK &&
                memcmp(self->plain, self->unpacked, SIZE) == 0,
            "the round trip");
    uint32_t sum = (uint32_t)crc32_combine(crc32(0, self->packed, (uInt)self->stream.total_out),
                                           crc32(0, self->plain, SIZE), SIZE);
    sum += (uint32_t)crc32_combine_gen(SIZE);
    write_and_read_file(self);
    deflateEnd(&self->stream);
    free(self);
    return sum;
}
