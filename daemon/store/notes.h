/* Small JSON files in a folder of the store. The folder exists only while it is needed. */
#pragma once

#include "daemon/store/store.h"

typedef enum {
    NOTE_UNTIL_REBOOT,
    NOTE_FOR_GOOD /* it is on the disk when the write returns */
} note_life;

/* A descriptor, or -1. */
int notes_open(const store *patches, const char *folder);
/* NULL if there is none, or if it is damaged. */
json_t *notes_read(const store *patches, const char *folder, const char *name);
bool notes_have(const store *patches, const char *folder, const char *name);
/* An array of the file names that match a glob. It reads no file. */
json_t *notes_list(const store *patches, const char *folder, const char *pattern);
/* Readers see the note whole or not at all. False with errno. */
bool notes_write(const store *patches, const char *folder, const char *name, const json_t *note,
                 note_life life);
/* False with errno if the note is still there. */
bool notes_remove(const store *patches, const char *folder, const char *name);
