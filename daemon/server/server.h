/* Connections and their workers. The daemon itself only frames messages: it parses no JSON, opens
 * no target and never traces, so whatever a caller or a target does costs one worker. */
#pragma once

#include "daemon/server/worker.h"

#include <systemd/sd-event.h>

typedef struct server server;

server *server_new(sd_event *event, worker_settings settings);
void server_free(server *self);
/* These take over the descriptor, and return a negative errno on failure. */
int server_listen(server *self, int fd);
int server_add_connection(server *self, int fd);
/* Reads the store again, and looks at every process. */
void server_reload(server *self);
/* Takes no more calls, and ends the event loop once the workers have finished. */
void server_stop(server *self);
