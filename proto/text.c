#include "proto/text.h"

#include <nettle/base64.h>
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

enum {
    ESCAPE_CONTROLS = 1,
    ESCAPE_HIGH_BYTES = 2
};

static char *escape(const char *text, const char *newline, unsigned what) {
    char *result = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&result, &size);
    if (!out)
        return NULL;
    size_t pending = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (!pending && what & ESCAPE_CONTROLS)
            pending = control_length(at);
        if (*at == '\n' && newline)
            fputs(newline, out);
        else if (pending || (what & ESCAPE_HIGH_BYTES && *at >= 0x80))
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
    char *escaped = escape(text, NULL, ESCAPE_HIGH_BYTES);
    string = json_string(escaped);
    free(escaped);
    return string;
}

static bool is_plain_ascii(const char *text) {
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

char *proto_escape(const char *text, const char *newline) {
    if (is_plain_ascii(text))
        return strdup(text);
    json_t *valid = json_string(text);
    char *escaped =
        escape(text, newline, valid ? ESCAPE_CONTROLS : ESCAPE_CONTROLS | ESCAPE_HIGH_BYTES);
    json_decref(valid);
    return escaped;
}

json_t *proto_encode_bytes(const void *bytes, size_t size) {
    size_t length = BASE64_ENCODE_RAW_LENGTH(size);
    char *text = malloc(length + 1);
    if (!text)
        return NULL;
    base64_encode_raw(text, size, bytes);
    json_t *string = json_stringn_nocheck(text, length);
    free(text);
    return string;
}

void *proto_decode_bytes(const char *text, size_t *size) {
    struct base64_decode_ctx decoder;
    size_t length = strlen(text);
    size_t count = BASE64_DECODE_LENGTH(length);
    uint8_t *bytes = malloc(count + 1);
    base64_decode_init(&decoder);
    if (!bytes || !base64_decode_update(&decoder, &count, bytes, length, text) ||
        !base64_decode_final(&decoder)) {
        free(bytes);
        return NULL;
    }
    *size = count;
    return bytes;
}
