/* Resolvers that are set up before a switch, and asked after it. They answer from their own zones,
 * and send no query. Not linted: it needs the headers of Unbound. */
#include "host.h"

#include <pthread.h>
#include <unbound.h>

/* The library's contexts share their configuration parser and their log. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void resolve(struct ub_ctx *context, const char *name, int type, uint32_t *sum) {
    struct ub_result *result = NULL;
    require(ub_resolve(context, name, type, 1, &result) == 0, "resolving");
    checksum_add(sum, &result->rcode, sizeof result->rcode);
    for (int i = 0; result->data && result->data[i]; i++)
        checksum_add(sum, result->data[i], (size_t)result->len[i]);
    ub_resolve_free(result);
}

void *work_begin(int variant) {
    uint32_t unused = 0;
    pthread_mutex_lock(&lock);
    struct ub_ctx *context = ub_ctx_create();
    require(context && ub_ctx_set_option(context, "local-zone:", ". static") == 0 &&
                ub_ctx_data_add(context, "shop.example. A 127.0.0.9") == 0 &&
                ub_ctx_data_add(context, variant % 2 ? "shop.example. TXT open"
                                                     : "shop.example. TXT closed") == 0,
            "a zone");
    resolve(context, "shop.example", 1, &unused);
    pthread_mutex_unlock(&lock);
    return context;
}

uint32_t work_finish(void *work) {
    uint32_t sum = 0;
    pthread_mutex_lock(&lock);
    resolve(work, "shop.example", 1, &sum);
    resolve(work, "shop.example", 16, &sum);
    resolve(work, "none.example", 1, &sum);
    ub_ctx_delete(work);
    pthread_mutex_unlock(&lock);
    return sum;
}
