/* The reply to Status, for people and for Prometheus. */
#pragma once

#include <jansson.h>

void status_print(const json_t *result);
void status_print_metrics(const json_t *result);
