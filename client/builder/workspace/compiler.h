/* Command lines of gcc and clang, and the record of one compilation. */
#pragma once

#include "client/builder/support/job.h"

typedef struct {
    const char *text;
    enum {
        ARGUMENT_FLAG,
        ARGUMENT_LANGUAGE, /* -x and its value */
        ARGUMENT_OUTPUT,   /* -o and its value, and -c */
        ARGUMENT_SOURCE,
        ARGUMENT_OTHER_INPUT
    } role;
    const char *language; /* of a source */
} argument;

typedef struct {
    HP_VECTOR(argument) arguments; /* without the program's name */
    const char *output;            /* or NULL */
    bool links;
    bool is_of_interest; /* it makes objects, or links, from files that we can read again */
    size_t sources;
} command_line;

hp_error *command_line_parse(hp_arena *arena, char **argv, command_line *line);
/* The file's language as -x names it, or NULL if it is no source. */
const char *language_of(const char *path);
/* The language may be NULL. */
bool is_assembly(const char *language);
bool is_header(const char *path);

typedef struct {
    const char *key; /* a hash of all that decides the object */
    const char *program, *directory, *source, *language, *output;
    const char *obstacle; /* why it cannot be compared function by function, or "" */
    hp_strings flags;     /* beginning with the program's name */
    hp_strings environment;
} compilation;

hp_error *compilation_save(const compilation *unit, const char *path);
hp_error *compilation_load(hp_arena *arena, const char *path, compilation *unit);
/* The compiler with the unit's flags, to which the caller appends what to do. */
hp_error *compilation_job(hp_arena *arena, const compilation *unit, job *compiler);
hp_error *compilation_preprocess(hp_arena *arena, const compilation *unit, const char *output,
                                 job *compiler);
bool compilation_is_by_clang(const compilation *unit);
bool compilation_is_optimised_at_link(const compilation *unit);
