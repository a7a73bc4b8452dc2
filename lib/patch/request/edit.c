/* Edits as people type them: SITE is PLACE[/KIND], VALUE a number, a place or a keyword. */
#include "patch/request/edit.h"

#include "patch/sites/kind.h"
#include "program/place_name.h"

#include <string.h>

static const struct {
    const char *word;
    hp_action action;
    bool takes_operand;
} keywords[] = {
    {"return", HP_RETURN, true},
    {"trap", HP_TRAP, false},
    {"nop", HP_SKIP, false},
    {"always", HP_ALWAYS, false},
    {"never", HP_NEVER, false},
    {"jump", HP_JUMP_TO, true},
    {"call", HP_CALL_TO, true},
    {HP_JUMP_MNEMONIC, HP_JUMP_TO, true},
    {HP_TRAP_MNEMONIC, HP_TRAP, false},
};

static bool take_kind(const char *word, hp_edit *edit) {
    static const struct {
        const char *word;
        hp_edit edit;
    } spellings[] = {
        {"8", {.kind = HP_SITE_DATA, .width = 1}},
        {"16", {.kind = HP_SITE_DATA, .width = 2}},
        {"32", {.kind = HP_SITE_DATA, .width = 4}},
        {"64", {.kind = HP_SITE_DATA, .width = 8}},
        {"float", {.kind = HP_SITE_DATA, .width = 4, .format = HP_FLOAT}},
        {"double", {.kind = HP_SITE_DATA, .width = 8, .format = HP_FLOAT}},
        {"relative", {.kind = HP_SITE_DATA, .width = 4, .format = HP_TABLE_OFFSET}},
    };
    for (size_t i = 0; i < HP_COUNT(spellings); i++) {
        if (strcasecmp(word, spellings[i].word) == 0) {
            *edit = spellings[i].edit;
            return true;
        }
    }
    edit->kind = hp_kind_named(word);
    return edit->kind != HP_SITE_ANY;
}

hp_error *hp_edit_at(hp_arena *arena, const char *site, hp_edit *edit) {
    char *place = hp_trimmed(arena, site, strlen(site));
    *edit = (hp_edit){.place = ""};
    if (!place)
        return hp_out_of_memory();
    char *slash = strrchr(place, '/');
    if (slash && take_kind(slash + 1, edit))
        *slash = 0;
    edit->place = place;
    return NULL;
}

const char *hp_edit_full_place(hp_arena *arena, const hp_edit *edit) {
    bool needs_suffix =
        edit->kind == HP_SITE_IMPORT && !strpbrk(edit->place, "@+") && !strstr(edit->place, "0x");
    return hp_format(arena, "%s%s", edit->place, needs_suffix ? "@got" : "");
}

/* Splits "a,b" at a comma outside brackets. False if there is none. */
static bool split_pair(hp_arena *arena, const char *text, hp_operand *first, hp_operand *second) {
    int depth = 0;
    for (const char *at = text; *at; at++) {
        depth += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
        if (*at != ',' || depth != 0)
            continue;
        *first =
            (hp_operand){HP_TEXT_OPERAND, .text = hp_trimmed(arena, text, (size_t)(at - text))};
        *second = (hp_operand){HP_TEXT_OPERAND, .text = hp_trimmed(arena, at + 1, strlen(at + 1))};
        return first->text && second->text;
    }
    return false;
}

static hp_error *take_value(hp_arena *arena, const char *typed, hp_edit *edit) {
    const char *text = hp_trimmed(arena, typed, strlen(typed));
    if (!text)
        return hp_out_of_memory();
    for (size_t i = 0; !edit->is_redirect && i < HP_COUNT(keywords); i++) {
        size_t length = strlen(keywords[i].word);
        if (strncasecmp(text, keywords[i].word, length) != 0)
            continue;
        const char *rest = text + length;
        if (*rest && !(keywords[i].takes_operand && strchr(" \t:=", *rest) && rest[1] != ':'))
            continue;
        edit->action = keywords[i].action;
        text = rest + strspn(rest, " \t:=");
        if (!keywords[i].takes_operand)
            return NULL;
        if (!*text && edit->action == HP_RETURN)
            text = "0";
        break;
    }
    if (!*text)
        return hp_refuse("the value for %s is incomplete: \"%s\"", edit->place, typed);
    if (!hp_traits(edit->kind)->has_two_values)
        edit->value = (hp_operand){HP_TEXT_OPERAND, .text = text};
    else if (!split_pair(arena, text, &edit->value, &edit->second))
        return hp_refuse("%s is a pair, and takes two values: FIRST,SECOND", edit->place);
    return NULL;
}

hp_error *hp_parse_expectation(hp_arena *arena, const hp_edit *edit, hp_site_kind kind,
                               hp_operand operands[2]) {
    const hp_kind_traits *traits = hp_traits(kind);
    const char *text = hp_trimmed(arena, edit->expect, strlen(edit->expect));
    if (!text)
        return hp_out_of_memory();
    bool is_nop = traits->is_code && strcasecmp(text, "nop") == 0;
    operands[0] = (hp_operand){is_nop ? HP_NO_OPERAND : HP_TEXT_OPERAND, .text = text};
    operands[1] = (hp_operand){HP_NO_OPERAND, .text = ""};
    if (traits->has_two_values && !split_pair(arena, text, &operands[0], &operands[1]))
        return hp_refuse("%s is a pair, and --expect takes two values: FIRST,SECOND", edit->place);
    return NULL;
}

hp_error *hp_request_from_edits(hp_arena *arena, const char *name, const hotpatch_edit *edits,
                                size_t count, bool is_redirect, hp_request *request) {
    if (count == 0 || count > HOTPATCH_MAX_SITES)
        return hp_refuse("a change must have 1 to %u sites", HOTPATCH_MAX_SITES);
    *request = (hp_request){.name = name, .description = ""};
    for (size_t i = 0; i < count; i++) {
        hp_edit edit;
        HP_TRY(hp_edit_at(arena, edits[i].site, &edit));
        edit.is_redirect = is_redirect;
        edit.expect = edits[i].expect;
        HP_TRY(take_value(arena, edits[i].value, &edit));
        if (!request->name)
            request->name =
                hp_format(arena, "%.*s", HP_MAX_NAME_LENGTH, *edit.place ? edit.place : "edit");
        HP_PUSH(arena, &request->edits, edit);
    }
    return hp_check_name(request->name);
}

const char *hp_edit_value(hp_arena *arena, const hp_edit *edit) {
    const char *operand = edit->value.form ? edit->value.text : "";
    if (edit->action == HP_WRAP)
        return hp_format(arena, "%s" HP_WRAPPER_SUFFIX, operand);
    if (edit->second.form)
        return hp_format(arena, "%s,%s", operand, edit->second.text);
    for (size_t i = 0; i < HP_COUNT(keywords); i++)
        if (keywords[i].action == edit->action)
            return hp_format(arena, "%s%s%s", keywords[i].word, *operand ? " " : "", operand);
    return operand;
}
