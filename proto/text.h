/* Makes text from users and targets safe for JSON, a terminal and a log, and bytes fit for JSON. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* NULL for NULL. Text that is not UTF-8 has its high bytes written as \xNN. */
json_t *proto_string(const char *text);
/* Control characters as \xNN, and newlines as `newline` where that is given. The caller frees it.
 */
char *proto_escape(const char *text, const char *newline);

/* As a string in base64. */
json_t *proto_encode_bytes(const void *bytes, size_t size);
/* NULL unless it is base64. The caller frees it. */
void *proto_decode_bytes(const char *text, size_t *size);
