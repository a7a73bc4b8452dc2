/* The small projects in tests/projects. Each file there has a script, and then sources that begin
 * with "=== PATH". A line that begins with - is only in the old source, one with + only in the new.
 */
#pragma once

#include "tests/support/product.h"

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
