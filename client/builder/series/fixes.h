/* The fixes that --diff names: single diffs, and the members of a series, a folder or a debdiff. */
#pragma once

#include "client/builder/builder.h"

/* A file as one fix finds it and leaves it. One that does not exist is empty. */
typedef struct {
    const char *path; /* relative to the tree */
    hp_buffer before, after;
    bool is_used; /* by the build */
} fixed_file;

typedef struct {
    const char *name;
    const char *path; /* of its copy in the scratch directory */
    const char *description;
    hp_strings cves;
    bool is_listed;      /* it was found in a series, a folder or a debdiff */
    bool may_be_present; /* it can be taken out of the source */
    enum {
        FIX_UNDECIDED,
        FIX_ACCEPTED,
        FIX_NEEDLESS, /* it is empty, or the source has it already */
        FIX_REFUSED,
    } state;
    const char *why;
    /* The options with which patch(1) has applied it, once it has. */
    int stripped;
    const char *tolerance;

    /* From the latest trial. */
    HP_VECTOR(fixed_file) files;
    bool has_fuzz;
    bool is_undone;     /* it and other fixes cancel out */
    const char *unused; /* a file that may hold a part of it, and that no target was built from */
    bool *is_in_module; /* for each target, whether the fix changes its code */
} fix;

typedef HP_VECTOR(fix) fix_list;
typedef HP_VECTOR(fix *) fix_set;

/* Reads all of them, in order. One that is damaged is refused, which is no error here. */
hp_error *fixes_read(builder *run, fix_list *fixes);
/* Adds one diff. */
hp_error *fixes_add(builder *run, const char *name, hp_buffer text, bool is_listed,
                    fix_list *fixes);
/* Sets `is_debdiff` and adds its fixes, if the text is a diff that changes debian/patches/series.
 */
hp_error *fixes_add_debdiff(builder *run, const char *name, const char *text, fix_list *fixes,
                            bool *is_debdiff);
/* The file that a line of a quilt series names, or NULL. */
const char *series_entry(hp_arena *arena, const char *line);
/* Takes the error, and keeps its message as the reason. */
void fix_refuse(hp_arena *arena, fix *one, hp_error *error);
