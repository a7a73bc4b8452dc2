/* libhotpatch: change the code and data of a running Linux process, and undo it.
 *
 * A call returns NULL, or an error that the caller frees. Results belong to the handle and last
 * until its next call. Lists are linked through `next`, so that later releases can add fields.
 * Text in results may come from the target: escape it before it reaches a terminal.
 *
 * The calling thread becomes the target's tracer. A thread that does not stop in time (a vfork
 * parent) is only released when the caller exits, so make changes from a short-lived process. */
#ifndef HOTPATCH_HOTPATCH_H
#define HOTPATCH_HOTPATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HOTPATCH_API __attribute__((visibility("default"), warn_unused_result))
#define HOTPATCH_MAX_PATCH_SIZE (32U << 20)
#define HOTPATCH_MAX_SITES 20000U
/* The module and the build ID of a Java patch that any JVM can be given. */
#define HOTPATCH_JAVA_BUILD "java"

/* The values are hotpatchctl's exit codes. */
typedef enum {
    HOTPATCH_FAILED = 1,
    HOTPATCH_REFUSED = 3,
    HOTPATCH_BUSY = 4,
    HOTPATCH_DENIED = 5,
    HOTPATCH_DRIFT = 6,
} hotpatch_code;

typedef struct hotpatch_error hotpatch_error;

HOTPATCH_API hotpatch_code hotpatch_error_code(const hotpatch_error *error);
/* The errno behind the error, or 0. A refusal has ENOENT if the build of a pinned patch is not
 * loaded. */
HOTPATCH_API int hotpatch_error_errno(const hotpatch_error *error);
HOTPATCH_API const char *hotpatch_error_message(const hotpatch_error *error);
__attribute__((visibility("default"))) void hotpatch_error_free(hotpatch_error *error);

typedef struct hotpatch_text {
    struct hotpatch_text *next;
    const char *text;
} hotpatch_text;

/* Fields that do not apply to a result are NULL. Bytes are in hex. */
typedef struct hotpatch_site {
    struct hotpatch_site *next;
    const char *place;
    const char *kind;
    uint64_t address;
    const char *value;
    const char *sequence; /* atomic-word, spinlock-jump, stopped-write or redefinition */
    const char *before;
    const char *after;
    const char *before_bytes;
    const char *after_bytes;
    const char *loader;     /* of this copy of a Java class */
    const char *comparison; /* the instruction whose result a branch tests */
    bool is_counted;
    uint64_t calls;
} hotpatch_site;

typedef struct hotpatch_difference {
    struct hotpatch_difference *next;
    const char *place;
    uint64_t address;
    const char *expected;
    const char *found;
} hotpatch_difference;

typedef struct hotpatch_patch {
    struct hotpatch_patch *next;
    const char *name;
    const char *description;
    const char *hash;
    const char *state; /* applied, waiting, drifted, hidden, unloaded or interrupted */
    int64_t applied_at;
    hotpatch_site *sites;
    hotpatch_difference *differences;
    hotpatch_text *imports; /* from hotpatch_inspect */
    const char *module;     /* the module that a pinned patch is for, and its build ID */
    const char *build_id;
    hotpatch_text *cves;
    hotpatch_text *fixes;      /* the names of its diffs, if it was built from several */
    hotpatch_text *open_fixes; /* CVEs that --partial left out, or the names of fixes without one */
    bool is_rebuilt;           /* it comes from comparing two builds, and was not written by hand */
    const char *marks;         /* identifies its fixes, for hotpatch_view_container */
    /* The patches of a bundle, from hotpatch_inspect. The lists above are then those of all, and
     * `module` and `build_id` those of the first. A process lists each as a patch of its own. */
    struct hotpatch_patch *modules;
    const char *symbol_file; /* from hotpatch_list_core: tells a debugger about its code */
} hotpatch_patch;

/* A variable, or one member or element of it. */
typedef struct hotpatch_value {
    struct hotpatch_value *next;
    const char *place;
    uint64_t address;
    const char *member; /* ".limits[2]", or NULL */
    const char *type;   /* NULL if it is not known */
    const char *value;
} hotpatch_value;

/* One instruction of a function, or all that a patch has written at one site. */
typedef struct hotpatch_line {
    struct hotpatch_line *next;
    const char *place;
    uint64_t address;
    const char *bytes;
    const char *instruction;
    hotpatch_text *kinds; /* of site that it is */
    const char *patch;    /* that has changed it or the slot that it uses, or NULL */
    const char *original; /* what that patch has replaced */
} hotpatch_line;

typedef struct hotpatch_symbol {
    struct hotpatch_symbol *next;
    const char *place;
    const char *name;
    const char *module;
    const char *kind;
    uint64_t address;
    uint64_t size;
    /* For a compiled Java method, whose kind is "java". */
    uint64_t verified_entry;
    uint32_t tier;
    bool is_current;           /* new calls go to this copy */
    hotpatch_text *inlined_by; /* the methods that may have inlined it */
} hotpatch_symbol;

typedef struct {
    const char *name;
    const char *hash;
    bool changed; /* false if there was nothing to do; in a dry run, whether there would be */
    bool threads_stopped;
    uint32_t threads;
    uint32_t attempts;
    uint64_t pause_ns;  /* the longest that a thread which wanted to run was held */
    uint64_t window_ns; /* from the first thread stopped to the last resumed */
    hotpatch_site *sites;
    bool by_runtime; /* a JVM made the change itself, in `window_ns`; its own pause is not known */
} hotpatch_report;

typedef struct {
    uid_t user;
    gid_t group;
    const gid_t *groups;
    size_t group_count;
} hotpatch_owner;

/* Zero means the default. Set `size` to sizeof(hotpatch_options); if it is 0, the fields up to
 * `context` are read. */
typedef struct {
    size_t size;
    uint64_t timeout_ns;
    uint64_t max_pause_ns;
    bool dry_run;
    bool immediate;               /* do not wait for running calls to leave the old code */
    bool replace;                 /* revert all other patches in the same commit */
    bool allow_copies;            /* accept that inlined copies and clones keep the old code */
    bool allow_folded;            /* accept that functions which share the code change too */
    bool keep_drifted;            /* revert around sites that something else has changed */
    bool ignore_seccomp;          /* go on although the target's filter cannot be read */
    const char *const *off_stack; /* further functions that no thread may be in */
    size_t off_stack_count;
    const int *debug_files; /* descriptors of debug files or unstripped copies */
    size_t debug_file_count;
    /* An absolute path, where files are left that let debuggers name the patches' functions. */
    const char *symbol_directory;
    /* For a privileged caller that acts for a user. The call is denied unless that user could
     * trace the target. */
    const hotpatch_owner *owner;
    /* Called between attempts with what is in the way, or with NULL. Return false to cancel. */
    bool (*progress)(void *context, const char *obstacle);
    void *context;
    /* Called with `context` and one line for each decision, but never while threads are held. */
    void (*explain)(void *context, const char *decision);
    bool allow_hiding; /* accept that the patch undoes a fix of one that is applied */
    /* These four are for Java. */
    bool drop_instrumentation; /* accept that another agent's work on a method is lost */
    bool keeps_waiting;        /* a JVM with only other versions of the classes is no error */
    const char *loader;        /* only class loaders whose description holds this text */
    const void *classes;       /* a class file or jar with the destinations of a redirect */
    size_t classes_size;
    bool count;           /* count the calls that go through each site; not for Java */
    bool writes_perf_map; /* name the patches' functions in the target's /tmp/perf-PID.map */
} hotpatch_options;

/* Spelled as on hotpatchctl's command line. `expect` may be NULL. */
typedef struct {
    const char *site;
    const char *value;
    const char *expect;
} hotpatch_edit;

typedef struct hotpatch hotpatch;

/* The options, which may be NULL, are copied; what they point to must outlive the handle. */
HOTPATCH_API hotpatch_error *hotpatch_new(const hotpatch_options *options, hotpatch **handle);
__attribute__((visibility("default"))) void hotpatch_free(hotpatch *handle);

/* `patch` is the content of a patch file, a bundle, a class file or a jar. `name` is used unless
 * the patch names itself. */
HOTPATCH_API hotpatch_error *hotpatch_apply(hotpatch *handle, pid_t pid, const char *name,
                                            const void *patch, size_t size);
/* With a NULL name, an edit is named after its first site. */
HOTPATCH_API hotpatch_error *hotpatch_redirect(hotpatch *handle, pid_t pid, const char *name,
                                               const hotpatch_edit *edits, size_t count);
HOTPATCH_API hotpatch_error *hotpatch_set(hotpatch *handle, pid_t pid, const char *name,
                                          const hotpatch_edit *edits, size_t count);
/* These two change nothing. They make a patch file of the edits, which hotpatch_apply takes and
 * which can be installed. Native edits are pinned to the build that holds their sites in `pid`.
 * Java edits are for any JVM, and `pid` is then 0. */
HOTPATCH_API hotpatch_error *hotpatch_pack_redirect(hotpatch *handle, pid_t pid, const char *name,
                                                    const hotpatch_edit *edits, size_t count,
                                                    const void **patch, size_t *size);
HOTPATCH_API hotpatch_error *hotpatch_pack_set(hotpatch *handle, pid_t pid, const char *name,
                                               const hotpatch_edit *edits, size_t count,
                                               const void **patch, size_t *size);
/* A NULL name reverts every patch. */
HOTPATCH_API hotpatch_error *hotpatch_revert(hotpatch *handle, pid_t pid, const char *name);
/* The applied patches, oldest first, each compared with the target's bytes. Unless this is a dry
 * run, it first completes or undoes a change that was cut short. */
HOTPATCH_API hotpatch_error *hotpatch_list(hotpatch *handle, pid_t pid,
                                           const hotpatch_patch **patches);
/* The native patches of the process that dumped this core file, and its ID. */
HOTPATCH_API hotpatch_error *hotpatch_list_core(hotpatch *handle, int core, pid_t *pid,
                                                const hotpatch_patch **patches);
/* Reads variables while the process runs. Places are spelled as for hotpatch_set. */
HOTPATCH_API hotpatch_error *hotpatch_get(hotpatch *handle, pid_t pid, const char *const *places,
                                          size_t count, const hotpatch_value **values);
/* A function as it is now, and then the patch's function that has replaced it, if one has. */
HOTPATCH_API hotpatch_error *hotpatch_disassemble(hotpatch *handle, pid_t pid, const char *function,
                                                  const hotpatch_line **lines);
/* The symbols that match a glob. */
HOTPATCH_API hotpatch_error *hotpatch_symbols(hotpatch *handle, pid_t pid, const char *pattern,
                                              const hotpatch_symbol **symbols);
/* The places in a function that can be changed. */
HOTPATCH_API hotpatch_error *hotpatch_sites_in(hotpatch *handle, pid_t pid, const char *function,
                                               const hotpatch_site **sites);
/* The places that refer to a symbol. */
HOTPATCH_API hotpatch_error *hotpatch_sites_to(hotpatch *handle, pid_t pid, const char *symbol,
                                               const hotpatch_site **sites);
/* Describes a patch without applying it. */
HOTPATCH_API hotpatch_error *hotpatch_inspect(hotpatch *handle, const char *name, const void *patch,
                                              size_t size, const hotpatch_patch **contents);

/* These five describe the handle's last call, even if it failed. */

/* What a change did. Its `name` is NULL if it never began. */
HOTPATCH_API const hotpatch_report *hotpatch_last_report(const hotpatch *handle);
/* The target's command name, or "". */
HOTPATCH_API const char *hotpatch_command(const hotpatch *handle);
/* Warnings to pass on to the user. */
HOTPATCH_API const hotpatch_text *hotpatch_notices(const hotpatch *handle);
/* Those of them that came with an earlier patch of this process too. */
HOTPATCH_API const hotpatch_text *hotpatch_repeated_notices(const hotpatch *handle);
/* The build IDs whose debug files would have helped. */
HOTPATCH_API const hotpatch_text *hotpatch_missing_debug_info(const hotpatch *handle);

#ifdef __cplusplus
}
#endif

#endif
