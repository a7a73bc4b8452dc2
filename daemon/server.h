/* Connections and their workers. The daemon itself only frames messages: it parses no JSON, opens
 * no target and never traces, so whatever a caller or a target does costs one worker. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

typedef struct server server;

server *server_new(sd_event *event);
void server_free(server *self);
/* These take the descriptor, and return a negative errno on failure. */
int server_listen(server *self, int fd);
int server_add_connection(server *self, int fd);
/* Takes no more calls, and ends the event loop once the workers have finished. */
void server_stop(server *self);
