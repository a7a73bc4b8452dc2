/* Tells by their names the files that no program is made from. */
#pragma once

#include <stdbool.h>

/* This only decides what is worth a warning. Code that is in a target is always compared. */
bool is_test_or_document(const char *path);
/* Whether the text has a word such as "tests", "pngtest" or "add_test". */
bool mentions_tests(const char *text);
