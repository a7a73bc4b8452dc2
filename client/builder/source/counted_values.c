/* __COUNTER__ and __LINE__ as numbers. The process may have stored them, as an ID or as the point
 * at which a protothread goes on. */
#include "client/builder/source/counters.h"

#include "client/builder/source/places.h"

#include <ctype.h>
#include <string.h>

static bool is_number(const hp_token *token) {
    return isdigit((unsigned char)*token->text);
}

/* The numbers that a source has on the line of `like`, under the old numbering. */
static const char *numbers_on_line(hp_arena *arena, const hp_counted_unit *unit,
                                   const hp_source *source, const hp_token *like) {
    bool is_shifted = source == &unit->new && !unit->has_old_line_numbers;
    const char *numbers = "";
    HP_EACH (token, &source->tokens)
        if ((is_shifted || token->line == like->line) && is_number(token) &&
            strcmp(token->file, like->file) == 0 &&
            (!is_shifted ||
             hp_old_line(unit->edits, basename(token->file), token->line) == like->line))
            numbers = hp_format(arena, "%s %s", numbers, token->text);
    return numbers;
}

/* An added line with the same number comes first, so the old numbers must be the last ones. */
static hp_error *check_counter(const hp_counted_unit *unit, const hp_token *use) {
    HP_SCRATCH(scratch);
    if (hp_line_is_removed(unit->edits, basename(use->file), use->line) ||
        has_suffix(numbers_on_line(&scratch, unit, &unit->new, use),
                   numbers_on_line(&scratch, unit, &unit->old, use)))
        return NULL;
    return hp_refuse("__COUNTER__ gets another value at %s:%u, and the process may have stored the "
                     "old one; put new uses of it after all others",
                     use->file, use->line);
}

static const char *case_numbers(hp_arena *arena, const hp_source *source, const char *function) {
    const char *numbers = "";
    HP_EACH (text, &source->functions)
        for (size_t i = text->open; strcmp(text->name, function) == 0 && i < text->close; i++)
            if (hp_token_is(source, i, "case") && is_number(&source->tokens.items[i + 1]))
                numbers = hp_format(arena, "%s %s", numbers, hp_word(source, i + 1));
    return numbers;
}

static hp_error *check_cases(const hp_counted_unit *unit, const char *function) {
    HP_SCRATCH(scratch);
    const char *old = case_numbers(&scratch, &unit->old, function);
    if (!*old || strcmp(old, case_numbers(&scratch, &unit->new, function)) == 0)
        return NULL;
    return hp_refuse(
        "%s numbers its case labels by __LINE__ or __COUNTER__, as a coroutine in C "
        "does, and the diff changes those numbers; a call that is suspended would go on "
        "in the wrong place",
        function);
}

hp_error *hp_check_counted_values(const hp_counted_unit *unit) {
    const hp_source *probe = &unit->probe;
    const hp_function_text *checked = NULL;
    for (size_t i = 1; i < probe->tokens.count; i++) {
        const hp_token *token = &probe->tokens.items[i];
        if (!has_prefix(token->text, HP_PROBE_STEM))
            continue;
        const hp_function_text *function = hp_function_around(probe, i);
        if (function && function != checked && hp_token_is(probe, i - 1, "case")) {
            HP_TRY(check_cases(unit, function->name));
            checked = function;
        } else if (strcmp(token->text, HP_COUNTER_PROBE) == 0) {
            HP_TRY(check_counter(unit, token));
        }
    }
    return NULL;
}
