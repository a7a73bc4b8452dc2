/* Whether a process has a given patch, or needs it. A view stops no thread, writes nothing and
 * opens none of the process's files, so it is cheap enough to take of every process on a host. */
#ifndef HOTPATCH_VIEW_H
#define HOTPATCH_VIEW_H

#include <hotpatch/hotpatch.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    HOTPATCH_UNRELATED, /* the process does not run the build that the patch is for */
    HOTPATCH_STARTING,  /* ld.so has not finished with that module, so it is too early to patch */
    HOTPATCH_UNPATCHED,
    HOTPATCH_PATCHED,
    HOTPATCH_REVERTED, /* the patch was reverted, here or in the parent before a fork */
    HOTPATCH_DRIFTED,  /* something else has changed the patched bytes */
    HOTPATCH_RELOADED, /* drifted, because the kernel has read the code from its file again */
    HOTPATCH_CHANGING, /* a change is under way, or was cut short */
    HOTPATCH_HIDDEN,   /* a later patch has undone its fix */
} hotpatch_standing;

typedef struct hotpatch_view hotpatch_view;

/* `owner` is as in hotpatch_options. The view is NULL where there is nothing to patch: no such
 * process, a kernel thread, another architecture, or a child that borrows its parent's memory. */
HOTPATCH_API hotpatch_error *hotpatch_view_open(pid_t pid, const hotpatch_owner *owner,
                                                hotpatch_view **view);
__attribute__((visibility("default"))) void hotpatch_view_free(hotpatch_view *view);

HOTPATCH_API const char *hotpatch_view_command(const hotpatch_view *view);
/* False once the process has exited or called exec. */
HOTPATCH_API bool hotpatch_view_is_current(const hotpatch_view *view);
/* `build_id` and `hash` are those from hotpatch_inspect. Every JVM runs HOTPATCH_JAVA_BUILD, unless
 * it has loaded only other versions of the patch's classes. Without a build ID (NULL or ""), a Java
 * patch is HOTPATCH_PATCHED while the JVM holds it, and HOTPATCH_UNRELATED otherwise. */
HOTPATCH_API hotpatch_error *hotpatch_view_standing(hotpatch_view *view, const char *build_id,
                                                    const char *hash, hotpatch_standing *standing);
/* The hash of an applied patch that has all the fixes of one with these `marks`, or NULL. Such a
 * patch supersedes the other, and its standing counts in the other's place. */
HOTPATCH_API hotpatch_error *hotpatch_view_container(hotpatch_view *view, const char *build_id,
                                                     const char *marks, const char **hash);
/* The name under which the process holds the patch with this hash, or NULL. */
HOTPATCH_API hotpatch_error *hotpatch_view_name(hotpatch_view *view, const char *hash,
                                                const char **name);
/* The sites whose calls the applied patch with this hash counts. */
HOTPATCH_API hotpatch_error *hotpatch_view_calls(hotpatch_view *view, const char *hash,
                                                 const hotpatch_site **sites);
/* Whether a later patch takes all effect from a site of the applied patch with this name. */
HOTPATCH_API hotpatch_error *hotpatch_view_is_covered(hotpatch_view *view, const char *name,
                                                      bool *is_covered);
/* Whether a JVM holds the patch with this hash, and has loaded no class that it is for. */
HOTPATCH_API bool hotpatch_view_is_waiting(hotpatch_view *view, const char *hash);
/* Whether the process holds a patch of this name, native or Java. */
HOTPATCH_API hotpatch_error *hotpatch_view_holds(hotpatch_view *view, const char *name,
                                                 bool *holds);

#ifdef __cplusplus
}
#endif

#endif
