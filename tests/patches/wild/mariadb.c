/* Every INT column in a result is printed by this function. A negative radix means signed. */
#include "kinds.h"

#include <stdio.h>

static char *print_integer(long value, char *text, int radix) {
    return text +
           (radix < 0 ? sprintf(text, "%ld", value) : sprintf(text, "%lu", (unsigned long)value));
}

PATCH("int10_to_str", print_integer, char *, (long value, char *text, int radix),
      (value, text, radix));
