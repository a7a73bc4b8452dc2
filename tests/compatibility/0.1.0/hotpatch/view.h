/* Where a process stands towards a pinned patch. A view stops no thread, writes nothing and opens
 * none of the process's files, so it is cheap enough to take of every process. */
#ifndef HOTPATCH_VIEW_H
#define HOTPATCH_VIEW_H

#include <hotpatch/hotpatch.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    HOTPATCH_UNRELATED, /* it does not run that build */
    HOTPATCH_STARTING,  /* the dynamic linker is not done with it, so it must not be patched yet */
    HOTPATCH_UNPATCHED,
    HOTPATCH_PATCHED,
    HOTPATCH_REVERTED, /* it had the patch, or its parent did, and someone took it off */
    HOTPATCH_DRIFTED,
    HOTPATCH_RELOADED, /* drifted, because the kernel has read the code from its file again */
    HOTPATCH_CHANGING, /* a change is under way, or was cut short */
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
/* `build_id` and `hash` are those from hotpatch_inspect. */
HOTPATCH_API hotpatch_error *hotpatch_view_standing(hotpatch_view *view, const char *build_id,
                                                    const char *hash, hotpatch_standing *standing);
/* The name under which the process holds the patch with this hash, or NULL. */
HOTPATCH_API hotpatch_error *hotpatch_view_name(hotpatch_view *view, const char *hash,
                                                const char **name);
/* Whether it holds a native patch of this name. */
HOTPATCH_API hotpatch_error *hotpatch_view_holds(hotpatch_view *view, const char *name,
                                                 bool *holds);

#ifdef __cplusplus
}
#endif

#endif
