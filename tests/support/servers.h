/* Stock servers, on loopback. */
#pragma once

#include "tests/support/product.h"

int free_port(void);

/* The port of the Redis that was started last. */
extern int redis_port;
victim start_redis(void);
/* What redis-cli prints for the command. */
char *redis(const char *command);
