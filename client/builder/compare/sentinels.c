/* A literal has no symbol, so the patch brings its own copy, at another address. That matters where
 * the source tells a literal by its address, as in `if (name != DEFAULT) free(name)`. */
#include "client/builder/compare/diff.h"

#include <string.h>

#define FUNCTION_NAMES "__func__ __FUNCTION__ __PRETTY_FUNCTION__"

/* A name that stands for the literal at the token `value`. */
typedef struct {
    const char *name;
    size_t value;
} alias;

typedef HP_VECTOR(alias) aliases;

static bool is_string(const hp_source *source, size_t index) {
    return *hp_word(source, index) == '"';
}

/* Skips the casts and the opening parentheses before an operand. */
static size_t operand_from(const hp_source *source, size_t index) {
    while (hp_token_is(source, index, "(")) {
        size_t after = hp_skip_token(source, index);
        index = hp_token_is(source, after - 2, "*") ? after : index + 1;
    }
    return index;
}

/* Skips closing parentheses, but not those of a call. */
static size_t operand_before(const hp_source *source, size_t index) {
    for (; hp_token_is(source, index, ")"); index--) {
        size_t callee = source->tokens.items[index].partner - 1;
        if (hp_token_is_name(source, callee) || hp_token_is(source, callee, "sizeof ]") ||
            (hp_token_is(source, callee, ")") && !hp_token_is(source, callee - 1, "*")))
            break;
    }
    return index;
}

static bool is_compound_literal(const hp_source *source, size_t index) {
    return hp_token_is(source, index, "&") && hp_token_is(source, index + 1, "(") &&
           hp_token_is(source, hp_skip_token(source, index + 1), "{");
}

/* The compiler puts the literal in the place of a pointer that never changes. */
static hp_error *list_aliases(hp_arena *arena, const hp_source *source, aliases *all) {
    for (size_t i = 2; i < source->tokens.count; i++) {
        if (!hp_token_is(source, i, "=") || !hp_token_is(source, i - 2, "* const"))
            continue;
        alias one = {hp_word(source, i - 1), operand_from(source, i + 1)};
        const hp_function_text *function = hp_function_around(source, i);
        hp_variable_name variable = {one.name, function ? function->name : NULL};
        if (!is_string(source, one.value) && !is_compound_literal(source, one.value))
            continue;
        if (hp_token_is(source, i - 2, "const") ||
            (hp_find_static(source, variable) == i - 1 && !hp_may_be_written(source, variable)))
            HP_PUSH(arena, all, one);
    }
    return NULL;
}

/* The token of the literal that the operand stands for, or 0. */
static size_t literal_at(const hp_source *source, const aliases *all, size_t operand) {
    if (hp_token_is(source, operand - 1, "*") || hp_token_is(source, operand + 1, "[ -> . ("))
        return 0;
    if (is_string(source, operand) || hp_token_is(source, operand, FUNCTION_NAMES))
        return operand;
    HP_EACH (one, all)
        if (hp_token_names(source, operand, one->name))
            return one->value;
    return 0;
}

/* Escapes are not decoded, so the text before the first one decides. */
static bool holds(const hp_atom *atom, const hp_source *source, size_t literal) {
    const char *text = hp_word(source, literal);
    if (atom->kind != HP_ATOM_DATA || atom->is_running || !atom->section->bytes)
        return false;
    if (*text == '&')
        return hp_is_compound_literal(atom);
    if (*text != '"')
        text = hp_function_around(source, literal) ? hp_function_around(source, literal)->name : "";
    else
        text++;
    size_t length = strcspn(text, "\\\"");
    const uint8_t *bytes = atom->section->bytes + atom->range.start;
    if (!atom->is_part || length >= hp_size(atom->range) || memcmp(bytes, text, length) != 0)
        return false;
    return !bytes[length] || text[length] == '\\' || is_string(source, literal + 1);
}

static hp_error *warn_if_copied(hp_diff *diff, const hp_source *source, const hp_token *comparison,
                                size_t literal) {
    hp_arena *arena = diff->arena;
    HP_EACH (atom, &diff->carried)
        if (holds(*atom, source, literal))
            return strings_add_once(
                arena, &diff->summary->warnings,
                hp_format(arena,
                          "%s:%u compares a pointer with the address of a literal, and the patch "
                          "has its own copy of that; a pointer that was stored on the other side "
                          "of an apply or a revert is not equal to it",
                          comparison->file, comparison->line));
    return NULL;
}

static hp_error *check_unit(hp_diff *diff, const hp_unit *unit) {
    HP_SCRATCH(scratch);
    hp_source source;
    aliases all = {0};
    /* In C++ such a comparison is mostly that of a string class. */
    bool is_c = has_suffix(unit->source, ".c");
    HP_TRY(hp_source_read(&scratch, unit->text_path, &source));
    HP_TRY(list_aliases(&scratch, &source, &all));
    for (size_t i = 1; i < source.tokens.count; i++) {
        if (!hp_token_is(&source, i, "== !="))
            continue;
        size_t sides[] = {operand_before(&source, i - 1), operand_from(&source, i + 1)};
        for (size_t side = 0; side < HP_COUNT(sides); side++) {
            size_t literal = literal_at(&source, &all, sides[side]);
            if (literal && (is_c || literal != sides[side]) &&
                !hp_token_is(&source, sides[1 - side], "0 NULL nullptr __null"))
                HP_TRY(warn_if_copied(diff, &source, &source.tokens.items[i], literal));
        }
    }
    return NULL;
}

hp_error *hp_check_sentinels(hp_diff *diff) {
    HP_EACH (pair, &diff->pairs)
        if ((*pair)->after.text_path)
            HP_TRY(check_unit(diff, &(*pair)->after));
    return NULL;
}
