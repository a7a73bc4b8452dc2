#include "client/builder/source/frees.h"

#include "base/range.h"

#include <string.h>

enum {
    MAX_NESTING = 1000,
    MAX_COPIES = 4,
    MAX_WRAPPER_TOKENS = 80
};

/* Ranges here are of token indices. */
typedef struct {
    hp_range tokens;
    bool is_negated;
    hp_range subject; /* what the switch tests, if the tokens are case labels */
} open_condition;

/* A condition under which a local variable was assigned. A free through that local depends on it.
 */
typedef struct {
    hp_range statement;
    open_condition condition;
} copy_condition;

/* A function of the source that frees one of its parameters or its parts, whatever it is called. */
typedef struct {
    const char *name;
    size_t parameter;
    hp_free_kind kind;
} wrapper;

typedef struct {
    hp_range argument; /* empty if the token frees nothing */
    hp_free_kind kind;
} freeing_call;

typedef struct {
    hp_arena *arena;
    const hp_source *source;
    const hp_function_text *function;
    HP_VECTOR(wrapper) wrappers;
    HP_VECTOR(open_condition) conditions; /* those that hold at the current statement */
    HP_VECTOR(copy_condition) copies;     /* of the current function */
    hp_free_sites *sites;
    const char *callee; /* of the current call */
    hp_range subject;   /* of the innermost switch */
    int depth;
    bool has_left; /* the latest statement was a jump or a return */
} free_search;

static size_t partner_of(const hp_source *source, size_t index) {
    return source->tokens.items[index].partner;
}

/* Strips parentheses, casts and a leading ampersand. */
static hp_range bare(const hp_source *source, hp_range range) {
    while (hp_size(range) > 1 && hp_token_is(source, range.start, "( &")) {
        size_t after = hp_skip_token(source, range.start);
        if (after == range.end)
            range = (hp_range){range.start + 1, range.end - 1};
        else if (hp_token_is_word(source, after) || hp_token_is(source, after, "("))
            range.start = after;
        else
            break;
    }
    return range;
}

/* The variable at the start of an expression such as (a)->b[i].c, or 0 for any other kind. */
static size_t root_of(const hp_source *source, hp_range range) {
    size_t root = range.start;
    while (hp_token_is(source, root, "( *"))
        root++;
    for (size_t i = root + 1; i < range.end; i = hp_skip_token(source, i))
        if (!hp_token_is(source, i, "-> . [ )") && !hp_token_is(source, i - 1, "-> ."))
            return 0;
    return root < range.end && hp_token_is_name(source, root) ? root : 0;
}

typedef enum {
    ALL_TOKENS,
    WITHOUT_NULL_TESTS,
    NAMES_ONLY
} spelling;

static const char *spell(const free_search *search, hp_range range, const char *root,
                         spelling how) {
    const hp_source *source = search->source;
    const char *text = "";
    for (size_t i = range.start; i < range.end; i++) {
        if (hp_token_is(source, i, "( )") || (how == NAMES_ONLY && !hp_token_is_name(source, i)) ||
            (how == WITHOUT_NULL_TESTS &&
             hp_token_is(source, i, "! == != , void * 0 1 NULL nullptr __null __builtin_expect")))
            continue;
        text = hp_format(search->arena, "%s%s%s", text, how == NAMES_ONLY ? " " : "",
                         hp_token_names(source, i, root) ? "$" : hp_word(source, i));
    }
    return text;
}

/* The type's name if the function declares this variable, "" if that cannot be told, else NULL. */
static const char *local_type(const free_search *search, const char *name) {
    const hp_source *source = search->source;
    for (size_t i = search->function->head; i < search->function->close; i++) {
        if (!hp_token_names(source, i, name))
            continue;
        size_t type = i - 1;
        while (hp_token_is(source, type, "* & const volatile restrict __restrict"))
            type--;
        if (hp_token_is_word(source, type) && !hp_token_is(source, type, "return else delete"))
            return hp_word(source, type);
        bool is_in_list = hp_token_is(source, type, ",") &&
                          hp_token_is(source, source->tokens.items[i].enclosing, "{");
        return is_in_list ? "" : NULL;
    }
    return NULL;
}

/* What was last assigned, before this token, to a local variable. Empty if nothing was. */
static hp_range value_of(const free_search *search, const char *name, size_t before) {
    const hp_source *source = search->source;
    for (size_t i = before - 1; i > search->function->open; i--)
        if (hp_token_names(source, i, name) && hp_token_is(source, i + 1, "="))
            return bare(source, (hp_range){i + 2, hp_find_token(source, i + 2, "; ,")});
    return (hp_range){0};
}

/* Whether the function has itself allocated the owner, or stored a new value in the member. */
static bool is_made_here(const free_search *search, hp_range freed, size_t root) {
    const hp_source *source = search->source;
    const char *name = hp_word(source, root);
    const char *path = spell(search, freed, name, ALL_TOKENS);
    const char *origin = spell(search, value_of(search, name, root), "", NAMES_ONLY);
    if (hp_size(freed) > 1 && strcasestr(origin, "alloc"))
        return true;
    for (size_t i = search->function->open; i < freed.start; i++) {
        size_t end = i + hp_size(freed);
        if (hp_token_names(source, i, name) && hp_token_is(source, end, "=") &&
            hp_find_token(source, end, ";") < freed.start &&
            strcmp(spell(search, (hp_range){i, end}, name, ALL_TOKENS), path) == 0 &&
            *spell(search, (hp_range){end + 1, hp_find_token(source, end, ";")}, name,
                   WITHOUT_NULL_TESTS))
            return true;
    }
    return false;
}

static hp_range argument_at(const hp_source *source, size_t open, size_t position) {
    size_t start = open + 1;
    for (; position && start < partner_of(source, open); position--)
        start = hp_find_token(source, start, ",") + 1;
    return start < partner_of(source, open) ? (hp_range){start, hp_find_token(source, start, ",")}
                                            : (hp_range){0};
}

/* The position of the parameter that the token names, or SIZE_MAX. */
static size_t parameter_named(const free_search *search, size_t token) {
    const hp_source *source = search->source;
    size_t open = search->function->head;
    while (open < search->function->open && !hp_token_names(source, open, search->function->name))
        open++;
    hp_range parameter;
    for (size_t i = 0; hp_size(parameter = argument_at(source, open + 1, i)); i++)
        if (hp_token_names(source, parameter.end - 1, hp_word(source, token)))
            return i;
    return SIZE_MAX;
}

/* Only state that outlasts the call can say who owns a pointer: the owner's own, or a global. */
static bool tests_lasting_state(const free_search *search, hp_range condition, const char *root) {
    const hp_source *source = search->source;
    for (size_t i = condition.start; i < condition.end; i++) {
        const char *name = hp_word(source, i);
        if (!hp_token_is_name(source, i) || !hp_token_names(source, i, name) ||
            hp_token_is(source, i + 1, "(") || hp_token_is(source, i, "NULL"))
            continue;
        size_t origin = root_of(source, value_of(search, name, i));
        if (strcmp(name, root) == 0 || !local_type(search, name) ||
            (origin && hp_token_names(source, origin, root)))
            return true;
    }
    return false;
}

/* The call names the member `freed`, or a local copy of it. */
static hp_error *add_site(const free_search *search, freeing_call call, hp_range freed,
                          const char *root, const char *type) {
    hp_arena *arena = search->arena;
    hp_free_site site = {
        spell(search, freed, type ? root : "", ALL_TOKENS),
        hp_format(arena, "%s", type ? type : ""), spell(search, freed, "", ALL_TOKENS),
        .function = hp_format(arena, "%s", search->function->name), .kind = call.kind};
    if (is_word_of(search->callee, "free delete munmap close fclose closedir dlclose"))
        site.deallocator = hp_format(arena, "%s", search->callee);
    const char *pointer = spell(search, freed, root, WITHOUT_NULL_TESTS);
    const char *copy = spell(search, call.argument, root, WITHOUT_NULL_TESTS);
    HP_VECTOR(open_condition) all = {0};
    HP_EACH (open, &search->conditions)
        HP_PUSH(arena, &all, *open);
    HP_EACH (earlier, &search->copies)
        if (hp_contains(earlier->statement, freed.start))
            HP_PUSH(arena, &all, earlier->condition);
    HP_EACH (open, &all) {
        /* A function that ends by clearing up does so more often when it rejects less input. */
        if (call.kind == HP_CLEARS_UP && open->is_negated)
            continue;
        const char *tested = spell(search, open->tokens, root, WITHOUT_NULL_TESTS);
        bool is_null_test = strcmp(tested, copy) == 0 ||
                            (has_prefix(pointer, tested) && strchr("-.[", pointer[strlen(tested)]));
        /* A caller may pass a flag that says whether the object owns the member. */
        hp_range flag = bare(search->source, open->tokens);
        bool is_flag = hp_size(flag) == 1 && parameter_named(search, flag.start) != SIZE_MAX;
        bool is_case = hp_size(open->subject);
        if (is_case ? tests_lasting_state(search, open->subject, root)
                    : !is_null_test && (is_flag || tests_lasting_state(search, open->tokens, root)))
            HP_PUSH(arena, &site.conditions,
                    (hp_free_condition){spell(search, open->tokens, root, ALL_TOKENS),
                                        spell(search, open->tokens, root, NAMES_ONLY),
                                        open->is_negated, is_case});
    }
    HP_PUSH(arena, search->sites, site);
    return NULL;
}

static hp_error *note_freed(const free_search *search, freeing_call call) {
    const hp_source *source = search->source;
    hp_range freed = call.argument;
    for (int i = 0; i < MAX_COPIES && hp_size(freed) == 1; i++) {
        const char *name = hp_word(source, freed.start);
        const char *type = local_type(search, name);
        if (!type)
            break;
        hp_range value = value_of(search, name, freed.start);
        if (!hp_size(value) && call.kind != HP_RESIZES &&
            parameter_named(search, freed.start) != SIZE_MAX)
            return add_site(search, (freeing_call){call.argument, HP_CLEARS_UP}, freed, name, type);
        freed = value;
    }
    size_t root = root_of(source, freed);
    if (!root)
        return NULL;
    const char *type = local_type(search, hp_word(source, root));
    const char *path = spell(search, freed, "", ALL_TOKENS);
    bool is_local = type && !strstr(path, "->") && *path != '*';
    return is_local || is_made_here(search, freed, root)
               ? NULL
               : add_site(search, call, freed, hp_word(source, root), type);
}

static bool is_deallocator(const char *name) {
    static const char *const parts[] = {"dealloc", "destroy", "dispose",
                                        "delete",  "unref",   "decref"};
    for (size_t i = 0; i < HP_COUNT(parts); i++)
        if (strcasestr(name, parts[i]))
            return true;
    return (strcasestr(name, "free") && !strcasestr(name, "freeze")) ||
           (strcasestr(name, "release") && !strcasestr(name, "lock") && !strcasestr(name, "mutex"));
}

/* An allocator's context comes first, and constants last, so the last variable is what is freed. */
static hp_range freed_argument(const hp_source *source, size_t open) {
    hp_range found = {0};
    for (size_t i = open + 1; i < partner_of(source, open); i = hp_find_token(source, i, ",") + 1) {
        hp_range argument = bare(source, (hp_range){i, hp_find_token(source, i, ",")});
        if (root_of(source, argument) && !hp_token_is(source, argument.start, "NULL __func__"))
            found = argument;
    }
    return found;
}

/* What the call or the `delete` at this token frees. */
static freeing_call call_at(const free_search *search, size_t index) {
    const hp_source *source = search->source;
    const char *name = hp_word(source, index);
    size_t next = index + 1;
    if (strcmp(name, "delete") == 0) {
        next = hp_token_is(source, next, "[") ? hp_skip_token(source, next) : next;
        return (freeing_call){bare(source, (hp_range){next, hp_find_token(source, next, "; ,")}),
                              HP_FREES};
    }
    next += *hp_word(source, next) == ')';
    if (*hp_word(source, next) != '(' || !hp_token_is_word(source, index))
        return (freeing_call){0};
    HP_EACH (known, &search->wrappers)
        if (hp_token_names(source, index, known->name))
            return (freeing_call){bare(source, argument_at(source, next, known->parameter)),
                                  known->kind};
    if (is_word_of(name, "realloc reallocarray mremap munmap close fclose closedir dlclose"))
        return (freeing_call){bare(source, argument_at(source, next, 0)),
                              has_prefix(name, "realloc") || has_prefix(name, "mremap") ? HP_RESIZES
                                                                                        : HP_FREES};
    return (freeing_call){is_deallocator(name) ? freed_argument(source, next) : (hp_range){0},
                          HP_FREES};
}

static hp_error *search_expression(free_search *search, hp_range range) {
    size_t known = search->conditions.count;
    size_t question = hp_find_token(search->source, range.start, "? ;");
    for (size_t i = range.start; i < range.end; i++) {
        freeing_call call = call_at(search, i);
        search->callee = hp_word(search->source, i);
        if (hp_size(call.argument))
            HP_TRY(note_freed(search, call));
        if (i == question)
            HP_PUSH(search->arena, &search->conditions,
                    (open_condition){.tokens = {range.start, i}});
    }
    search->conditions.count = known;
    return NULL;
}

/* A longer function that frees its parameter mostly does so only when it fails. */
static hp_error *note_wrapper(free_search *search) {
    const hp_function_text *function = search->function;
    wrapper found = {function->name, SIZE_MAX, HP_CLEARS_UP};
    if (function->close - function->open >= MAX_WRAPPER_TOKENS)
        return NULL;
    for (size_t i = function->open; i < function->close && found.kind == HP_CLEARS_UP; i++) {
        freeing_call call = call_at(search, i);
        size_t root = root_of(search->source, call.argument);
        size_t position = root ? parameter_named(search, root) : SIZE_MAX;
        if (position != SIZE_MAX)
            found = (wrapper){function->name, position,
                              root + 1 == call.argument.end ? call.kind : HP_CLEARS_UP};
    }
    /* A function that is named as a deallocator is taken at its word. */
    if (found.parameter != SIZE_MAX && (found.kind != HP_CLEARS_UP || !is_deallocator(found.name)))
        HP_PUSH(search->arena, &search->wrappers, found);
    return NULL;
}

/* Splits the condition into parts that must all hold. */
static hp_error *assume(free_search *search, open_condition whole) {
    const hp_source *source = search->source;
    hp_range range = whole.tokens;
    while (hp_token_is(source, range.start, "(") && hp_skip_token(source, range.start) == range.end)
        range = (hp_range){range.start + 1, range.end - 1};
    bool is_indivisible = !whole.is_negated && hp_find_token(source, range.start, "||") < range.end;
    for (size_t i = range.start; i < range.end;) {
        size_t end =
            is_indivisible ? range.end : hp_find_token(source, i, whole.is_negated ? "||" : "&&");
        HP_PUSH(search->arena, &search->conditions,
                (open_condition){{i, end}, .is_negated = whole.is_negated});
        i = end + 1;
    }
    return NULL;
}

static hp_error *search_statement(free_search *search, size_t *at, size_t outer);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING
static hp_error *search_if(free_search *search, size_t *at) {
    const hp_source *source = search->source;
    size_t known = search->conditions.count;
    hp_range condition = {*at + 1, hp_skip_token(source, *at + 1)};
    *at = condition.end;
    HP_TRY(assume(search, (open_condition){condition, .is_negated = false}));
    HP_TRY(search_statement(search, at, search->conditions.count));
    bool has_left = search->has_left;
    search->conditions.count = known;
    HP_TRY(assume(search, (open_condition){condition, .is_negated = true}));
    size_t with_negation = search->conditions.count;
    if (hp_token_is(source, *at, "else")) {
        ++*at;
        HP_TRY(search_statement(search, at, with_negation));
    }
    /* After an early exit, the rest of the block depends on the condition too. */
    search->conditions.count = has_left ? with_negation : known;
    search->has_left = false;
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING
static hp_error *search_block(free_search *search, size_t *at) {
    size_t known = search->conditions.count;
    size_t close = partner_of(search->source, *at);
    for (++*at; *at < close;)
        HP_TRY(search_statement(search, at, known));
    search->conditions.count = known;
    *at = close + 1;
    return NULL;
}

/* Moves `at` past one statement. `outer` counts the conditions that hold for the whole block. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING
static hp_error *search_statement(free_search *search, size_t *at, size_t outer) {
    const hp_source *source = search->source;
    size_t start = *at;
    bool may_nest = ++search->depth < MAX_NESTING;
    search->has_left = false;
    if (may_nest && hp_token_is(source, start, "{")) {
        HP_TRY(search_block(search, at));
    } else if (may_nest && hp_token_is(source, start, "if") &&
               hp_token_is(source, start + 1, "(")) {
        HP_TRY(search_if(search, at));
    } else if (may_nest && hp_token_is(source, start, "for while switch catch do try")) {
        hp_range outer_subject = search->subject;
        *at = hp_token_is(source, start, "do try") ? start + 1 : hp_skip_token(source, start + 1);
        if (hp_token_is(source, start, "switch"))
            search->subject = (hp_range){start + 1, *at};
        HP_TRY(search_statement(search, at, search->conditions.count));
        search->subject = outer_subject;
        search->has_left = false;
    } else if (hp_token_is(source, start, "case") || hp_token_is(source, start + 1, ":")) {
        /* A label may be reached past the early exits before it. */
        search->conditions.count = outer;
        do
            *at = hp_find_token(source, *at, ":") + 1;
        while (hp_token_is(source, *at, "case default"));
        if (hp_token_is(source, start, "case default"))
            HP_PUSH(search->arena, &search->conditions,
                    (open_condition){{start, *at}, .subject = search->subject});
    } else {
        *at = hp_find_token(source, start, ";") + 1;
        search->has_left = hp_token_is(source, start, "return goto break continue throw");
        HP_TRY(search_expression(search, (hp_range){start, *at}));
        HP_EACH (open, &search->conditions)
            if (hp_token_is(source, start + 1, "="))
                HP_PUSH(search->arena, &search->copies, (copy_condition){{start, *at}, *open});
    }
    search->depth--;
    return NULL;
}

static bool is_own_code(const hp_source *source, const hp_function_text *function) {
    const char *file = source->tokens.items[function->open].file;
    return !has_prefix(file, "/usr/include/") && !has_suffix(file, "hotpatch/shadow.h");
}

hp_error *hp_list_frees(hp_arena *arena, const hp_source *source, hp_free_sites *sites) {
    free_search search = {arena, source, .sites = sites};
    HP_EACH (function, &source->functions) {
        search.function = function;
        if (is_own_code(source, function))
            HP_TRY(note_wrapper(&search));
    }
    HP_EACH (function, &source->functions) {
        size_t at = function->open;
        search.copies.count = 0;
        search.function = function;
        if (is_own_code(source, function))
            HP_TRY(search_block(&search, &at));
    }
    return NULL;
}
