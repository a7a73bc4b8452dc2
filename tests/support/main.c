/* Runs the tests, or those whose file or name contains an argument. */
#include "tests/support/support.h"

#include <ftw.h>
#include <libgen.h>
#include <signal.h>
#include <sys/stat.h>

enum {
    MAX_TESTS = 512,
    PATIENCE_SECONDS = 300,
    LONG_PATIENCE_SECONDS = 7200
};

enum {
    MAX_SANITIZED_ROWS = 8,
    SANITIZED_ROW_STRIDE = 3
};

const char *source_directory, *build_directory;

static struct {
    const char *file;
    const TTest *const *test;
    size_t rows;
    bool is_long;
} tests[MAX_TESTS];
static size_t test_count;
static char *scratch_root;

void support_register(const char *file, const TTest *const *test, size_t rows, bool is_long) {
    tests[test_count].file = file;
    tests[test_count].test = test;
    tests[test_count].rows = rows;
    tests[test_count++].is_long = is_long;
}

/* Tests leave their memory to the end of their process. The product is still checked for leaks. */
const char *__asan_default_options(void);  // NOLINT(bugprone-reserved-identifier,cert-*)
const char *__asan_default_options(void) { // NOLINT(bugprone-reserved-identifier,cert-*)
    return "detect_leaks=0";
}

void support_skip(const char *reason) {
    FILE *log = fopen(format("%s/skipped", scratch_root), "a");
    ck_assert_ptr_nonnull(log);
    fprintf(log, "skipped %s: %s\n", tcase_name(), reason);
    fclose(log);
}

static void enter_scratch_directory(void) {
    char *path = mkdtemp(format("%s/XXXXXX", scratch_root));
    ck_assert(path && chmod(path, 0755) == 0 && chdir(path) == 0);
    signal(SIGPIPE, SIG_IGN);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static bool is_selected(size_t index, int argc, char **argv) {
    const char *name = (*tests[index].test)->name;
    for (int at = 1; at < argc; at++)
        if (tests[index].is_long ? strcmp(name, argv[at]) == 0
                                 : strstr(name, argv[at]) || strstr(tests[index].file, argv[at]))
            return true;
    return argc == 1 && !tests[index].is_long;
}

static void set_environment(void) {
    source_directory = realpath(".", NULL);
    build_directory = realpath(format("%s/..", dirname(realpath("/proc/self/exe", NULL))), NULL);
    /* Short, for the sake of socket paths, and open to the other users that some tests become. */
    scratch_root = mkdtemp(format("/tmp/hotpatch-XXXXXX"));
    if (!source_directory || !build_directory || !scratch_root || chmod(scratch_root, 0755) != 0)
        abort();
    umask(022);
    setenv("PATH", format("%s/bin:%s:/usr/sbin", build_directory, getenv("PATH")), 1);
    /* No test reaches a daemon of the machine's by accident. */
    setenv("HOTPATCH_SOCKET", "socket", 1);
    setenv("HOTPATCH_STORE", "store", 1);
    setenv("ASAN_OPTIONS", format("log_path=%s/sanitizer", scratch_root), 1);
    setenv("UBSAN_OPTIONS", format("log_path=%s/sanitizer:print_stacktrace=1", scratch_root), 1);
    setenv("XDG_RUNTIME_DIR", scratch_root, 1);
    unsetenv("RUNTIME_DIRECTORY");
    unsetenv("DEBUGINFOD_URLS");
    unsetenv("JOURNAL_STREAM");
}

/* Prints the files, and returns how many of their lines hold the text. */
static int show(const char *pattern, const char *counted) {
    char *text = NULL;
    size_t size = 0;
    FILE *files =
        popen(format("cat %s/%s 2>/dev/null", scratch_root, pattern), "r"); // NOLINT(cert-env33-c)
    int count = 0;
    while (files && getline(&text, &size, files) > 0) {
        fputs(text, stdout);
        count += strstr(text, counted) != NULL;
    }
    if (files)
        pclose(files);
    return count;
}

int main(int argc, char **argv) {
    set_environment();
    Suite *suite = suite_create("hotpatch");
    for (size_t i = 0; i < test_count; i++) {
        if (!is_selected(i, argc, argv))
            continue;
        TCase *group = tcase_create((*tests[i].test)->name);
        tcase_add_checked_fixture(group, enter_scratch_directory, NULL);
        tcase_set_timeout(group, tests[i].is_long ? LONG_PATIENCE_SECONDS : PATIENCE_SECONDS);
        int stride = IS_SANITIZED && tests[i].rows > MAX_SANITIZED_ROWS ? SANITIZED_ROW_STRIDE : 1;
        for (int row = 0; row < (int)tests[i].rows; row += stride)
            tcase_add_loop_test(group, *tests[i].test, row, row + 1);
        suite_add_tcase(suite, group);
    }
    check_set_max_msg_size(16384);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int skipped = show("skipped", "skipped ");
    int failed = srunner_ntests_failed(runner);
    int passed = srunner_ntests_run(runner) - failed - skipped;
    failed += show("sanitizer.*", "") > 0;
    nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    printf("%d passed, %d failed", passed, failed);
    printf(skipped ? ", %d skipped\n" : "\n", skipped);
    return failed > 0 || passed + skipped == 0;
}
