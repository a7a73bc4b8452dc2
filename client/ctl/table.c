#include "client/ctl/table.h"

#include "proto/text.h"

#include <locale.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

enum {
    MAX_COLUMNS = 16,
    MAX_WIDTH = 56, /* in a pipe, so that one long name shifts only its own row */
    MIN_WRAPPED_WIDTH = 10,
    MAX_WHOLE_WORD = 40,
    MAX_PARAGRAPHS = 8, /* with more rows, broken words are the lesser evil */
    GAP = 2
};

typedef struct {
    const char *indent;
    size_t count;
    size_t widths[MAX_COLUMNS]; /* 0 for a column that is left out */
    size_t words[MAX_COLUMNS];  /* the width of its longest word */
    bool holds_numbers[MAX_COLUMNS];
    bool wraps;
} layout;

static char *cell(const json_t *row, const table_column *column) {
    const json_t *value = json_object_get(row, column->key);
    if (json_is_integer(value))
        return json_dumps(value, JSON_ENCODE_ANY);
    return proto_escape(json_is_string(value) ? json_string_value(value) : "", NULL);
}

/* How many of the text's first `size` bytes fit in `room` columns, and how many columns they fill.
 */
static size_t measure(const char *text, size_t size, size_t room, size_t *width) {
    size_t at = 0;
    for (*width = 0; at < size && text[at];) {
        wchar_t character = 0;
        size_t length =
            text[at] & 0x80 ? mbrtowc(&character, text + at, MB_CUR_MAX, &(mbstate_t){0}) : 1;
        int own = length > 1 && length <= MB_CUR_MAX ? wcwidth(character) : 1;
        if (at && *width + (size_t)abs(own) > room)
            break;
        *width += (size_t)abs(own);
        at += length <= MB_CUR_MAX ? length : 1;
    }
    return at;
}

/* The bytes of a cell that go on one line. It breaks at a space where it can. */
static size_t take_line(const char *text, size_t room, size_t *width) {
    size_t length = measure(text, SIZE_MAX, room, width);
    const char *space = text[length] ? memrchr(text, ' ', length + 1) : NULL;
    return space && space > text ? measure(text, (size_t)(space - text), room, width) : length;
}

static void print_cells(const layout *shape, const char *const *cells) {
    const char *rest[MAX_COLUMNS];
    memcpy(rest, cells, shape->count * sizeof *rest);
    for (bool has_more = true; has_more;) {
        size_t padding = 0;
        has_more = false;
        fputs(shape->indent, stdout);
        for (size_t i = 0; i < shape->count; i++) {
            size_t width = 0;
            if (!shape->widths[i])
                continue;
            size_t length = take_line(rest[i], shape->wraps ? shape->widths[i] : SIZE_MAX, &width);
            if (length) {
                printf("%*s%.*s", (int)padding, "", (int)length, rest[i]);
                padding = 0;
            }
            padding += GAP + (width < shape->widths[i] ? shape->widths[i] - width : 0);
            rest[i] += length + (rest[i][length] == ' ');
            has_more = has_more || *rest[i];
        }
        putchar('\n');
    }
}

static void print_row(const layout *shape, const table_column *columns, const json_t *row) {
    char *own[MAX_COLUMNS] = {0};
    const char *cells[MAX_COLUMNS] = {0};
    for (size_t i = 0; i < shape->count; i++)
        cells[i] = (own[i] = cell(row, &columns[i])) ? own[i] : "";
    print_cells(shape, cells);
    for (size_t i = 0; i < shape->count; i++)
        free(own[i]);
}

static void print_titles(const layout *shape, const table_column *columns) {
    bool is_styled = isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
    const char *titles[MAX_COLUMNS] = {0};
    for (size_t i = 0; i < shape->count; i++)
        titles[i] = columns[i].title;
    fputs(is_styled ? "\033[1m" : "", stdout);
    print_cells(shape, titles);
    fputs(is_styled ? "\033[0m" : "", stdout);
}

static size_t widen_to_words(size_t widest, const char *text) {
    for (size_t length = 0, width = 0; *text; text += length + (text[length] == ' ')) {
        length = strcspn(text, " ");
        measure(text, length, MAX_WHOLE_WORD, &width);
        widest = width > widest ? width : widest;
    }
    return widest;
}

static void find_widths(layout *shape, const table_column *columns, const json_t *rows) {
    while (columns[shape->count].title)
        shape->count++;
    for (size_t row = 0; row < json_array_size(rows); row++) {
        const json_t *values = json_array_get(rows, row);
        for (size_t i = 0; i < shape->count; i++) {
            char *text = cell(values, &columns[i]);
            size_t width = 0;
            if (text && measure(text, SIZE_MAX, shape->wraps ? SIZE_MAX : MAX_WIDTH, &width) &&
                width < strlen(columns[i].title))
                width = strlen(columns[i].title);
            shape->widths[i] = width > shape->widths[i] ? width : shape->widths[i];
            shape->words[i] = widen_to_words(shape->words[i], text && shape->wraps ? text : "");
            shape->holds_numbers[i] |= json_is_integer(json_object_get(values, columns[i].key));
            free(text);
        }
    }
}

/* Narrows the widest columns first, and may break the words of those from `breakable` on. False if
 * the terminal is too narrow even so. */
static bool narrow(layout *shape, const table_column *columns, size_t room, size_t breakable) {
    size_t total = strlen(shape->indent);
    for (size_t i = 0; i < shape->count; i++)
        total += shape->widths[i] ? shape->widths[i] + GAP : 0;
    for (; total > room + GAP; total--) {
        size_t *widest = NULL;
        for (size_t i = 0; i < shape->count; i++)
            if (!shape->holds_numbers[i] && shape->widths[i] > MIN_WRAPPED_WIDTH &&
                shape->widths[i] > strlen(columns[i].title) &&
                (shape->widths[i] > shape->words[i] || i >= breakable) &&
                (!widest || shape->widths[i] >= *widest))
                widest = &shape->widths[i];
        if (!widest)
            return false;
        --*widest;
    }
    return true;
}

/* People paste the words of the first column, so those are broken last. */
static bool fit(layout *shape, const table_column *columns, size_t room, size_t row_count) {
    return narrow(shape, columns, room, shape->count) ||
           (row_count > MAX_PARAGRAPHS &&
            (narrow(shape, columns, room, 1) || narrow(shape, columns, room, 0)));
}

/* A paragraph for each row, with a line for each of its cells. */
static void print_upright(const char *indent, const table_column *columns, const json_t *rows,
                          size_t room) {
    layout shape = {indent, 2, .wraps = true};
    for (const table_column *column = columns; column->title; column++)
        if (strlen(column->title) > shape.widths[0])
            shape.widths[0] = strlen(column->title);
    size_t taken = strlen(indent) + shape.widths[0] + GAP;
    shape.widths[1] = room > taken + GAP ? room - taken : GAP;
    for (size_t row = 0; row < json_array_size(rows); row++) {
        fputs(row ? "\n" : "", stdout);
        for (const table_column *column = columns; column->title; column++) {
            char *text = cell(json_array_get(rows, row), column);
            if (text && *text)
                print_cells(&shape, (const char *[]){column->title, text});
            free(text);
        }
    }
}

void table_print(const char *indent, const table_column *columns, const json_t *rows) {
    struct winsize terminal = {0};
    if (!json_array_size(rows))
        return;
    /* Cells are UTF-8 whatever the user's locale is. */
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t own = uselocale(unicode);
    layout shape = {indent,
                    .wraps = ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col};
    find_widths(&shape, columns, rows);
    if (shape.wraps && !fit(&shape, columns, terminal.ws_col, json_array_size(rows))) {
        print_upright(indent, columns, rows, terminal.ws_col);
    } else {
        print_titles(&shape, columns);
        for (size_t row = 0; row < json_array_size(rows); row++)
            print_row(&shape, columns, json_array_get(rows, row));
    }
    uselocale(own);
    if (unicode)
        freelocale(unicode);
}
