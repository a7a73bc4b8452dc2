/* Prints the reply to Status, as tables or as Prometheus metrics. */
#pragma once

#include <jansson.h>

void status_print(const json_t *result);
void status_print_metrics(const json_t *result);
/* One label of a Prometheus sample, after the text `before`. */
void status_print_label(const char *before, const char *name, const char *value);
