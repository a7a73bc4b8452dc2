/* An entry is named by the SHA-256 of everything that decides its bytes. To hash too much costs a
 * compilation, and to hash too little would test stale code, so every doubt goes the first way. */
#include "tests/support/cache.h"

#include <fcntl.h>
#include <sha2.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    MAX_INCLUDE_DEPTH = 8
};

/* A command with one of these has inputs that we cannot see, further outputs, or a random one. */
static const char *const uncacheable[] = {
    "$",   "`",         "*",          "?",      ";",           "&",       "|",        "<",
    ">",   "@",         " -M",        "-Map",   "=uuid",       "profile", "coverage", "split-dwarf",
    " -B", " -isystem", "save-temps", "-fdump", "stack-usage", " -iquote"};

/* A package manager replaces files in these when it updates a compiler, linker or C library. */
static const char *const system_folders[] = {"/usr/bin", "/usr/include"};

typedef struct {
    SHA2_CTX hash;
    /* Where a relative name is looked for: the working directory, and each -I and -L. */
    const char *folders[64];
    size_t folder_count;
} fingerprint;

static void add_bytes(fingerprint *inputs, const void *bytes, size_t size) {
    SHA256Update(&inputs->hash, (const uint8_t *)&size, sizeof size);
    SHA256Update(&inputs->hash, bytes, size);
}

static void add_text(fingerprint *inputs, const char *text) {
    add_bytes(inputs, text, strlen(text));
}

static void add_change_time(fingerprint *inputs, const char *path) {
    struct stat status;
    if (stat(path, &status) == 0)
        add_bytes(inputs, &status.st_ctim, sizeof status.st_ctim);
}

static void add_named_file(fingerprint *inputs, const char *name, int depth);

/* Adds the file, and what it names after #include, .include or .incbin. */
// NOLINTNEXTLINE(misc-no-recursion)
static void add_file(fingerprint *inputs, const char *path, int depth) {
    struct stat status;
    size_t size = 0;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    char *bytes = read_file(path, &size);
    add_bytes(inputs, bytes, size);
    for (const char *at = bytes; depth < MAX_INCLUDE_DEPTH && (at = strstr(at, "inc")); at++) {
        char name[256];
        if (sscanf(at, "inc%*[a-z]%*[ \\\"<]%255[^\\\">\n]", name) != 1)
            continue;
        add_named_file(inputs, name, depth + 1);
        if (strchr(path, '/'))
            add_file(inputs, format("%.*s/%s", (int)(strrchr(path, '/') - path), path, name),
                     depth + 1);
    }
    free(bytes);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void add_named_file(fingerprint *inputs, const char *name, int depth) {
    if (*name == '/')
        add_file(inputs, name, depth);
    for (size_t i = 0; *name != '/' && i < inputs->folder_count; i++)
        add_file(inputs, format("%s/%s", inputs->folders[i], name), depth);
}

static char *next_word(char **rest) {
    return strsep(rest, " ,='\"");
}

static void find_folders(fingerprint *inputs, const char *command) {
    char *rest = strdup(command);
    inputs->folders[inputs->folder_count++] = ".";
    for (const char *word = NULL; (word = next_word(&rest));) {
        if (strncmp(word, "-I", 2) != 0 && strncmp(word, "-L", 2) != 0)
            continue;
        ck_assert_uint_lt(inputs->folder_count, COUNT(inputs->folders));
        inputs->folders[inputs->folder_count++] = word[2] || !rest ? word + 2 : next_word(&rest);
    }
}

/* Any word of the command may name a file. */
static void add_word(fingerprint *inputs, const char *word) {
    add_named_file(inputs, word, 0);
    if (strncmp(word, "-T", 2) == 0 || strncmp(word, "-l:", 3) == 0) {
        add_named_file(inputs, word + (word[1] == 'T' ? 2 : 3), 0);
    } else if (strncmp(word, "-l", 2) == 0) {
        add_named_file(inputs, format("lib%s.so", word + 2), 0);
        add_named_file(inputs, format("lib%s.a", word + 2), 0);
    }
}

static void add_toolchain(fingerprint *inputs, const char *command) {
    char *folders = strdup(getenv("PATH"));
    for (size_t i = 0; i < COUNT(system_folders); i++)
        add_change_time(inputs, system_folders[i]);
    for (const char *folder = NULL; (folder = strsep(&folders, ":"));)
        add_change_time(inputs, format("%s/%.*s", folder, (int)strcspn(command, " "), command));
}

static char *entry_path(const char *command, const char *output) {
    fingerprint inputs = {0};
    char digest[SHA256_DIGEST_STRING_LENGTH];
    char *rest = strdup(command);
    const char *harness = format("%s/tests/harness.o", build_directory);
    const char *found = strstr(command, harness);
    SHA256Init(&inputs.hash);
    /* Each build folder has the same harness under another path. */
    add_bytes(&inputs, command, found ? (size_t)(found - command) : strlen(command));
    add_text(&inputs, found ? found + strlen(harness) : "");
    add_text(&inputs, output);
    add_toolchain(&inputs, command);
    find_folders(&inputs, command);
    for (const char *word = NULL; (word = next_word(&rest));)
        add_word(&inputs, word);
    return format("%s/%s", cache_directory, SHA256End(&inputs.hash, digest));
}

/* Returns false if `from` is missing or `to` cannot be written. `to` appears whole, or not. */
static bool copy_file(const char *from, const char *to) {
    struct stat status;
    size_t size = 0;
    if (stat(from, &status) != 0)
        return false;
    char *bytes = read_file(from, &size);
    char *temporary = format("%s.XXXXXX", to);
    int fd = mkostemp(temporary, O_CLOEXEC);
    bool is_whole =
        fd >= 0 && write(fd, bytes, size) == (ssize_t)size && fchmod(fd, status.st_mode) == 0;
    free(bytes);
    if (fd >= 0 && close(fd) == 0 && is_whole && rename(temporary, to) == 0)
        return true;
    unlink(temporary);
    return false;
}

static bool is_cacheable(const char *command) {
    for (size_t i = 0; i < COUNT(uncacheable); i++)
        if (strstr(command, uncacheable[i]))
            return false;
    return true;
}

void compile_at(const char *file, int line, const char *output, const char *command) {
    if (!is_cacheable(command)) {
        shell_at(file, line, 0, "%s -o %s", command, output);
        return;
    }
    const char *entry = entry_path(command, output);
    /* The lock only spares a second runner the same work. A read-only cache does without. */
    int lock = open(format("%s.lock", entry), O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
    flock(lock, LOCK_EX);
    if (!copy_file(entry, output)) {
        shell_at(file, line, 0, "PWD=/proc/self/cwd %s -o %s", command, output);
        copy_file(output, entry);
    }
    unlink(format("%s.lock", entry));
    close(lock);
}
