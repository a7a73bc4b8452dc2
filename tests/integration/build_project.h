/* The small projects in tests/projects. Each file there has a script, and then sources that begin
 * with "=== PATH". A line that begins with - is only in the old source, one with + only in the new.
 * "=== PATH x86" and "=== PATH arm64" are for one architecture, and so are the lines of a script
 * that begin with "x86: " or "arm64: ". */
#pragma once

#include "tests/support/product.h"

typedef struct {
    const char *project, *compiler;
} project_case;

/* From now on the compilers make arm64 code. No victim runs, so a script only checks what the
 * builder says. */
#define CROSS_COMPILE()                                                                            \
    REQUIRE_CROSS_TOOLS();                                                                         \
    use_cross_tools()
#define REQUIRE_CROSS_TOOLS()                                                                      \
    REQUIRE(has_cross_tools(), "it needs another host, and compilers and a builder for arm64")
bool has_cross_tools(void);
void use_cross_tools(void);
bool builds_for_arm64(void);

/* Writes ./old, ./new and ./fix.diff, and returns the script. */
char *unpack_project(const char *name);
char *unpack_text(char *text);
/* A shell command that makes ./victim from the sources in and below the working directory, through
 * ./libpart.so if the compiler's flags include -shared. */
char *project_command(const char *compiler);
/* Runs the command in a copy of ./old, and leaves what it made in the working directory, stripped.
 */
void build_target(const char *command);
void follow_script(char *script, const char *compiler);
/* Builds ./old in ./built and ./new in ./updated, with debug information. The stripped old build is
 * left in the working directory. */
void build_both_versions(const char *compiler);
/* Follows the script with a patch that is made from those two builds. */
void follow_script_from_binaries(char *script, const char *compiler);
/* What is said depends on the compiler. What the victim does must not. */
char *without_wording(char *script);
