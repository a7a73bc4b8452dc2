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

void *work_begin(int variant) {
    static const int kinds[] = {COMPRESSION_NONE, COMPRESSION_LZW, COMPRESSION_PACKBITS};
    TIFF *image = TIFFFdOpen(memfd_create("image", 0), "image", variant % 2 ? "w8" : "w");
    require(image != NULL, "an image");
    TIFFSetField(image, TIFFTAG_IMAGEWIDTH, SIDE);
    TIFFSetField(image, TIFFTAG_IMAGELENGTH, SIDE);
    TIFFSetField(image, TIFFTAG_BITSPERSAMPLE, 8);
    TIFFSetField(image, TIFFTAG_SAMPLESPERPIXEL, 3);
    TIFFSetField(image, TIFFTAG_PHOTOMETRIC, variant < 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_YCBCR);
    TIFFSetField(image, TIFFTAG_YCBCRSUBSAMPLING, 1, 1);
    TIFFSetField(image, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(image, TIFFTAG_COMPRESSION, kinds[variant % 3]);
    write_rows(image, 0, SIDE / 2);
    return image;
}

uint32_t work_finish(void *work) {
    uint32_t pixels[SIDE * SIDE];
    uint32_t sum = 0;
    int fd = dup(TIFFFileno(work));
    write_rows(work, SIDE / 2, SIDE);
    TIFFClose(work);
    lseek(fd, 0, SEEK_SET);
    TIFF *image = TIFFFdOpen(fd, "image", "r");
    require(image && TIFFReadRGBAImage(image, SIDE, SIDE, pixels, 1), "reading");
    checksum_add(&sum, pixels, sizeof pixels);
    TIFFClose(image);
    return sum;
}
