/* The selectors that choose a group of processes whatever they run: `unit`, `tree`, `cgroup` and
 * `container`. */
#pragma once

#include "base/arena.h"

#include <jansson.h>

/* How many of them a call's parameters have. */
int groups_count(const json_t *parameters);
/* The name of one whose value cannot mean a group, or NULL. */
const char *groups_out_of_range(const json_t *parameters);
/* True also if the parameters name no group. */
bool groups_contain(const json_t *parameters, pid_t pid);
/* Such as "the unit nginx", or NULL if they name none. */
const char *groups_describe(hp_arena *arena, const json_t *parameters);
