/* Aligned columns. */
#pragma once

#include <jansson.h>

typedef struct {
    const char *title, *key;
} table_column;

/* A row is an object. Columns end at one without a title; those that no row fills are left out.
 * Cells are wrapped to fit a terminal, and never elsewhere. */
void table_print(const char *indent, const table_column *columns, const json_t *rows);
