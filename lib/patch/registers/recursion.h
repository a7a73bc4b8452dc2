/* Finds a replacement that would call itself without end, by way of other functions. */
#pragma once

#include "patch/registers/registers.h"

/* Whether one of the callees always reaches the entry of the replaced function. Only direct calls
 * and jumps before a function's first branch count, so the answer errs towards no. */
bool hp_always_reaches(const hp_register_query *query, const hp_addresses *callees,
                       uint64_t replaced);
