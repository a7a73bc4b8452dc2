/* Varlink over a stream socket: each message is one JSON object and a NUL. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

#define PROTO_DEFAULT_SOCKET "/run/hotpatch/hotpatch.sock"
#define PROTO_INTERFACE "io.hotpatch"
#define PROTO_SERVICE_INTERFACE "org.varlink.service"
#define PROTO_CANCEL PROTO_INTERFACE ".Cancel"
/* The largest patch in base64, and room to spare. */
#define PROTO_MAX_CALL ((size_t)48 << 20)
#define PROTO_MAX_FOR_SECONDS (366 * 86400)
#define PROTO_MAX_PIDS 16384
#define PROTO_MAX_PATCH ((size_t)32 << 20)
#define PROTO_MAX_SIGNATURE ((size_t)8 << 10)
#define PROTO_MAX_DESCRIPTORS 16
#define PROTO_NO_TIMEOUT (-1)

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

/* The text of the two interface files. */
extern const char proto_hotpatch_interface[], proto_service_interface[];
/* One of those, by the first `length` bytes of `name`, or NULL. */
const char *proto_interface_text(const char *name, size_t length);

const char *proto_error_name(int exit_code);
int proto_exit_code(const char *error_name);

/* What has arrived on a socket and not been taken yet. */
typedef struct {
    char *bytes;
    size_t size, capacity;
    size_t searched; /* this many bytes are known to hold no NUL */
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

/* Whether a Cancel call waits in the inbox past `offset`, or next on the socket. It reads nothing.
 */
bool proto_has_cancel(int fd, const proto_inbox *inbox, size_t offset);
bool proto_has_hung_up(int fd);

/* Gives up, with errno, if the peer reads nothing for `timeout_ms`. */
bool proto_send(int fd, const json_t *message, const int *descriptors, size_t descriptor_count,
                int timeout_ms);
json_t *proto_error(int exit_code, const char *message);

bool proto_socket_address(const char *path, struct sockaddr_un *address);
