/* Writers, readers and simplified images, each between its header and its rows. Not linted: it
 * needs libpng's headers. */
#include "host.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIDE = 16,
    COLOURS = 16,
    MAX_ROW = SIDE * 8
};

typedef struct {
    uint8_t bytes[8192];
    size_t size, read;
} file;

typedef struct {
    int variant;
    file whole, half;
    png_structp writer, reader;
    png_infop written, info;
    png_image image;
} pictures;

static void put_bytes(png_structp png, png_bytep bytes, size_t size) {
    file *to = png_get_io_ptr(png);
    require(to->size + size <= sizeof to->bytes, "room for the file");
    memcpy(to->bytes + to->size, bytes, size);
    to->size += size;
}

static void get_bytes(png_structp png, png_bytep bytes, size_t size) {
    file *from = png_get_io_ptr(png);
    require(from->read + size <= from->size, "more of the file");
    memcpy(bytes, from->bytes + from->read, size);
    from->read += size;
}

static void do_nothing(png_structp png) {
    (void)png;
}

static void begin_writing(pictures *self, file *to) {
    const int has_palette = self->variant < 4;
    png_color palette[COLOURS];
    png_byte alpha[COLOURS];
    png_uint_16 counts[COLOURS];
    png_text text = {PNG_TEXT_COMPRESSION_NONE, (char[]){"Title"}, (char[]){"A picture"}};
    for (int i = 0; i < COLOURS; i++) {
        palette[i] = (png_color){(png_byte)(i * 16), (png_byte)(i * 7), (png_byte)(255 - i)};
        counts[i] = alpha[i] = (png_byte)(i * 17);
    }
    self->writer = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    self->written = png_create_info_struct(self->writer);
    png_set_write_fn(self->writer, to, put_bytes, do_nothing);
    png_set_IHDR(self->writer, self->written, SIDE, SIDE, self->variant == 5 ? 16 : 8,
                 has_palette ? PNG_COLOR_TYPE_PALETTE : PNG_COLOR_TYPE_RGBA, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_set_gAMA_fixed(self->writer, self->written, 60000);
    png_set_text(self->writer, self->written, &text, 1);
    if (has_palette) {
        png_set_PLTE(self->writer, self->written, palette, COLOURS);
        png_set_tRNS(self->writer, self->written, alpha, COLOURS, NULL);
        png_set_hIST(self->writer, self->written, counts);
    }
    png_write_info(self->writer, self->written);
}

static void finish_writing(pictures *self) {
    uint8_t row[MAX_ROW];
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < MAX_ROW; x++)
            row[x] = (uint8_t)((x + y) % COLOURS);
        png_write_row(self->writer, row);
    }
    png_write_end(self->writer, self->written);
    png_destroy_write_struct(&self->writer, &self->written);
}

void *work_begin(int variant) {
    pictures *self = calloc(1, sizeof *self);
    self->variant = variant;
    begin_writing(self, &self->whole);
    finish_writing(self);
    begin_writing(self, &self->half);
    self->reader = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    self->info = png_create_info_struct(self->reader);
    png_set_read_fn(self->reader, &self->whole, get_bytes);
    png_read_info(self->reader, self->info);
    self->image.version = PNG_IMAGE_VERSION;
    require(png_image_begin_read_from_memory(&self->image, self->whole.bytes, self->whole.size),
            "the image's header");
    return self;
}

static void choose_transforms(pictures *self) {
    png_colorp palette = NULL;
    int count = 0;
    if (self->variant == 1)
        png_set_expand(self->reader);
    if (self->variant == 2 && png_get_PLTE(self->reader, self->info, &palette, &count))
        png_set_quantize(self->reader, palette, count, COLOURS / 2, NULL, 0);
    if (self->variant >= 3)
        png_set_gamma(self->reader, 2.2, 0.6);
}

uint32_t work_finish(void *work) {
    pictures *self = work;
    uint8_t pixels[SIDE * MAX_ROW] = {0};
    uint32_t sum = 0;
    finish_writing(self);
    checksum_add(&sum, self->half.bytes, self->half.size);
    choose_transforms(self);
    png_read_update_info(self->reader, self->info);
    for (int y = 0; y < SIDE; y++)
        png_read_row(self->reader, pixels + y * MAX_ROW, NULL);
    png_read_end(self->reader, self->info);
    png_destroy_read_struct(&self->reader, &self->info, NULL);
    checksum_add(&sum, pixels, sizeof pixels);
    self->image.format = self->variant % 2 ? PNG_FORMAT_RGBA : PNG_FORMAT_RGB;
    /* One of the fixes refuses a conversion that the next one allows again. */
    sum += (uint32_t)png_image_finish_read(&self->image, NULL, pixels, 0, NULL);
    png_image_free(&self->image);
    checksum_add(&sum, pixels, sizeof pixels);
    free(self);
    return sum;
}
