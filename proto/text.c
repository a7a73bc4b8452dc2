#include "proto/text.h"

#include <resolv.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* How many bytes at the start are a character that terminals act on: C0, C1, or one that changes
 * the direction of text. */
static size_t control_length(const unsigned char *at) {
    if (at[0] < 0x20 || at[0] == 0x7f)
        return 1;
    if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
        return 2;
    bool redirects = at[0] == 0xe2 && ((at[1] == 0x80 && at[2] >= 0xaa && at[2] <= 0xae) ||
                                       (at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9));
    return redirects ? 3 : 0;
}

static char *escape(const char *text, const char *newline, bool controls, bool high_bytes) {
    char *result = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&result, &size);
    if (!out)
        return NULL;
    size_t pending = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (!pending && controls)
            pending = control_length(at);
        if (*at == '\n' && newline)
            fputs(newline, out);
        else if (pending || (high_bytes && *at >= 0x80))
            fprintf(out, "\\x%02x", *at);
        else
            fputc(*at, out);
        pending -= pending > 0;
    }
    fclose(out);
    return result;
}

json_t *proto_string(const char *text) {
    json_t *string = json_string(text);
    if (string || !text)
        return string;
    char *escaped = escape(text, NULL, false, true);
    string = json_string(escaped);
    free(escaped);
    return string;
}

char *proto_escape(const char *text, const char *newline) {
    json_t *valid = json_string(text);
    char *escaped = escape(text, newline, true, !valid);
    json_decref(valid);
    return escaped;
}

json_t *proto_encode_bytes(const void *bytes, size_t size) {
    size_t room = size / 3 * 4 + 8;
    char *text = malloc(room);
    json_t *string =
        text && b64_ntop(bytes, size, text, room) >= 0 ? json_string_nocheck(text) : NULL;
    free(text);
    return string;
}

void *proto_decode_bytes(const char *text, size_t *size) {
    size_t room = strlen(text) + 1;
    unsigned char *bytes = malloc(room);
    int count = bytes ? b64_pton(text, bytes, room) : -1;
    if (count < 0) {
        free(bytes);
        return NULL;
    }
    *size = (size_t)count;
    return bytes;
}
