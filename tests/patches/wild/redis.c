/* The INCR command. */
#include "kinds.h"

void incrDecrCommand(void *client, long long step);

static void increment(void *client) {
    incrDecrCommand(client, 1);
}

PATCH("incrCommand", increment, void, (void *client), (client));
