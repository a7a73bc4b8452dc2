/* Channels with their settings, and replies that are parsed. It sends no query. Not linted: it
 * needs the headers of c-ares. */
#define _GNU_SOURCE
#include "host.h"

#include <ares.h>
#include <netdb.h>
#include <string.h>

void *work_begin(int variant) {
    ares_channel channel = NULL;
    struct ares_options options = {.tries = variant + 1, .lookups = "f"};
    require(ares_init_options(&channel, &options, ARES_OPT_TRIES | ARES_OPT_LOOKUPS) ==
                    ARES_SUCCESS &&
                ares_set_servers_csv(channel, "127.0.0.1") == ARES_SUCCESS &&
                ares_set_sortlist(channel, "10.0.0.0/8 2001:db8::/32") == ARES_SUCCESS,
            "a channel");
    return channel;
}

static void on_host(void *sum, int status, int timeouts, struct hostent *host) {
    require(status == ARES_SUCCESS && !timeouts, "looking localhost up");
    checksum_add(sum, host->h_addr_list[0], (size_t)host->h_length);
}

uint32_t work_finish(void *work) {
    static const unsigned char answer[] = {0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 192, 0, 2, 1};
    unsigned char message[128];
    unsigned char *query = NULL;
    struct hostent *host = NULL;
    uint32_t sum = 0;
    int size = 0;
    ares_gethostbyname(work, "localhost", AF_INET, on_host, &sum);
    require(ares_create_query("www.example.org", 1, 1, 7, 1, &query, &size, 0) == ARES_SUCCESS,
            "a query");
    memcpy(mempcpy(message, query, (size_t)size), answer, sizeof answer);
    message[7] = 1;
    require(ares_parse_a_reply(message, size + (int)sizeof answer, &host, NULL, NULL) ==
                    ARES_SUCCESS &&
                ares_inet_pton(AF_INET6, "2001:db8::1", message) == 1,
            "parsing");
    checksum_add(&sum, host->h_name, strlen(host->h_name));
    checksum_add(&sum, message, sizeof(struct ares_in6_addr));
    ares_free_hostent(host);
    ares_free_string(query);
    ares_destroy(work);
    return sum;
}
