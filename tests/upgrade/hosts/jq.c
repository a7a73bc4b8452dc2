/* Compiled programs, and parsers that are cut off in their input. Not linted: it needs jq's
 * headers.
 */
#include "host.h"

#include <jq.h>
#include <stdlib.h>
#include <string.h>

static const char input[] = "{\"a\": [3, 1, 2.5e3, {\"b\": null}], \"text\": \"one, two\"}";
static const char *const programs[VARIANTS] = {
    ".a[5] = 1 | .a | sort, unique, .[1:3], contains([1]), flatten",
    ".text | split(\", \"), . * 3, explode, (explode | implode), indices(\"o\"), ltrimstr(\"o\")",
    "[paths], getpath([\"a\", 3]), setpath([\"c\", 1]; 2), delpaths([[\"a\", 0]])",
    ". * {\"c\": {\"d\": 1}}, . + {\"e\": 2}, . == ., (tojson | fromjson), keys, has(\"a\")",
    ".text | @base64, @uri, @sh, test(\"t.o\"), (\"12\" | tonumber), (0 | todate)",
    "try error(\"x\") catch ., try (.text | .[0]) catch ., reduce .a[0, 1] as $x (0; . + $x)"};

typedef struct {
    jq_state *program;
    jv_parser *parser;
    int fed;
} query;

void *work_begin(int variant) {
    query *self = malloc(sizeof *self);
    *self = (query){jq_init(), jv_parser_new(0), 5 * (variant + 1)};
    require(jq_compile(self->program, programs[variant]), "compiling");
    jv_parser_set_buf(self->parser, input, self->fed, 1);
    require(!jv_is_valid(jv_parser_next(self->parser)), "the first half");
    return self;
}

uint32_t work_finish(void *work) {
    query *self = work;
    uint32_t sum = 0;
    jv result;
    jv_parser_set_buf(self->parser, input + self->fed, (int)strlen(input) - self->fed, 0);
    jq_start(self->program, jv_parser_next(self->parser), 0);
    while (jv_is_valid(result = jq_next(self->program))) {
        jv text = jv_dump_string(result, JV_PRINT_SORTED);
        checksum_add(&sum, jv_string_value(text), strlen(jv_string_value(text)));
        jv_free(text);
    }
    require(!jv_invalid_has_msg(result), "running");
    jv_parser_free(self->parser);
    jq_teardown(&self->program);
    free(self);
    return sum;
}
