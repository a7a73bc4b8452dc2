/* How hotpatchd has hotpatch-build compare two builds of a module, whose files anyone may have
 * written. The two programs are installed together, so this is no interface for others.
 *
 *     hotpatch-build --as-comparer whole|partial PATH DEBUG_FILE_COUNT NAME_SUFFIX
 *
 * The old file, the new one and the debug files are open from COMPARER_FIRST_FILE on. Standard
 * output is a socket, and gets one message: the object of --json, with the `patch` in base64. */
#pragma once

#define AS_COMPARER "--as-comparer"

enum {
    COMPARER_FIRST_FILE = 3,
    COMPARER_MAX_FILES = 6, /* for each build: itself, its debug file, and that one's dwz file */
    COMPARER_PROCESSOR_SECONDS = 120,
    COMPARER_WALL_SECONDS = 900,
    COMPARER_MEMORY_GIB = 4
};
