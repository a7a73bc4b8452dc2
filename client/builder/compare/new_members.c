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

static bool is_comment(const char *line) {
    return has_prefix(line, "/*") || has_prefix(line, "//") || has_prefix(line, "* ");
}

/* Whether the line declares it, as "unsigned flag:1;" and "char *name;" do. */
static bool declares(const char *line, const char *member) {
    const char *word = find_word(line, member);
    size_t before = word ? (size_t)(word - line) : 0;
    bool is_function_pointer = before > 1 && has_prefix(word - 2, "(*");
    return before && strchr(word, ';') && !has_prefix(line, "return") && *line != '*' &&
           strcspn(line, is_function_pointer ? "=.>" : "=.>(") > before;
}

static const char *start_of_statement(const char *line, const char *within) {
    while (within > line && !strchr("{;", within[-1]))
        within--;
    return within + strspn(within, " \t");
}

/* The start of an expression such as a->b[i].c that ends here, or `end` if it is more complex. */
static const char *start_of_object(const char *line, const char *end) {
    const char *at = end;
    for (int depth = 0; at > line; at--) {
        depth += (at[-1] == ']') - (at[-1] == '[');
        if (at - line > 1 && has_prefix(at - 2, "->"))
            at--;
        else if (depth < 0 || (!depth && !is_word_character(at[-1]) && !strchr(".[", at[-1])))
            break;
    }
    return is_word_character(*at) ? at : end;
}

/* Turns each object->member into extra(object)->member. `is_used` is set if there is any. */
static const char *rewrite(hp_arena *arena, const char *line, const char *member, bool *is_used) {
    const char *done = "";
    for (const char *word = line; (word = find_word(word, member)); word += strlen(member)) {
        bool has_arrow = word - line > 1 && has_prefix(word - 2, "->");
        if (!has_arrow && (word == line || word[-1] != '.'))
            continue;
        const char *end = word - (has_arrow ? 2 : 1);
        const char *object = start_of_object(line, end);
        *is_used = true;
        if (object == end)
            continue;
        done = hp_format(arena, "%s%.*sextra(%s%.*s)->", done, (int)(object - line), line,
                         has_arrow ? "" : "&", (int)(end - object), object);
        line = word;
    }
    return hp_format(arena, "%s%s", done, line);
}

typedef struct {
    hp_arena *arena;
    hp_strings names;
    hp_strings declared;
    const char *uses, *declarations;
} new_members;

static hp_error *note_line(new_members *found, const hp_added_line *added) {
    hp_arena *arena = found->arena;
    const char *edited = added->text;
    bool is_used = false;
    const char *declaration = NULL;
    HP_EACH (name, &found->names) {
        if (declares(added->text, *name) && !strings_have(&found->declared, *name)) {
            HP_PUSH(arena, &found->declared, *name);
            declaration = start_of_statement(added->text, find_word(added->text, *name));
        }
        edited = rewrite(arena, edited, *name, &is_used);
        /* A C++ method names its members without an object. */
        is_used |= !has_suffix(added->path, ".c") && find_word(added->text, *name);
    }
    if (declaration)
        found->declarations = hp_format(arena, "%s %.*s;", found->declarations,
                                        (int)strcspn(declaration, ";"), declaration);
    else if (is_used)
        found->uses =
            hp_format(arena, "%s\n  %s:%zu: %s%s%s", found->uses, added->path, (size_t)added->line,
                      added->text, strcmp(edited, added->text) != 0 ? "\n    becomes: " : "",
                      strcmp(edited, added->text) != 0 ? edited : "");
    return NULL;
}

hp_error *hp_advise_shadow_field(hp_diff *diff, const char *record, const hp_strings *members) {
    hp_arena *arena = diff->arena;
    new_members found = {arena, .uses = "", .declarations = ""};
    const char *outer = NULL;
    HP_EACH (member, members) {
        /* The members of a new member move along with it. */
        if (outer && has_prefix(*member, hp_format(arena, "%s.", outer)))
            continue;
        outer = *member;
        APPEND(arena, &found.names, strrchr(outer, '.') ? strrchr(outer, '.') + 1 : outer);
    }
    HP_EACH (added, &diff->edits.added)
        if (!is_comment(added->text))
            HP_TRY(note_line(&found, added));
    if ((!*found.declarations && !*found.uses) || diff->advice.count >= MAX_ADVISED_RECORDS)
        return NULL;
    return strings_add_once(
        arena, &diff->advice,
        hp_format(arena,
                  "Move the new members of %s out of it, into a shadow field:\n"
                  "  #include <hotpatch/shadow.h>\n"
                  "  struct extra {%s };\n"
                  "  static struct extra *extra(const void *object) {\n"
                  "      return hotpatch_shadow_attach(object, 1, sizeof(struct extra));\n"
                  "  }\n"
                  "The field starts as zeros, and is NULL if memory runs out. Where the object is "
                  "freed, call hotpatch_shadow_detach(object, 1). If the object has a field 1 "
                  "already, take "
                  "another number. The diff uses the members %s%s",
                  record, *found.declarations ? found.declarations : " ...",
                  *found.uses ? "here:" : "nowhere.", found.uses));
}
