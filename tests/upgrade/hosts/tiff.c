/* Images that are half written, with each kind of compression. Not linted: it needs libtiff's
 * headers. */
#define _GNU_SOURCE
#include "host.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <tiffio.h>
#include <unistd.h>

enum {
    SIDE = 16
};

static void write_rows(TIFF *image, uint32_t first, uint32_t end) {
    uint8_t row[3 * SIDE];
    for (uint32_t y = first; y < end; y++) {
        for (size_t x = 0; x < sizeof row; x++)
            row[x] = (uint8_t)(x * y);
        require(TIFFWriteScanline(image, row, y, 0) == 1, "writing a row");
    }
}

static TIFF *new_image(const char *mode, int colours, int across, int down) {
    TIFF *image = TIFFFdOpen(memfd_create("image", 0), "image", mode);
    require(image != NULL, "an image");
    TIFFSetField(image, TIFFTAG_IMAGEWIDTH, SIDE);
    TIFFSetField(image, TIFFTAG_IMAGELENGTH, SIDE);
    TIFFSetField(image, TIFFTAG_BITSPERSAMPLE, 8);
    TIFFSetField(image, TIFFTAG_SAMPLESPERPIXEL, 3);
    TIFFSetField(image, TIFFTAG_PHOTOMETRIC, colours);
    TIFFSetField(image, TIFFTAG_YCBCRSUBSAMPLING, across, down);
    TIFFSetField(image, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    return image;
}

void *work_begin(int variant) {
    static const int kinds[] = {COMPRESSION_NONE, COMPRESSION_LZW, COMPRESSION_PACKBITS};
    TIFF *image = new_image(variant % 2 ? "w8" : "w",
                            variant < 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_YCBCR, 1, 1);
    TIFFSetField(image, TIFFTAG_COMPRESSION, kinds[variant % 3]);
    write_rows(image, 0, SIDE / 2);
    return image;
}

static void close_and_read(TIFF *written, uint32_t *sum) {
    uint32_t pixels[SIDE * SIDE];
    int fd = dup(TIFFFileno(written));
    TIFFClose(written);
    lseek(fd, 0, SEEK_SET);
    TIFF *image = TIFFFdOpen(fd, "image", "r");
    require(image && TIFFReadRGBAImage(image, SIDE, SIDE, pixels, 1), "reading");
    checksum_add(sum, pixels, sizeof pixels);
    TIFFClose(image);
}

uint32_t work_finish(void *work) {
    static const int samplings[][2] = {{4, 4}, {4, 2}, {2, 2}, {1, 2}};
    uint8_t strip[3 * SIDE * SIDE];
    uint32_t sum = 0;
    write_rows(work, SIDE / 2, SIDE);
    close_and_read(work, &sum);
    for (size_t i = 0; i < sizeof strip; i++)
        strip[i] = (uint8_t)(i * 7);
    for (size_t i = 0; i < sizeof samplings / sizeof *samplings; i++) {
        TIFF *image = new_image("w", PHOTOMETRIC_YCBCR, samplings[i][0], samplings[i][1]);
        require(TIFFWriteEncodedStrip(image, 0, strip, TIFFStripSize(image)) > 0, "a strip");
        close_and_read(image, &sum);
    }
    return sum;
}
