/* Stock servers, on loopback. */
#pragma once

#include "tests/support/product.h"

int free_port(void);

/* Of the last one started. */
extern int redis_port;
victim start_redis(void);
/* What redis-cli prints for the command. */
char *redis(const char *command);
