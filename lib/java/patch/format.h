/* Java patches as bytes: in a file, and in the ledger that a JVM's agent holds. Whatever is decoded
 * points into the bytes. docs/formats.md describes both. */
#pragma once

#include "java/patch/patch.h"

#define HP_LEDGER_VERSION 2U
#define HP_JAVA_FILE_VERSION 2U

bool hp_is_java_patch_file(const void *bytes, size_t size);
hp_error *hp_java_file_encode(hp_arena *arena, const hp_java_patch *patch, hp_bytes *file);
hp_error *hp_java_file_decode(hp_arena *arena, hp_bytes file, hp_java_patch *patch);

/* Encodes the patches that are wanted. Version 1 is for an agent that an earlier release loaded. */
hp_error *hp_ledger_encode(hp_arena *arena, const hp_ledger *ledger, uint32_t version,
                           hp_bytes *bytes);
hp_error *hp_ledger_decode(hp_arena *arena, hp_bytes bytes, hp_ledger *ledger);

/* Whether both do the same, whatever they are called. */
bool hp_same_java_edits(const hp_java_patch *one, const hp_java_patch *other);
