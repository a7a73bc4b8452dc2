#include "client/builder/source/variables.h"

#include "base/range.h"

#include <ctype.h>
#include <string.h>

#define ASSIGNMENTS "= += -= *= /= %= &= |= ^= <<= >>= ++ --"
#define COMPARISONS "== != < <= > >="

enum {
    MAX_ALIAS_DEPTH = 4
};

static const hp_token *token_at(const hp_source *source, size_t index) {
    return &source->tokens.items[index];
}

static bool is_mention(const hp_source *source, size_t index, hp_variable_name variable) {
    if (!hp_token_names(source, index, variable.name))
        return false;
    const hp_function_text *function = hp_function_around(source, index);
    return !variable.function || (function && hp_function_is_called(function, variable.function));
}

/* Whether the name at `index` is being declared, in a statement that has one of these words. */
static bool is_declared_with(const hp_source *source, size_t index, const char *words) {
    bool is_own_declarator = true;
    for (size_t i = index - 1; i > 0; i = hp_min(i, token_at(source, i)->partner) - 1) {
        size_t partner = token_at(source, i)->partner;
        bool ends_code = hp_token_is(source, i, "}") && hp_token_is(source, partner - 1, ") ;");
        if (hp_token_is(source, i, words))
            return true;
        if (hp_token_is(source, i, "; { [") || ends_code ||
            (hp_token_is(source, i, "(") && !hp_token_is(source, i + 1, "*")) ||
            (hp_token_is(source, i, "=") && is_own_declarator))
            return false;
        is_own_declarator &= !hp_token_is(source, i, ",");
    }
    return false;
}

static bool is_in_unnamed_namespace(const hp_source *source, size_t index) {
    size_t open = token_at(source, index)->enclosing;
    return open && hp_token_is(source, open - 1, "namespace");
}

static bool is_declaration(const hp_source *source, size_t index) {
    return is_declared_with(source, index, "static extern const constexpr") ||
           (is_in_unnamed_namespace(source, index) && !hp_token_is(source, index - 1, "= &"));
}

size_t hp_find_static(const hp_source *source, hp_variable_name variable) {
    for (size_t i = 1; i < source->tokens.count; i++)
        if (is_mention(source, i, variable) &&
            (variable.function || !hp_function_around(source, i)) &&
            (is_declared_with(source, i, "static") || is_in_unnamed_namespace(source, i)))
            return i;
    return 0;
}

size_t hp_attribute_offset(const hp_source *source, size_t declaration) {
    size_t end = declaration + 1;
    /* In C++ an initial value may follow the name in parentheses. */
    if (!hp_token_is(source, end, "("))
        while (end + 1 < source->tokens.count && !hp_token_is(source, end, "= , ; {"))
            end = hp_skip_token(source, end);
    return token_at(source, end)->offset;
}

/* A variable with the subscripts, members and parentheses that select from it. */
typedef struct {
    size_t before, after; /* the tokens on either side */
    size_t subscripts;    /* before the first member */
    size_t member;        /* the last one, or 0 */
    bool ends_in_subscript;
} selection;

static selection selection_at(const hp_source *source, size_t name) {
    selection found = {name - 1, .after = name + 1};
    for (;;) {
        if (hp_token_is(source, found.after, "[")) {
            found.subscripts += !found.member;
            found.ends_in_subscript = true;
            found.after = hp_skip_token(source, found.after);
        } else if (hp_token_is(source, found.after, ".")) {
            found.member = found.after + 1;
            found.ends_in_subscript = false;
            found.after += 2;
        } else if (hp_token_is(source, found.before, "(") &&
                   token_at(source, found.before)->partner == found.after &&
                   !hp_token_is_name(source, found.before - 1)) {
            found.before--;
            found.after++;
        } else {
            return found;
        }
    }
}

/* After parentheses that may be a cast, an ampersand counts as taking an address. */
static bool takes_address(const hp_source *source, size_t index) {
    if (!hp_token_is(source, index, "&"))
        return false;
    if (hp_token_is(source, index - 1, ")"))
        return hp_token_is(source, index - 2, "*") || hp_token_is_word(source, index - 2);
    return !hp_token_is_name(source, index - 1) && !hp_token_is(source, index - 1, "]") &&
           !isdigit((unsigned char)*hp_word(source, index - 1));
}

static bool is_write(const hp_source *source, size_t index) {
    selection use = selection_at(source, index);
    /* Compilers turn a short copy into plain stores. */
    bool is_destination = hp_token_is(source, use.before, "(") &&
                          hp_token_is(source, use.before - 1,
                                      "memcpy memmove memset strcpy strncpy __builtin_memcpy "
                                      "__builtin_memset");
    return hp_token_is(source, use.after, ASSIGNMENTS) ||
           hp_token_is(source, use.before, "++ --") || takes_address(source, use.before) ||
           is_destination;
}

static bool is_unevaluated(const hp_source *source, size_t index) {
    while (hp_token_is(source, index - 1, "*") && index > 1)
        index--;
    for (; index; index = token_at(source, index)->enclosing)
        if (hp_token_is(source, index - 1, "sizeof typeof __typeof __typeof__ decltype"))
            return true;
    return false;
}

/* Whether the source defines a function of this name with a reference that is not const. */
static bool takes_reference(const hp_source *source, const char *name) {
    HP_EACH (function, &source->functions) {
        bool is_const = false;
        for (size_t i = function->head; strcmp(function->name, name) == 0 && i < function->open;
             i++) {
            is_const =
                hp_token_is(source, i, "const") || (is_const && !hp_token_is(source, i, ", ("));
            if (hp_token_is(source, i, "& &&") && !is_const)
                return true;
        }
    }
    return false;
}

/* Whether other code gets access to it: an array decays, or C++ binds a reference or calls a
 * method. */
static bool is_handed_out(const hp_source *source, size_t index, bool is_array) {
    selection use = selection_at(source, index);
    size_t open = token_at(source, use.before + 1)->enclosing;
    bool is_argument = hp_token_is(source, open, "(") && hp_token_is(source, use.after, ", )");
    bool is_bound =
        hp_token_is(source, use.before, "= :") && hp_token_is(source, use.before - 2, "& &&");
    return (is_array && !use.subscripts && !is_unevaluated(source, index)) || is_bound ||
           (use.member && hp_token_is(source, use.after, "(")) ||
           (is_argument && takes_reference(source, hp_word(source, open - 1)));
}

bool hp_may_be_written(const hp_source *source, hp_variable_name variable) {
    size_t declaration = hp_find_static(source, variable);
    bool is_array = hp_token_is(source, declaration + 1, "[");
    if (is_declared_with(source, declaration, "constexpr") ||
        hp_token_is(source, declaration - 1, "const") ||
        (hp_token_is(source, declaration - 2, "const") &&
         !hp_token_is(source, declaration - 1, "*")))
        return false;
    for (size_t i = 1; i < source->tokens.count; i++)
        if (is_mention(source, i, variable) && hp_function_around(source, i) &&
            (is_write(source, i) || is_handed_out(source, i, is_array)) &&
            !is_declaration(source, i))
            return true;
    return false;
}

bool hp_function_may_write(const hp_source *source, const char *function, const char *variable) {
    bool is_array = false;
    for (size_t i = 1; i < source->tokens.count; i++) {
        if (!hp_token_names(source, i, variable))
            continue;
        is_array |= hp_token_is(source, i + 1, "[");
        if (!is_mention(source, i, (hp_variable_name){variable, function}))
            continue;
        /* A member may be an array. */
        if (is_write(source, i) ||
            is_handed_out(source, i, is_array || selection_at(source, i).member))
            return true;
    }
    return false;
}

bool hp_is_measured(const hp_source *source, hp_variable_name array) {
    for (size_t i = 1; i < source->tokens.count; i++)
        if (is_mention(source, i, array) &&
            (is_unevaluated(source, i) || hp_token_is(source, i - 2, "strlen __builtin_strlen")))
            return true;
    return false;
}

/* Whether the selection is a pointer into the table, rather than a value from it. */
static bool yields_pointer(const hp_source *source, selection use, const hp_table_type *type) {
    if (takes_address(source, use.before) || use.subscripts < type->dimensions)
        return true;
    /* C++ may bind a reference to a whole record, or call one of its methods. */
    if (!use.member)
        return type->holds_objects;
    return hp_token_is(source, use.after, "(")
               ? type->holds_objects
               : !use.ends_in_subscript &&
                     hp_is_among(&type->array_members, hp_word(source, use.member));
}

/* Whether the pointer is only compared, subtracted from another, or lent to the C library. */
static bool is_used_up(const hp_source *source, size_t before, size_t after) {
    size_t open = token_at(source, before + 1)->enclosing;
    return hp_token_is(source, before, COMPARISONS " - !") ||
           hp_token_is(source, after, COMPARISONS " && || ?") ||
           (hp_token_is(source, open, "(") &&
            hp_token_is(
                source, open - 1,
                "if while memcmp memcpy memmove strcmp strncmp strcasecmp strncasecmp strcpy "
                "strncpy strlen strspn strcspn printf fprintf snprintf fputs fwrite write") &&
            hp_token_is(source, before, "( ,"));
}

/* The clauses of a `for` count as statements. */
static bool begins_statement(const hp_source *source, size_t index) {
    size_t open = token_at(source, index)->enclosing;
    if (hp_token_is(source, open, "("))
        return hp_token_is(source, open - 1, "for") && hp_token_is(source, index - 1, "( ; ,");
    return hp_token_is(source, index - 1, "; { } else") ||
           (hp_token_is(source, index - 1, ")") &&
            hp_token_is(source, token_at(source, index - 1)->partner - 1, "if for while"));
}

static size_t first_mention(const hp_source *source, const hp_function_text *function,
                            const char *name) {
    size_t first = function->open;
    while (first < function->close && !hp_token_names(source, first, name))
        first++;
    return first;
}

/* Whether the token is a statement's assignment to a pointer that lives in this call's frame. */
static bool assigns_to_local(const hp_source *source, size_t sign) {
    const hp_function_text *function = hp_function_around(source, sign);
    if (!function || !hp_token_is(source, sign, "=") || !hp_token_is_name(source, sign - 1))
        return false;
    size_t first = first_mention(source, function, hp_word(source, sign - 1));
    bool is_declared =
        hp_token_is(source, first - 1, "*") &&
        (hp_token_is_word(source, first - 2) || hp_token_is(source, first - 2, ",")) &&
        !hp_token_is(source, first - 2, "return else do") &&
        !is_declared_with(source, first, "static extern __thread thread_local");
    return is_declared && (first == sign - 1 || begins_statement(source, sign - 1));
}

/* Like selection_at for a local pointer, whose first *, -> or subscript stands for the table's. */
static selection selection_through(const hp_source *source, size_t name) {
    bool has_star = hp_token_is(source, name - 1, "*");
    size_t member = hp_token_is(source, name + 1, "->") ? name + 2 : 0;
    size_t before = name - 1;
    if (has_star && hp_token_is(source, name + 1, ")") && hp_token_is(source, name + 2, ".")) {
        member = name + 3;
        before = name - 3;
    }
    selection use = selection_at(source, member ? member : name);
    if (member)
        return (selection){before, use.after, 1, use.member ? use.member : member,
                           use.ends_in_subscript};
    use.subscripts += has_star;
    use.before -= has_star && use.before == before;
    return use;
}

/* Whether a statement of its own moves the pointer or assigns to it. */
static bool is_stepped(const hp_source *source, size_t name) {
    size_t before = name - 1 - hp_token_is(source, name - 1, "++ --");
    return begins_statement(source, before + 1) &&
           (before < name - 1 || hp_token_is(source, name + 1, "++ -- += -= ="));
}

/* Whether a pointer into the table may outlast the call that makes this use of it. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_ALIAS_DEPTH
static bool may_escape(const hp_source *source, selection use, const hp_table_type *type,
                       int depth) {
    if (!yields_pointer(source, use, type))
        return false;
    size_t before = use.before - takes_address(source, use.before);
    if (is_used_up(source, before, use.after))
        return false;
    if (depth == MAX_ALIAS_DEPTH || type->dimensions != 1 || !assigns_to_local(source, before))
        return true;
    const hp_function_text *function = hp_function_around(source, before);
    const char *local = hp_word(source, before - 1);
    for (size_t i = first_mention(source, function, local) + 1; i < function->close; i++)
        if (hp_token_names(source, i, local) && !is_unevaluated(source, i) &&
            !is_stepped(source, i) &&
            may_escape(source, selection_through(source, i), type, depth + 1))
            return true;
    return false;
}

const hp_token *hp_find_pointer_use(const hp_source *source, hp_variable_name variable,
                                    const hp_table_type *type) {
    for (size_t i = 1; i < source->tokens.count; i++)
        if (is_mention(source, i, variable) && !is_unevaluated(source, i) &&
            !is_declaration(source, i) && may_escape(source, selection_at(source, i), type, 0))
            return token_at(source, i);
    return NULL;
}

bool hp_is_address_compared(const hp_source *source, hp_variable_name array) {
    for (size_t i = 1; i < source->tokens.count; i++) {
        if (!is_mention(source, i, array) || is_unevaluated(source, i))
            continue;
        selection use = selection_at(source, i);
        bool has_ampersand = takes_address(source, use.before);
        size_t before = use.before - has_ampersand;
        if (hp_token_is(source, before, ")")) /* a cast */
            before = token_at(source, before)->partner - 1;
        if ((has_ampersand || !use.subscripts) && !hp_token_is(source, before, "*") &&
            (hp_token_is(source, before, COMPARISONS " -") ||
             hp_token_is(source, use.after, COMPARISONS)))
            return true;
    }
    return false;
}

typedef struct {
    const hp_source *source;
    const hp_function_text *function;
    int depth;
} label_search;

static bool is_fresh_label(label_search search, size_t from);

/* Whether a variable holds only labels of the running call's own code. It must be declared in the
 * function. A static must keep its initial value, and then it is copied with the function. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_ALIAS_DEPTH
static bool holds_fresh_labels(label_search search, const char *name) {
    const hp_source *source = search.source;
    size_t declaration = 0;
    if (++search.depth > MAX_ALIAS_DEPTH)
        return false;
    for (size_t i = search.function->open; i < search.function->close; i++) {
        if (!hp_token_names(source, i, name))
            continue;
        selection use = selection_at(source, i);
        if (!declaration && !is_declared_with(source, i, "void static const auto int"))
            return false;
        declaration = declaration ? declaration : i;
        bool is_static = is_declared_with(source, declaration, "static extern");
        bool is_assigned = hp_token_is(source, use.after, "=");
        if (i > declaration && is_write(source, i) && (is_static || !is_assigned))
            return false;
        if (is_assigned ? !is_fresh_label(search, use.after + 1) : i == declaration && is_static)
            return false;
    }
    return declaration != 0;
}

/* Whether the expression that begins here is made of labels, and of variables that hold only those.
 * Subscripts and the conditions of ?: may be anything. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_ALIAS_DEPTH
static bool is_fresh_label(label_search search, size_t from) {
    const hp_source *source = search.source;
    size_t end = hp_find_token(source, from, "; ,");
    for (size_t i = from; i < end; i++) {
        size_t question = i == from || hp_token_is(source, i - 1, "( :")
                              ? hp_find_token(source, i, "? ; ,")
                              : end;
        if (question < end && hp_token_is(source, question, "?"))
            i = question;
        else if (hp_token_is(source, i, "["))
            i = token_at(source, i)->partner;
        else if (hp_token_is_name(source, i) && !hp_token_is(source, i - 1, "&&") &&
                 !holds_fresh_labels(search, hp_word(source, i)))
            return false;
    }
    return true;
}

bool hp_jumps_to_stored_label(const hp_source *source, const hp_function_text *function) {
    const char *checked = ""; /* an interpreter jumps through one table hundreds of times */
    for (size_t i = function->open; i < function->close; i++) {
        if (!hp_token_is(source, i, "goto") || !hp_token_is(source, i + 1, "*"))
            continue;
        bool is_lookup = hp_token_is(source, i + 3, "[") &&
                         hp_token_is(source, hp_skip_token(source, i + 3), ";");
        if (is_lookup && hp_token_names(source, i + 2, checked))
            continue;
        if (!is_fresh_label((label_search){source, function, 0}, i + 2))
            return true;
        checked = is_lookup ? hp_word(source, i + 2) : checked;
    }
    return false;
}
