#include "tests/support/servers.h"

#include <netinet/in.h>

int redis_port;

int free_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert(bind(fd, (struct sockaddr *)&address, size) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    close(fd);
    return ntohs(address.sin_port);
}

char *redis(const char *command) {
    return shell(0, "redis-cli -h 127.0.0.1 -p %d %s || true", redis_port, command);
}

victim start_redis(void) {
    redis_port = free_port();
    build_library("libopen", "gcc", victim_source("allow-tracing.c"));
    bool needs_opening = geteuid() != 0 && access("/proc/sys/kernel/yama", F_OK) == 0;
    victim server = spawn("%s exec redis-server --bind 127.0.0.1 --port %d --save '' "
                          "--enable-debug-command yes >redis.log",
                          needs_opening ? "LD_PRELOAD=$PWD/libopen.so" : "", redis_port);
    AWAIT(strstr(redis("ping"), "PONG"));
    redis("debug populate 10000");
    return server;
}
