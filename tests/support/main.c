/* Runs the tests, or those whose file or name contains an argument, EXCEPT in the files so named.
 * JOBS run at once, by default one for each processor; SLOWER_THAN names those that take more
 * seconds than that. PART=2/3 runs every third, from the second on. */
#include "tests/support/support.h"

#include <ftw.h>
#include <libgen.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

enum {
    MAX_TESTS = 512,
    PATIENCE_SECONDS = 300,
    LONG_PATIENCE_SECONDS = 7200
};

const char *source_directory, *build_directory, *cache_directory;

static struct {
    const char *file;
    const TTest *const *test;
    size_t rows;
    bool is_long;
} tests[MAX_TESTS];
static size_t test_count;
static char *scratch_root;
static long part = 1, parts = 1;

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

long support_patience_ms(void) {
    const char *multiplier = getenv("CK_TIMEOUT_MULTIPLIER");
    return 30000 * (multiplier ? strtol(multiplier, NULL, 10) : 1);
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
    const char *left_out = getenv("EXCEPT");
    if (left_out &&
        strstr(format(" %s ", left_out), format(" %s ", strrchr(tests[index].file, '/') + 1)))
        return false;
    for (int at = 1; at < argc; at++)
        if (tests[index].is_long ? strcmp(name, argv[at]) == 0
                                 : strstr(name, argv[at]) || strstr(tests[index].file, argv[at]))
            return true;
    return argc == 1 && !tests[index].is_long;
}

/* A race shows only while both sides run at once, and a benchmark wants no company. */
static bool needs_every_processor(size_t index) {
    return strstr(tests[index].file, "/race.c") || strstr(tests[index].file, "/bench/");
}

/* Rows differ in the victim more than in what a sanitizer can see. */
static int row_stride(size_t index) {
    if (!IS_SANITIZED || tests[index].rows <= 2)
        return 1;
    return tests[index].rows > 8 ? 5 : 3;
}

static bool read_part(const char *text) {
    char *end = NULL;
    part = strtol(text, &end, 10);
    parts = *end == '/' ? strtol(end + 1, &end, 10) : 0;
    return !*end && part >= 1 && part <= parts;
}

static void set_environment(void) {
    source_directory = realpath(".", NULL);
    build_directory = realpath(format("%s/..", dirname(realpath("/proc/self/exe", NULL))), NULL);
    /* Short, for the sake of socket paths, and open to the other users that some tests become. */
    scratch_root = mkdtemp(format("/tmp/hotpatch-XXXXXX"));
    if (!source_directory || !build_directory || !scratch_root || chmod(scratch_root, 0755) != 0)
        abort();
    umask(022);
    cache_directory = format("%s/build/cache", source_directory);
    mkdir(format("%s/build", source_directory), 0755);
    mkdir(cache_directory, 0755);
    setenv("GOCACHE",
           format("%s/go", access(cache_directory, W_OK) == 0 ? cache_directory : scratch_root), 1);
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

/* Shared by the runners. */
typedef struct {
    int next, run, failed;
} tally;

static void run_row(size_t index, int row, tally *counts) {
    Suite *suite = suite_create("hotpatch");
    TCase *group = tcase_create((*tests[index].test)->name);
    tcase_add_checked_fixture(group, enter_scratch_directory, NULL);
    tcase_set_timeout(group, tests[index].is_long ? LONG_PATIENCE_SECONDS : PATIENCE_SECONDS);
    tcase_add_loop_test(group, *tests[index].test, row, row + 1);
    suite_add_tcase(suite, group);
    SRunner *runner = srunner_create(suite);
    time_t start = time(NULL);
    srunner_run_all(runner, CK_SILENT);
    if (srunner_ntests_failed(runner)) {
        TestResult *result = srunner_failures(runner)[0];
        printf("%s:%d: FAILED %s, row %d: %s\n", tr_lfile(result), tr_lno(result),
               (*tests[index].test)->name, row, tr_msg(result));
    }
    if (getenv("SLOWER_THAN") && time(NULL) - start > strtol(getenv("SLOWER_THAN"), NULL, 10))
        printf("%ld s: %s, row %d\n", time(NULL) - start, (*tests[index].test)->name, row);
    fflush(stdout);
    __atomic_add_fetch(&counts->run, 1, __ATOMIC_RELAXED);
    __atomic_add_fetch(&counts->failed, srunner_ntests_failed(runner), __ATOMIC_RELAXED);
    srunner_free(runner);
}

/* Each runner takes the next row that nobody has. */
static void run_share(int argc, char **argv, bool alone, tally *counts) {
    int position = 0;
    long selected = 0;
    int claimed = __atomic_fetch_add(&counts->next, 1, __ATOMIC_RELAXED);
    for (size_t i = 0; i < test_count; i++) {
        int stride = row_stride(i);
        if (!is_selected(i, argc, argv) || needs_every_processor(i) != alone)
            continue;
        for (int row = 0; row < (int)tests[i].rows; row += stride) {
            if (selected++ % parts != part - 1 || position++ != claimed)
                continue;
            run_row(i, row, counts);
            claimed = __atomic_fetch_add(&counts->next, 1, __ATOMIC_RELAXED);
        }
    }
}

int main(int argc, char **argv) {
    tally *counts =
        mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    long runners =
        getenv("JOBS") ? strtol(getenv("JOBS"), NULL, 10) : sysconf(_SC_NPROCESSORS_ONLN);
    int lost = 0;
    if (getenv("PART") && !read_part(getenv("PART"))) {
        fputs("PART must be like 2/3.\n", stderr);
        return 2;
    }
    set_environment();
    check_set_max_msg_size(16384);
    for (long i = 0; i < runners || i == 0; i++) {
        pid_t runner = fork();
        if (runner == 0) {
            run_share(argc, argv, false, counts);
            _exit(0);
        }
        lost += runner < 0;
    }
    for (int status = 0; wait(&status) > 0;)
        lost += status != 0;
    counts->next = 0;
    run_share(argc, argv, true, counts);
    int skipped = show("skipped", "skipped ");
    int passed = counts->run - counts->failed - skipped;
    int failed = counts->failed + lost + (show("sanitizer.*", "") > 0);
    nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    printf("%d passed, %d failed", passed, failed);
    printf(skipped ? ", %d skipped\n" : "\n", skipped);
    return failed > 0 || (passed + skipped == 0 && part == 1);
}
