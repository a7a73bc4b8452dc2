#include "client/builder/series/file_roles.h"

#include "client/builder/support/strings.h"

#include <ctype.h>
#include <string.h>

static bool ends_with_word(const char *start, const char *end, const char *word) {
    size_t length = strlen(word);
    return (size_t)(end - start) >= length && strncasecmp(end - length, word, length) == 0;
}

/* As in `if test "$x" = yes`, of which configure scripts are full. */
static bool is_shell_command(const char *text, const char *at) {
    bool starts_word = at == text || strchr(" \t\n;([&|", at[-1]);
    return starts_word && has_prefix(at, "test ") &&
           (strchr("\"'$-!", at[5]) ||
            (isalpha((unsigned char)at[5]) && at[6] && strchr("\"$", at[6])));
}

bool mentions_tests(const char *text) {
    /* With these before it, "test" is part of another word, as in "latest" and "bytestream". */
    static const char *const others[] = {"la", "at",  "con", "conf", "pro",  "grea", "fas", "shor",
                                         "by", "sta", "wri", "upda", "crea", "dele", "rou"};
    for (const char *at = text; (at = strcasestr(at, "test")); at++) {
        bool is_other = is_shell_command(text, at);
        for (size_t i = 0; i < HP_COUNT(others); i++)
            is_other = is_other || ends_with_word(text, at, others[i]);
        if (!is_other)
            return true;
    }
    return false;
}

static bool is_document(const char *name) {
    static const char *const starts[] = {
        "README",  "NEWS", "CHANGE",        "AUTHORS",  "THANKS",  "CREDITS", "COPYING",
        "LICENSE", "TODO", "RELEASE-NOTES", "ANNOUNCE", "HISTORY", ".git"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; i < HP_COUNT(starts); i++)
        if (strncasecmp(name, starts[i], strlen(starts[i])) == 0 &&
            (!dot || dot == name || isupper((unsigned char)*name)))
            return true;
    if (!dot || strcmp(name, "CMakeLists.txt") == 0 || has_prefix(name, "meson"))
        return false;
    return is_word_of(dot + 1, "md txt rst html pod adoc texi sgml man 1 2 3 4 5 6 7 8 9");
}

bool is_test_or_document(const char *path) {
    HP_SCRATCH(scratch);
    for (const char *at = path; strchr(at, '/'); at = strchr(at, '/') + 1)
        if (is_word_of(hp_format(&scratch, "%.*s", (int)strcspn(at, "/"), at),
                       "t fuzz regress result results doc docs Documentation man examples"))
            return true;
    return mentions_tests(path) || is_document(basename(path));
}
