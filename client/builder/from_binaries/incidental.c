/* Differences that change no behaviour worth a patch: line numbers and versions. They reach main
 * and event loops, which never leave the stack, and variables, which cannot be replaced. A function
 * that calls nothing does not stay on a stack, and is simply replaced. */
#include "client/builder/from_binaries/update.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* How far __LINE__ may be from the line of the code, as in a macro call over several lines. */
    MAX_LINES_APART = 12,
    /* How far the code of a line may be from the instruction that holds its number. */
    MAX_BYTES_APART = 64,
    ANYWHERE = -1
};

typedef struct {
    uint64_t place; /* the number of the function's part above, its offset in that part below */
    int64_t line;
} row;

typedef HP_VECTOR(row) rows;

typedef struct {
    hp_arena *arena;
    hp_pieces old_parts, new_parts;
    rows old, new;
    bool names_its_source;
} function_lines;

static uint64_t row_address(Dwarf_Lines *table, size_t index) {
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(table, index), &address);
    return address;
}

static hp_error *add_rows(hp_arena *arena, const hp_piece *code, uint64_t number, rows *found) {
    Dwarf_Die die = code->debug->die;
    Dwarf_Die unit;
    Dwarf_Lines *table = NULL;
    size_t count = 0;
    size_t first = 0;
    if (!dwarf_diecu(&die, &unit, NULL, NULL) || dwarf_getsrclines(&unit, &table, &count) != 0)
        return NULL;
    for (size_t end = count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (row_address(table, middle) < code->range.start)
            first = middle + 1;
        else
            end = middle;
    }
    for (size_t i = first; i < count && row_address(table, i) < code->range.end; i++) {
        int line = 0;
        if (dwarf_lineno(dwarf_onesrcline(table, i), &line) == 0 && line)
            HP_PUSH(arena, found,
                    (row){number << 32 | (row_address(table, i) - code->range.start), line});
    }
    return NULL;
}

static hp_error *list_rows(hp_arena *arena, const hp_pieces *parts, rows *found) {
    HP_EACH (part, parts)
        if ((*part)->atom.kind == HP_ATOM_CODE && (*part)->debug)
            HP_TRY(add_rows(arena, *part, (uint64_t)(part - parts->items), found));
    return NULL;
}

const char *hp_text_of(const hp_atom *atom) {
    size_t size = hp_size(atom->range);
    if (atom->kind != HP_ATOM_DATA || !atom->section->bytes || atom->edges.count)
        return NULL;
    const char *text = (const char *)atom->section->bytes + atom->range.start;
    size_t length = strnlen(text, size);
    for (size_t at = length; at < size; at++)
        if (text[at])
            return NULL;
    return length < size ? text : NULL;
}

/* Code that reports a line almost always reports __FILE__ or __func__ with it. */
static bool names_source(const hp_pieces *parts) {
    static const char *const endings[] = {".c", ".cc", ".cpp", ".cxx", ".h", ".hpp"};
    const hp_definition *function = parts->items[0]->section.function;
    HP_EACH (part, parts) {
        const char *text = hp_text_of(&(*part)->atom);
        if (text && function && strcmp(text, function->name) == 0)
            return true;
        for (size_t i = 0; text && i < HP_COUNT(endings); i++) {
            const char *ending = strstr(text, endings[i]);
            if (ending && ending > text && !isalnum((unsigned char)ending[strlen(endings[i])]))
                return true;
        }
    }
    return false;
}

/* Whether some code of the function has moved from about the one line to about the other. */
static bool are_line_numbers(const function_lines *lines, int64_t old, int64_t new, int64_t place) {
    HP_EACH (was, &lines->old) {
        bool is_near = place == ANYWHERE || labs((int64_t)was->place - place) <= MAX_BYTES_APART;
        if (lines->names_its_source ? labs(was->line - old) > MAX_LINES_APART
                                    : was->line != old || !is_near)
            continue;
        for (size_t i = HP_RANK(&lines->new, was->place);
             i > 0 && lines->new.items[i - 1].place == was->place; i--)
            if (lines->new.items[i - 1].line - was->line == new - old)
                return true;
    }
    return false;
}

static bool differ_in_operands_only(hp_instruction first, hp_instruction second) {
    hp_mask_operands(&first);
    hp_mask_operands(&second);
    return first.size == second.size && memcmp(first.bytes, second.bytes, first.size) == 0;
}

static bool code_differs_in_lines(hp_decoder *decoder, const function_lines *lines,
                                  const hp_atom *old, const hp_atom *new) {
    uint64_t size = hp_size(new->range);
    const uint8_t *was = old->section->bytes + old->range.start;
    const uint8_t *is = new->section->bytes + new->range.start;
    const hp_code_scan *scan = &hp_piece_of(new)->scan;
    int64_t number = 0;
    HP_EACH (part, &lines->old_parts)
        number = &(*part)->atom == old ? part - lines->old_parts.items : number;
    for (uint64_t at = 0; size == hp_size(old->range) && at < size; at++) {
        hp_instruction first;
        hp_instruction second;
        if (was[at] == is[at])
            continue;
        uint64_t start = at;
        while (start && !hp_starts_instruction(scan, start))
            start--;
        if (!hp_decode(decoder, was + start, size - start, start, &first) ||
            !hp_decode(decoder, is + start, size - start, start, &second) ||
            !differ_in_operands_only(first, second) || !hp_only_moves_constant(&first) ||
            at < start + first.immediate.offset || at >= start + first.size ||
            !are_line_numbers(lines, first.immediate.value, second.immediate.value,
                              number << 32 | (int64_t)start))
            return false;
        at = start + first.size - 1;
    }
    return size == hp_size(old->range);
}

static bool text_differs_in_lines(const function_lines *lines, const char *old, const char *new) {
    while (*old || *new) {
        char *old_end = NULL;
        char *new_end = NULL;
        if (!isdigit((unsigned char)*old) || !isdigit((unsigned char)*new)) {
            if (*old++ != *new ++)
                return false;
            continue;
        }
        long first = strtol(old, &old_end, 10);
        long second = strtol(new, &new_end, 10);
        bool is_same =
            old_end - old == new_end - new &&memcmp(old, new, (size_t)(old_end - old)) == 0;
        if (!is_same && (first == second || first > INT32_MAX || second > INT32_MAX ||
                         !are_line_numbers(lines, first, second, ANYWHERE)))
            return false;
        old = old_end;
        new = new_end;
    }
    return true;
}

/* The length of "1.22.1" or "2.36-9+deb12u14" at the start of the text, or 0. Two numbers alone may
 * be a fraction, and four may be an address. */
static size_t version_length(const char *text) {
    static const char digits[] = "0123456789";
    size_t length = strspn(text, digits);
    size_t numbers = length > 0;
    for (; numbers && text[length] == '.' && isdigit((unsigned char)text[length + 1]); numbers++)
        length += 1 + strspn(text + length + 1, digits);
    bool has_revision =
        text[length] && strchr("-+~", text[length]) && isalnum((unsigned char)text[length + 1]);
    if (numbers != 3 && !(numbers == 2 && has_revision))
        return 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr(".-+~", text[length]) &&
                                                    isalnum((unsigned char)text[length + 1])))
        length++;
    return length;
}

/* The length of a date such as "1 Jul 2025" at the start of the text, or 0. */
static size_t date_length(const char *text) {
    int length = 0;
    (void)sscanf(text, "%*2[0-9] %*1[A-Z]%*2[a-z] %*4[0-9]%n", &length);
    return (size_t)length;
}

/* The date of a release may follow its version. */
static bool text_differs_in_version(const char *old, const char *new) {
    bool has_version = false;
    for (char previous = ' '; *old || *new; previous = old[-1]) {
        bool may_start = !isdigit((unsigned char)previous) && previous != '.' && previous != '%';
        size_t first = may_start ? version_length(old) : 0;
        size_t second = may_start ? version_length(new) : 0;
        has_version |= first && second;
        if (has_version && may_start && !first) {
            first = date_length(old);
            second = date_length(new);
        }
        if ((!first || !second) && *old != *new)
            return false;
        old += first && second ? first : 1;
        new += first &&second ? second : 1;
    }
    return has_version;
}

/* The comparison that asks is still using the atoms' marks, so this keeps a list. */
static hp_error *list_own_parts(hp_arena *arena, const hp_atom *function, hp_pieces *parts) {
    HP_PUSH(arena, parts, hp_piece_of(function));
    for (size_t i = 0; i < parts->count; i++) {
        const hp_atom *user = &parts->items[i]->atom;
        for (size_t j = 0; user->kind == HP_ATOM_CODE && j < user->edges.count; j++) {
            const hp_atom *part = user->edges.items[j].atom;
            bool is_new = part && part->is_part;
            for (size_t k = 0; is_new && part->kind == HP_ATOM_CODE && k < parts->count; k++)
                is_new = &parts->items[k]->atom != part;
            if (is_new)
                HP_PUSH(arena, parts, hp_piece_of(part));
        }
    }
    return NULL;
}

static bool calls_anything(const hp_pieces *parts) {
    HP_EACH (part, parts)
        if ((*part)->scan.has_call)
            return true;
    return false;
}

/* Whether the next call after some use of the text goes to a function that compares. */
static bool passes_to_comparison(const hp_atom *code, const hp_atom *text) {
    bool is_loaded = false;
    HP_EACH (edge, &code->edges) {
        is_loaded |= edge->atom == text;
        if (!is_loaded || !edge->is_call)
            continue;
        const char *callee = edge->atom ? edge->atom->name : edge->symbol->name;
        if (strcasestr(callee, "cmp") || strcasestr(callee, "compare") || strstr(callee, "strstr"))
            return true;
        is_loaded = false;
    }
    return false;
}

/* A version that is compared decides something, as the lowest that a peer may have does. */
static bool is_compared(const hp_update *update, const hp_difference *difference,
                        const hp_pieces *parts) {
    HP_EACH (part, parts)
        if (passes_to_comparison(&(*part)->atom, difference->new_part))
            return true;
    if (difference->new->kind == HP_ATOM_DATA)
        HP_EACH (one, &update->new.named)
            if (passes_to_comparison(&one->piece->atom, difference->new))
                return true;
    return false;
}

hp_error *hp_excuse_incidental(void *context, const hp_difference *difference, const char **why) {
    HP_SCRATCH(scratch);
    const hp_update *update = context;
    function_lines lines = {.arena = &scratch};
    const hp_atom *old = difference->old_part;
    const hp_atom *new = difference->new_part;
    const char *old_text = hp_text_of(old);
    const char *new_text = hp_text_of(new);
    bool is_text = old_text && new_text;
    bool is_function = difference->new->kind == HP_ATOM_CODE;
    if (!is_text && (new->kind != HP_ATOM_CODE || hp_size(old->range) != hp_size(new->range)))
        return NULL;
    HP_TRY(list_own_parts(&scratch, difference->old, &lines.old_parts));
    HP_TRY(list_own_parts(&scratch, difference->new, &lines.new_parts));
    lines.names_its_source = names_source(&lines.old_parts);
    if (is_function && !calls_anything(&lines.old_parts) && !lines.names_its_source)
        return NULL;
    /* New code may count on the size of a variable. */
    if (is_text && text_differs_in_version(old_text, new_text) &&
        (new->is_part || hp_size(new->range) == hp_size(old->range))) {
        if (!is_compared(update, difference, &lines.new_parts))
            *why = "only a version in its text differs";
        return NULL;
    }
    if (!is_function || (is_text && !lines.names_its_source))
        return NULL;
    HP_TRY(list_rows(&scratch, &lines.old_parts, &lines.old));
    HP_TRY(list_rows(&scratch, &lines.new_parts, &lines.new));
    if (is_text ? text_differs_in_lines(&lines, old_text, new_text)
                : code_differs_in_lines(update->diff.decoder, &lines, old, new))
        *why = "only line numbers differ";
    return NULL;
}
