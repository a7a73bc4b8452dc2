/* Changes what ECHO answers, and replaces INCR with an equivalent. */
#include <hotpatch/patch.h>

void addReplyBulkCString(void *client, const char *text);
void incrDecrCommand(void *client, long long step);

static void echo(void *client) {
    addReplyBulkCString(client, "patched");
}

static void increment(void *client) {
    incrDecrCommand(client, 1);
}

HOTPATCH_REPLACE("echoCommand", echo);
HOTPATCH_REPLACE("incrCommand", increment);
