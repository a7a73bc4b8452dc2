/* libzip brings a library of ciphers with it, which would slow the start of every command. So it is
 * loaded for the first jar. */
#pragma once

#include "base/error.h"

#include <zip.h>

typedef struct {
    __typeof__(zip_source_buffer_create) *source_buffer_create;
    __typeof__(zip_source_free) *source_free;
    __typeof__(zip_open_from_source) *open_from_source;
    __typeof__(zip_discard) *discard;
    __typeof__(zip_get_num_entries) *get_num_entries;
    __typeof__(zip_stat) *stat;
    __typeof__(zip_stat_index) *stat_index;
    __typeof__(zip_strerror) *strerror;
    __typeof__(zip_fopen_index) *fopen_index;
    __typeof__(zip_fread) *fread;
    __typeof__(zip_fclose) *fclose;
} hp_libzip;

hp_error *hp_load_libzip(hp_libzip *libzip);
