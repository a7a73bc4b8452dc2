/* Every integer in a result is printed by this function. */
#include "kinds.h"

#include <stdio.h>

static int print_integer(int32_t value, char *text) {
    return sprintf(text, "%d", value);
}

PATCH("pg_ltoa", print_integer, int, (int32_t value, char *text), (value, text));
