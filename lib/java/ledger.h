/* The ledger: the list of Java patches in a JVM. The agent stores it as opaque bytes, and replaces
 * it with each commit. */
#pragma once

#include "java/class_file.h"

#define HP_LEDGER_VERSION 1U

typedef struct {
    hp_java_member from; /* its name is "" when `class_file` replaces the whole class */
    hp_java_forwarding forwarding;
    hp_bytes class_file;
} hp_java_edit;

typedef struct {
    const char *name;
    uint8_t hash[32];
    int64_t applied_at;
    HP_VECTOR(hp_java_edit) edits;
    /* These are not stored. */
    bool is_on;     /* applied now */
    bool is_wanted; /* to be applied after the commit */
    bool is_intact; /* all its classes are loaded, and have its code */
} hp_java_patch;

/* Oldest first. */
typedef HP_VECTOR(hp_java_patch) hp_ledger;

void hp_ledger_put_edits(hp_buffer *out, const hp_java_patch *patch);
/* Encodes the patches that are wanted. */
hp_error *hp_ledger_encode(hp_arena *arena, const hp_ledger *ledger, hp_bytes *bytes);
/* The result points into the bytes. */
hp_error *hp_ledger_decode(hp_arena *arena, hp_bytes bytes, hp_ledger *ledger);
