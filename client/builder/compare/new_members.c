/* A new struct member is the commonest reason to refuse a diff. This shows where the diff uses it,
 * and how to rewrite that with a shadow field. */
#include "client/builder/compare/diff.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_ADVISED_RECORDS = 4
};

static bool is_word_character(char character) {
    return isalnum((unsigned char)character) || character == '_';
}

static const char *find_word(const char *line, const char *word) {
    for (const char *at = line; (at = strstr(at, word)); at++)
        if ((at == line || !is_word_character(at[-1])) && !is_word_character(at[strlen(word)]))
            return at;
    return NULL;
}

/* Whether the word follows a type, as in "unsigned flag:1;" or "char *name;". */
static bool is_declared_at(const char *line, const char *word) {
    size_t before = (size_t)(word - line);
    return before && strchr(word, ';') && strcspn(line, "=.>") > before &&
           !has_prefix(line, "return") && !has_prefix(line, "/") && !has_prefix(line, "*");
}

typedef struct {
    const char *uses, *declarations;
} member_lines;

static void find_lines(const hp_diff *diff, const char *member, member_lines *found) {
    bool is_declared = false;
    HP_EACH (added, &diff->edits.added) {
        const char *word = find_word(added->text, member);
        if (!word)
            continue;
        if (is_declared || !is_declared_at(added->text, word)) {
            const char *use = hp_format(diff->arena, "\n  %s:%zu: %s", added->path,
                                        (size_t)added->line, added->text);
            if (!strstr(found->uses, use))
                found->uses = hp_format(diff->arena, "%s%s", found->uses, use);
            continue;
        }
        const char *declaration =
            hp_format(diff->arena, " %.*s;", (int)strcspn(added->text, ";"), added->text);
        if (!strstr(found->declarations, declaration))
            found->declarations = hp_format(diff->arena, "%s%s", found->declarations, declaration);
        is_declared = true;
    }
}

hp_error *hp_advise_shadow_field(hp_diff *diff, const char *record, const hp_strings *members) {
    member_lines found = {"", ""};
    const char *first = NULL;
    HP_EACH (member, members) {
        /* The members of a new member move along with it. */
        if (first && has_prefix(*member, hp_format(diff->arena, "%s.", member[-1])))
            continue;
        const char *name = strrchr(*member, '.') ? strrchr(*member, '.') + 1 : *member;
        first = first ? first : name;
        find_lines(diff, name, &found);
    }
    if (!*found.declarations || diff->advice.count >= MAX_ADVISED_RECORDS)
        return NULL;
    return strings_add_once(
        diff->arena, &diff->advice,
        hp_format(diff->arena,
                  "The diff uses the new members of %s %s%s\n"
                  "Move them out of it, into a shadow field:\n"
                  "  #include <hotpatch/shadow.h>\n"
                  "  struct extra {%s };\n"
                  "  struct extra *extra = hotpatch_shadow_attach(object, 1, sizeof *extra);\n"
                  "Write extra->%s for object->%s. The field starts as zeros, and is NULL if "
                  "memory runs out.\n"
                  "Call hotpatch_shadow_detach(object, 1) where the object is freed.",
                  record, *found.uses ? "here:" : "nowhere.", found.uses, found.declarations, first,
                  first));
}
