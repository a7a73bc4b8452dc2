#include "client/ctl/table.h"

#include "proto/text.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A column is no wider than MAX_WIDTH, so that one long name shifts only its own row. */
enum {
    MAX_COLUMNS = 8,
    MAX_WIDTH = 56
};

static char *cell(const json_t *row, const table_column *column) {
    const json_t *value = json_object_get(row, column->key);
    if (json_is_integer(value))
        return json_dumps(value, JSON_ENCODE_ANY);
    return proto_escape(json_is_string(value) ? json_string_value(value) : "", NULL);
}

/* A NULL row prints the titles. */
static void print_row(const char *indent, const table_column *columns, const size_t *widths,
                      const json_t *row) {
    size_t padding = 0;
    fputs(indent, stdout);
    for (size_t i = 0; columns[i].title; i++) {
        char *text = row ? cell(row, &columns[i]) : strdup(columns[i].title);
        size_t length = text && widths[i] ? strlen(text) : 0;
        if (length) {
            printf("%*s%s", (int)padding, "", text);
            padding = 0;
        }
        if (widths[i])
            padding += 2 + (length < widths[i] ? widths[i] - length : 0);
        free(text);
    }
}

void table_print(const char *indent, const table_column *columns, const json_t *rows) {
    size_t widths[MAX_COLUMNS] = {0};
    for (size_t row = 0; row < json_array_size(rows); row++) {
        for (size_t i = 0; columns[i].title; i++) {
            char *text = cell(json_array_get(rows, row), &columns[i]);
            size_t length = text ? strnlen(text, MAX_WIDTH) : 0;
            if (length && length < strlen(columns[i].title))
                length = strlen(columns[i].title);
            widths[i] = length > widths[i] ? length : widths[i];
            free(text);
        }
    }
    bool is_styled = isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
    for (size_t row = 0; row < json_array_size(rows); row++) {
        if (row == 0) {
            fputs(is_styled ? "\033[1m" : "", stdout);
            print_row(indent, columns, widths, NULL);
            puts(is_styled ? "\033[0m" : "");
        }
        print_row(indent, columns, widths, json_array_get(rows, row));
        putchar('\n');
    }
}
