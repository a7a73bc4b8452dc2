#include "daemon/fleet/exclusions.h"

#include "base/arena.h"
#include "daemon/config.h"
#include "daemon/fleet/program_names.h"
#include "proto/varlink.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLANKS " \t\r"
#define QUOTES "\"'"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    MAX_SIZE = 65536
};

/* Returns NULL, or what is wrong. `text` is all zeros at first. */
static const char *read_text(const char *path, char text[static MAX_SIZE + 1]) {
    struct stat file;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && errno == ENOENT)
        return lstat(path, &file) == 0 ? "it is a link to a file that is missing" : NULL;
    if (fd < 0)
        return strerror(errno);
    const char *problem = NULL;
    ssize_t size = 0;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode))
        problem = "it is not a regular file";
    else if ((file.st_uid != 0 && file.st_uid != geteuid()) || file.st_mode & S_IWOTH)
        problem = "someone else owns it, or anyone may write to it";
    else if (file.st_size > MAX_SIZE)
        problem = "it is larger than 64 KiB";
    else if ((size = read(fd, text, MAX_SIZE)) < 0)
        problem = strerror(errno);
    else if (strlen(text) != (size_t)size)
        problem = "it is not text";
    close(fd);
    return problem;
}

/* A comment begins with a # at the start of the line, or after a blank. */
static char *pattern_in(char *line) {
    line += strspn(line, BLANKS);
    size_t length = 0;
    while (line[length] && (line[length] != '#' || (length && !strchr(BLANKS, line[length - 1]))))
        length++;
    while (length && strchr(BLANKS, line[length - 1]))
        length--;
    line[length] = 0;
    return line;
}

/* Takes the quotes off. Returns NULL, or why the line would not mean what it seems to. */
static const char *check_pattern(char **pattern) {
    char *text = *pattern;
    size_t length = strlen(text);
    if (length > 2 && strchr(QUOTES, *text) && strchr(text + 1, *text) == text + length - 1) {
        text[length - 1] = 0;
        *pattern = ++text;
    } else if (strpbrk(text, BLANKS QUOTES ",;")) {
        return "is not one program; give one a line, without arguments, and put a name with "
               "blanks or commas in quotes";
    }
    return strchr(text, '/') && *text != '/' && *text != '*'
               ? "is neither an absolute path nor a file's name"
               : NULL;
}

json_t *exclusions_read(json_t **patterns) {
    HP_SCRATCH(scratch);
    char text[MAX_SIZE + 1] = "";
    const char *path = hp_format(&scratch, "%s/exclude", config_directory());
    const char *problem = read_text(path, text);
    if (problem)
        return call_error(EXIT_FAILED, "cannot use %s: %s", path, problem);
    json_t *found = json_array();
    size_t mark = strlen(BYTE_ORDER_MARK);
    char *rest = text + (strncmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0);
    for (int number = 1; rest; number++) {
        char *pattern = pattern_in(strsep(&rest, "\n"));
        problem = check_pattern(&pattern);
        if (problem) {
            json_decref(found);
            return call_error(EXIT_FAILED, "cannot use %s: line %d %s", path, number, problem);
        }
        if (*pattern)
            json_array_append_new(found, json_string_nocheck(pattern));
    }
    *patterns = found;
    return NULL;
}

bool exclusions_match(const json_t *patterns, pid_t pid) {
    program_names names;
    if (!json_array_size(patterns) || !program_names_read(pid, &names))
        return false;
    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (program_names_match(&names, json_string_value(json_array_get(patterns, i))))
            return true;
    return false;
}

json_t *exclusions_mark(const json_t *patterns, pid_t pid, json_t *finding) {
    if (finding && exclusions_match(patterns, pid))
        json_object_set_new(finding, "skip", json_string(EXCLUDED));
    return finding;
}
