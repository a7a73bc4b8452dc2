#include "client/builder/source/tokens.h"

#include "client/builder/support/files.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SOURCE_SIZE (UINT64_C(1) << 30)

typedef struct {
    hp_arena *arena;
    hp_source *source;
    char *copies; /* where the next token's text goes */
    const char *file;
    uint32_t line, open;
} lexer;

static bool is_word_character(char character) {
    return isalnum((unsigned char)character) || character == '_' || character == '$' ||
           (unsigned char)character > 0x7f;
}

static const char *end_of_quoted(const char *at) {
    char quote = *at++;
    for (; *at && *at != quote && *at != '\n'; at++)
        at += *at == '\\' && at[1];
    return at + (*at == quote);
}

/* R"delimiter( ... )delimiter" */
static const char *end_of_raw_string(const char *quote) {
    size_t length = strcspn(quote + 1, "(\n");
    const char *at = quote;
    while ((at = strchr(at + 1, ')')))
        if (strncmp(at + 1, quote + 1, length) == 0 && at[1 + length] == '"')
            return at + length + 2;
    return end_of_quoted(quote);
}

static const char *end_of_token(const char *start) {
    static const char *const operators[] = {"<<=", ">>=", "->", "++", "--", "&&", "||",
                                            "==",  "!=",  "<=", ">=", "+=", "-=", "*=",
                                            "/=",  "%=",  "&=", "|=", "^=", "::"};
    const char *at = start;
    bool is_number = isdigit((unsigned char)*at);
    if (*at == '"' || *at == '\'')
        return end_of_quoted(at);
    while (is_word_character(*at) || (is_number && (*at == '.' || *at == '\'')))
        at++;
    if (at > start)
        return *at == '"' && at[-1] == 'R' && at - start <= 3 ? end_of_raw_string(at) : at;
    for (size_t i = 0; ispunct((unsigned char)at[1]) && i < HP_COUNT(operators); i++)
        if (*at == *operators[i] && has_prefix(at, operators[i]))
            return at + strlen(operators[i]);
    return at + 1;
}

static hp_error *add_token(lexer *from, const char *text, size_t length, size_t offset) {
    uint32_t index = (uint32_t)from->source->tokens.count;
    hp_token token = {from->copies, from->file, from->line, (uint32_t)offset, index, from->open};
    memcpy(from->copies, text, length);
    from->copies += length + 1;
    if (strchr("([{", *text)) {
        from->open = index;
    } else if (strchr(")]}", *text) && from->open) {
        hp_token *open = &from->source->tokens.items[from->open];
        open->partner = index;
        token.partner = from->open;
        token.enclosing = from->open = open->enclosing;
    }
    HP_PUSH(from->arena, &from->source->tokens, token);
    for (size_t i = 0; i < length; i++)
        from->line += text[i] == '\n';
    return NULL;
}

/* Follows a line marker such as `# 12 "shop.c"`, and skips any other directive. */
static const char *read_directive(lexer *from, const char *at) {
    char *rest = NULL;
    unsigned long line = strtoul(at + 1, &rest, 10);
    if (at[1] == ' ' && rest > at + 1 && has_prefix(rest, " \"")) {
        size_t length = (size_t)(end_of_quoted(rest + 1) - rest);
        from->line = (uint32_t)line - 1;
        memcpy(from->copies, rest + 2, length > 3 ? length - 3 : 0);
        from->file = from->copies + (has_prefix(from->copies, "./") ? 2 : 0);
        from->copies += length;
    }
    return strchrnul(at, '\n');
}

/* Comments survive preprocessing only under -C. */
static const char *skip_comment(lexer *from, const char *at) {
    const char *end = at[1] == '/' ? strchrnul(at, '\n') : strstr(at + 2, "*/");
    end = end ? end + (*end == '*' ? 2 : 0) : strchr(at, 0);
    for (; at < end; at++)
        from->line += *at == '\n';
    return end;
}

static hp_error *read_tokens(lexer *from, const char *text) {
    HP_TRY(add_token(from, ";", 1, 0));
    for (const char *at = text; *at;) {
        if (isspace((unsigned char)*at)) {
            from->line += *at++ == '\n';
        } else if (*at == '#') {
            at = read_directive(from, at);
        } else if (*at == '/' && (at[1] == '*' || at[1] == '/')) {
            at = skip_comment(from, at);
        } else {
            const char *end = end_of_token(at);
            HP_TRY(add_token(from, at, (size_t)(end - at), (size_t)(at - text)));
            at = end;
        }
    }
    return add_token(from, ";", 1, strlen(text));
}

static bool is_attribute(const hp_source *source, size_t index) {
    return hp_token_is(source, index,
                       "__attribute__ __attribute __declspec alignas _Alignas decltype typeof "
                       "__typeof __typeof__ __asm __asm__ asm noexcept throw");
}

/* The name of the function that these tokens declare: "" if they have parentheses but no name, and
 * NULL if they have none. */
static const char *declared_function(const hp_source *source, size_t head, size_t end) {
    const char *name = NULL;
    for (size_t i = head; i < end; i++) {
        if (hp_token_is(source, i, "operator"))
            return "operator";
        if (*hp_word(source, i) != '(')
            continue;
        if (is_attribute(source, i - 1))
            i = source->tokens.items[i].partner;
        else if (hp_token_is_name(source, i - 1) && *hp_word(source, i + 1) != '*')
            return hp_word(source, i - 1);
        else
            name = "";
    }
    return name;
}

static hp_error *find_functions(hp_arena *arena, hp_source *source) {
    hp_function_text last = {.name = NULL}; /* the latest declaration that had parentheses */
    size_t head = 1;
    for (size_t i = 1; i < source->tokens.count; i++) {
        char token = *hp_word(source, i);
        size_t partner = source->tokens.items[i].partner;
        if (token == '(' || token == '[' || (token == '{' && hp_token_is(source, i - 1, "="))) {
            i = partner;
        } else if (token == ';' || token == '{' || token == '}') {
            const char *name = declared_function(source, head, i);
            if (name)
                last = (hp_function_text){.head = head, .name = name};
            /* An old-style definition declares its parameters between the head and the body. */
            if (token == '{' && (name || (head == i && last.name))) {
                HP_PUSH(arena, &source->functions,
                        (hp_function_text){i, partner, last.head, last.name});
                i = partner;
            }
            head = i + 1;
        }
    }
    return NULL;
}

hp_error *hp_source_read(hp_arena *arena, const char *path, hp_source *source) {
    hp_buffer file = {0};
    lexer from = {arena, source, .file = path, .line = 1};
    HP_TRY(file_read_up_to(arena, path, MAX_SOURCE_SIZE, &file));
    *source = (hp_source){.text = (const char *)file.bytes};
    HP_NEW(arena, from.copies, 2 * (file.size + 2));
    HP_TRY(read_tokens(&from, source->text));
    return find_functions(arena, source);
}

const char *hp_word(const hp_source *source, size_t index) {
    return index < source->tokens.count ? source->tokens.items[index].text : "";
}

bool hp_token_is(const hp_source *source, size_t index, const char *words) {
    return is_word_of(hp_word(source, index), words);
}

bool hp_token_is_word(const hp_source *source, size_t index) {
    char first = *hp_word(source, index);
    return is_word_character(first) && !isdigit((unsigned char)first);
}

bool hp_token_is_name(const hp_source *source, size_t index) {
    return hp_token_is_word(source, index) &&
           !hp_token_is(source, index,
                        "void char short int long float double signed unsigned bool _Bool const "
                        "volatile static extern register struct union enum return else do if while "
                        "for switch case goto sizeof delete new __extension__ __restrict restrict "
                        "nullptr __null");
}

bool hp_token_names(const hp_source *source, size_t index, const char *name) {
    return strcmp(hp_word(source, index), name) == 0 &&
           !hp_token_is(source, index - 1, ". -> struct union enum goto");
}

size_t hp_skip_token(const hp_source *source, size_t index) {
    return 1 + (index < source->tokens.count ? hp_max(index, source->tokens.items[index].partner)
                                             : index);
}

size_t hp_find_token(const hp_source *source, size_t index, const char *words) {
    while (index + 1 < source->tokens.count && source->tokens.items[index].partner >= index &&
           !hp_token_is(source, index, words))
        index = hp_skip_token(source, index);
    return index;
}

const hp_function_text *hp_function_around(const hp_source *source, size_t index) {
    size_t rank = HP_RANK(&source->functions, index);
    return rank && index < source->functions.items[rank - 1].close
               ? &source->functions.items[rank - 1]
               : NULL;
}

bool hp_function_is_called(const hp_function_text *function, const char *name) {
    size_t length = strlen(function->name);
    return strncmp(name, function->name, length) == 0 && !is_word_character(name[length]);
}
