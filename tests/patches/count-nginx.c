/* Counts each request. A benchmark defines RUN, to get a different patch for each run. */
#include <hotpatch/patch.h>

#ifndef RUN
#define RUN 0
#endif

static long (*original)(void *request, void *buffer);
static long calls = RUN;

static long counted(void *request, void *buffer) {
    calls++;
    return original(request, buffer);
}

HOTPATCH_WRAP("ngx_http_parse_request_line", counted, original);
