/* Archives that are half written, in each format, and then read back. Not linted: it needs the
 * headers of libarchive. */
#include "host.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    struct archive *writer;
    size_t size;
    char bytes[1 << 20];
} packing;

static void add_file(packing *self, const char *name) {
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (int64_t)strlen(name));
    require(archive_write_header(self->writer, entry) == ARCHIVE_OK &&
                archive_write_data(self->writer, name, strlen(name)) > 0,
            "adding a file");
    archive_entry_free(entry);
}

void *work_begin(int variant) {
    static const char *const formats[VARIANTS] = {"pax", "zip", "newc", "7zip", "iso9660", "warc"};
    packing *self = malloc(sizeof *self);
    self->writer = archive_write_new();
    require(archive_write_set_format_by_name(self->writer, formats[variant]) == ARCHIVE_OK &&
                archive_write_open_memory(self->writer, self->bytes, sizeof self->bytes,
                                          &self->size) == ARCHIVE_OK,
            "an archive");
    add_file(self, "first");
    return self;
}

uint32_t work_finish(void *work) {
    packing *self = work;
    struct archive *reader = archive_read_new();
    struct archive_entry *entry = NULL;
    uint32_t sum = 0;
    char text[16];
    add_file(self, "second");
    archive_write_free(self->writer);
    archive_read_support_format_all(reader);
    require(archive_read_open_memory(reader, self->bytes, self->size) == ARCHIVE_OK, "reading");
    while (archive_read_next_header(reader, &entry) == ARCHIVE_OK) {
        la_ssize_t size = archive_read_data(reader, text, sizeof text);
        require(size >= 0, "reading a file");
        checksum_add(&sum, text, (size_t)size);
    }
    require(sum != 0, "finding the files");
    archive_read_free(reader);
    free(self);
    return sum;
}
