/* How a compiler that the user's build starts becomes hotpatch-build. */
#pragma once

/* The compiler's command line becomes: hotpatch-build AS_COMPILER PROGRAM ARGV... */
#define AS_COMPILER "--as-compiler"
#define ENV_BUILDER "HOTPATCH_BUILD_PROGRAM"
#define ENV_RECORDS "HOTPATCH_BUILD_RECORDS"
#define ENV_DEBUG "HOTPATCH_BUILD_DEBUG" /* if it is set, each compiler gets -g */
#define ENV_CACHE "HOTPATCH_BUILD_CACHE"
#define ENV_PREFIX_MAP "HOTPATCH_BUILD_PREFIX_MAP"
