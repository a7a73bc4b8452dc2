/* The connection to the daemon: the system service if it runs, or else a private one that we start.
 */
#pragma once

#include "client/ctl/command.h"

typedef struct {
    int fd;
    pid_t private_daemon; /* or 0 */
    proto_inbox inbox;
} connection;

/* NULL, or an error reply. */
json_t *connection_open(connection *link, const char *socket_path);
/* The last reply to the call; a failure to get one is an error reply too. The first interrupt
 * cancels the call, and still waits to learn how it ended. */
json_t *connection_call(connection *link, const command *request, json_t *parameters);
void connection_close(connection *link);
