/* A user of libhotpatch, to be compiled against the headers of an earlier release.
 * Usage: program MODE PID PATCH, where MODE is apply, dry-run or dry-run-without-size. */
#include <hotpatch/view.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char patch[1 << 20];

static void check(hotpatch_error *error) {
    if (!error)
        return;
    printf("%s\n", hotpatch_error_message(error));
    exit((int)hotpatch_error_code(error));
}

/* The options end where an unreadable page begins, so reading past them is fatal. */
static hotpatch_options *options_before_guard(void) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0)
        abort();
    return (hotpatch_options *)(void *)(pages + page) - 1;
}

/* It counts through the last field of the options. */
static bool count_call(void *context, const char *obstacle) {
    (void)obstacle;
    ++*(int *)context;
    return true;
}

static void show_state(hotpatch *handle, pid_t pid, size_t size) {
    const hotpatch_patch *found = NULL;
    hotpatch_view *view = NULL;
    hotpatch_standing standing = HOTPATCH_UNRELATED;
    check(hotpatch_list(handle, pid, &found));
    for (; found; found = found->next)
        printf("listed %s %s %s\n", found->name, found->state, found->sites->place);
    check(hotpatch_inspect(handle, "fix", patch, size, &found));
    check(hotpatch_view_open(pid, NULL, &view));
    check(hotpatch_view_standing(view, found->build_id, found->hash, &standing));
    printf("patched %d unpatched %d\n", standing == HOTPATCH_PATCHED,
           standing == HOTPATCH_UNPATCHED);
    hotpatch_view_free(view);
}

int main(int argc, char **argv) {
    FILE *file = argc == 4 ? fopen(argv[3], "rb") : NULL;
    if (!file)
        return 2;
    size_t size = fread(patch, 1, sizeof patch, file);
    fclose(file);
    pid_t pid = (pid_t)strtol(argv[2], NULL, 10);

    int calls = 0;
    hotpatch *handle = NULL;
    hotpatch_options *options = options_before_guard();
    *options = (hotpatch_options){.size = strstr(argv[1], "without-size") ? 0 : sizeof *options,
                                  .dry_run = strstr(argv[1], "dry-run") != NULL,
                                  .progress = count_call,
                                  .context = &calls};
    check(hotpatch_new(options, &handle));
    check(hotpatch_apply(handle, pid, "fix", patch, size));
    const hotpatch_report *report = hotpatch_last_report(handle);
    printf("%s changed %d at %s, progress %d\n", report->name, report->changed,
           report->sites->place, calls > 0);
    show_state(handle, pid, size);
    hotpatch_free(handle);
    return 0;
}
