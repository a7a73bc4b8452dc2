#include "client/builder/compare/lambda_names.h"

#include "elf/symtab.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Whether the digits at this offset are the number of a lambda. */
static bool is_lambda_number(const char *text, size_t at) {
    return isdigit((unsigned char)text[at]) &&
           ((at > 0 && text[at - 1] == '#') || (at > 1 && has_prefix(text + at - 2, "$_")));
}

/* Where the qualified name that ends here begins. */
static size_t start_of_name(const char *text, size_t end) {
    for (int depth = 0; end > 0; end--) {
        char previous = text[end - 1];
        depth += (strchr(")]}>", previous) != NULL) - (strchr("([{<", previous) != NULL);
        if (depth < 0 || (depth == 0 && previous == ' ' && !has_prefix(text + end, "const::")))
            break;
    }
    return end;
}

/* The last lambda before `end`, with the scopes around it. Empty if there is none. */
static hp_range previous_lambda(const char *text, size_t end) {
    while (end > 0 && !is_lambda_number(text, end - 1))
        end--;
    if (!end)
        return (hp_range){0};
    end += strspn(text + end, "0123456789");
    end += text[end] == '}';
    return (hp_range){start_of_name(text, end), end};
}

hp_error *hp_find_lambdas(hp_arena *arena, const char *symbol, const char **plain,
                          hp_strings *lambdas) {
    if (!strstr(symbol, "Ul") && !strstr(symbol, "Ut") && !strstr(symbol, "$_"))
        return NULL;
    const char *text =
        hp_demangle(arena, hp_format(arena, "%.*s", (int)hp_family_length(symbol), symbol), true);
    *plain = text;
    for (hp_range one = {.start = text ? strlen(text) : 0};
         text && hp_size(one = previous_lambda(text, one.start));)
        HP_TRY(strings_add_once(arena, lambdas,
                                hp_format(arena, "%.*s", (int)hp_size(one), text + one.start)));
    return NULL;
}

bool hp_lambda_contains(const char *outer, const char *inner) {
    for (const char *at = outer; (at = strstr(at, inner)); at++)
        if (at[strlen(inner)] && !isdigit((unsigned char)at[strlen(inner)]))
            return true;
    return false;
}

const char *hp_without_lambda_numbers(hp_arena *arena, const char *lambda, uint64_t *number) {
    const char *kept = "";
    size_t done = 0;
    for (size_t at = 0; lambda[at]; at++) {
        if (!is_lambda_number(lambda, at))
            continue;
        *number = strtoul(lambda + at, NULL, 10);
        kept = hp_format(arena, "%s%.*s", kept, (int)(at - done), lambda + done);
        done = at + strspn(lambda + at, "0123456789");
    }
    return hp_format(arena, "%s%s", kept, lambda + done);
}

const char *hp_lambda_group(hp_arena *arena, const char *lambda,
                            uint64_t (*number_of)(const void *context, const char *other),
                            const void *context) {
    uint64_t unused = 0;
    const char *group = hp_without_lambda_numbers(arena, lambda, &unused);
    for (size_t at = 0; lambda[at]; at++) {
        hp_range other =
            is_lambda_number(lambda, at) ? previous_lambda(lambda, at + 1) : (hp_range){0};
        if (hp_size(other) && lambda[other.end])
            group = hp_format(arena, "%s %" PRIu64, group,
                              number_of(context, hp_format(arena, "%.*s", (int)hp_size(other),
                                                           lambda + other.start)));
    }
    return group;
}

const char *hp_lambda_key(hp_arena *arena, const char *symbol, const char *plain,
                          const hp_strings *lambdas, const hp_strings *replacements) {
    const char *key = "";
    size_t done = strlen(plain);
    for (hp_range one; hp_size(one = previous_lambda(plain, done)); done = one.start) {
        const char *name = hp_format(arena, "%.*s", (int)hp_size(one), plain + one.start);
        for (size_t i = 0; i < lambdas->count; i++)
            if (strcmp(lambdas->items[i], name) == 0)
                key = hp_format(arena, "%s%.*s%s", replacements->items[i], (int)(done - one.end),
                                plain + one.end, key);
    }
    key = hp_format(arena, "%.*s%s ", (int)done, plain, key);
    /* The variants of a constructor or destructor (C1, C2, D0...) demangle alike, and so do static
     * locals of one name, which end in a discriminator. */
    size_t length = hp_family_length(symbol);
    for (const char *at = symbol; at + 2 < symbol + length; at++)
        if (strchr("CD", *at) && isdigit((unsigned char)at[1]) && strchr("EI", at[2]))
            key = hp_format(arena, "%s%.2s", key, at);
    bool has_discriminator = length > 2 && symbol[length - 2] == '_' && symbol[length - 3] != '$' &&
                             isdigit((unsigned char)symbol[length - 1]);
    return has_discriminator ? hp_format(arena, "%s%.2s", key, symbol + length - 2) : key;
}
