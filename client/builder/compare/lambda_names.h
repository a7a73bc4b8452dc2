/* Lambdas and other unnamed types within symbols' names. Demangled, one reads
 * "set_up()::{lambda(int)#2}" or, from clang, "set_up()::$_1". */
#pragma once

#include "client/builder/support/strings.h"

/* Lists, once each, the lambdas that a symbol mentions. If there are any, `plain` is the demangled
 * name without a clone's suffix. */
hp_error *hp_find_lambdas(hp_arena *arena, const char *symbol, const char **plain,
                          hp_strings *lambdas);
/* Whether `inner` is another lambda that is part of the name of `outer`. */
bool hp_lambda_contains(const char *outer, const char *inner);
/* `number` gets the last of the numbers that were removed. */
const char *hp_without_lambda_numbers(hp_arena *arena, const char *lambda, uint64_t *number);
/* The name without its numbers, followed by what `number_of` gives for each other lambda within
 * it, such as a template argument. */
const char *hp_lambda_group(hp_arena *arena, const char *lambda,
                            uint64_t (*number_of)(const void *context, const char *other),
                            const void *context);
/* Identifies the symbol as it would be if its `lambdas` were called by these `replacements`. */
const char *hp_lambda_key(hp_arena *arena, const char *symbol, const char *plain,
                          const hp_strings *lambdas, const hp_strings *replacements);
