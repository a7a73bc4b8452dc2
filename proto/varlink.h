/* Varlink over a stream socket: each message is one JSON object and a NUL. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

#define PROTO_DEFAULT_SOCKET "/run/hotpatch/hotpatch.sock"
#define PROTO_INTERFACE "io.hotpatch"
#define PROTO_CANCEL PROTO_INTERFACE ".Cancel"
/* The largest patch in base64, and room to spare. */
#define PROTO_MAX_CALL ((size_t)48 << 20)
#define PROTO_MAX_PATCH ((size_t)32 << 20)
#define PROTO_MAX_DESCRIPTORS 16

enum {
    EXIT_DONE,
    EXIT_FAILED,
    EXIT_USAGE,
    EXIT_REFUSED,
    EXIT_BUSY,
    EXIT_DENIED,
    EXIT_DRIFT,
    EXIT_EXPOSED, /* not an error of the interface */
};

extern const char proto_hotpatch_interface[], proto_service_interface[];

const char *proto_error_name(int exit_code);
int proto_exit_code(const char *error_name);

/* What has arrived on a socket and not been taken yet. */
typedef struct {
    char *bytes;
    size_t size, capacity, searched;
    int descriptors[PROTO_MAX_DESCRIPTORS];
    size_t descriptor_count;
} proto_inbox;

/* Reads once. Returns the count, 0 at the end, or -1 with errno. */
ssize_t proto_receive(int fd, proto_inbox *inbox);
/* The first whole message, or NULL. */
const char *proto_peek(proto_inbox *inbox);
/* Drops that message, and closes the descriptors that came with it. */
void proto_consume(proto_inbox *inbox);
void proto_inbox_clear(proto_inbox *inbox);

/* Gives up, with errno, if the peer takes nothing for `patience_ms`; -1 waits for ever. */
bool proto_send(int fd, const json_t *message, const int *descriptors, size_t descriptor_count,
                int patience_ms);
json_t *proto_error(int exit_code, const char *message);

bool proto_socket_address(const char *path, struct sockaddr_un *address);
