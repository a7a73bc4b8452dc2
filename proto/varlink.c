#include "proto/varlink.h"

#include "proto/text.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_SIZE = 65536
};

static const char *const error_names[] = {
    [EXIT_FAILED] = PROTO_INTERFACE ".Failed", [EXIT_REFUSED] = PROTO_INTERFACE ".Refused",
    [EXIT_BUSY] = PROTO_INTERFACE ".Busy",     [EXIT_DENIED] = PROTO_INTERFACE ".NotPermitted",
    [EXIT_DRIFT] = PROTO_INTERFACE ".Drift",
};

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(PROTO_MAX_DESCRIPTORS * sizeof(int))];
} control_message;

const char *proto_interface_text(const char *name, size_t length) {
    if (length == strlen(PROTO_INTERFACE) && memcmp(name, PROTO_INTERFACE, length) == 0)
        return proto_hotpatch_interface;
    if (length == strlen(PROTO_SERVICE_INTERFACE) &&
        memcmp(name, PROTO_SERVICE_INTERFACE, length) == 0)
        return proto_service_interface;
    return NULL;
}

const char *proto_error_name(int exit_code) {
    return error_names[exit_code];
}

int proto_exit_code(const char *error_name) {
    for (int code = EXIT_FAILED; code <= EXIT_DRIFT; code++)
        if (error_names[code] && strcmp(error_names[code], error_name) == 0)
            return code;
    return EXIT_FAILED;
}

json_t *proto_error(int exit_code, const char *message) {
    return json_pack("{s:s,s:{s:o}}", "error", proto_error_name(exit_code), "parameters", "message",
                     proto_string(message));
}

static void keep_descriptors(proto_inbox *inbox, struct msghdr *message) {
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
            int fd = -1;
            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            if (inbox->descriptor_count < PROTO_MAX_DESCRIPTORS)
                inbox->descriptors[inbox->descriptor_count++] = fd;
            else
                close(fd);
        }
    }
}

ssize_t proto_receive(int fd, proto_inbox *inbox) {
    if (inbox->capacity - inbox->size < READ_SIZE) {
        size_t capacity = inbox->capacity + inbox->capacity / 2 + READ_SIZE;
        char *grown = realloc(inbox->bytes, capacity);
        if (!grown)
            return -1;
        inbox->bytes = grown;
        inbox->capacity = capacity;
    }
    control_message control;
    struct iovec room = {inbox->bytes + inbox->size, READ_SIZE};
    struct msghdr message = {.msg_iov = &room,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t count = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    if (count >= 0) {
        inbox->size += (size_t)count;
        keep_descriptors(inbox, &message);
    }
    return count;
}

const char *proto_peek(proto_inbox *inbox) {
    if (inbox->searched == inbox->size)
        return NULL;
    inbox->searched += strnlen(inbox->bytes + inbox->searched, inbox->size - inbox->searched);
    return inbox->searched < inbox->size ? inbox->bytes : NULL;
}

static void close_descriptors(proto_inbox *inbox) {
    while (inbox->descriptor_count)
        close(inbox->descriptors[--inbox->descriptor_count]);
}

void proto_consume(proto_inbox *inbox) {
    size_t taken = inbox->searched + 1;
    close_descriptors(inbox);
    inbox->size -= taken;
    inbox->searched = 0;
    if (inbox->size)
        memmove(inbox->bytes, inbox->bytes + taken, inbox->size);
    else
        proto_inbox_clear(inbox);
}

void proto_inbox_clear(proto_inbox *inbox) {
    close_descriptors(inbox);
    free(inbox->bytes);
    *inbox = (proto_inbox){0};
}

static bool mentions_cancel(const char *bytes, size_t size) {
    return memmem(bytes, size, PROTO_CANCEL, strlen(PROTO_CANCEL));
}

bool proto_has_cancel(int fd, const proto_inbox *inbox, size_t offset) {
    char next[256];
    if (offset < inbox->size && mentions_cancel(inbox->bytes + offset, inbox->size - offset))
        return true;
    ssize_t count = recv(fd, next, sizeof next, MSG_PEEK | MSG_DONTWAIT);
    return count > 0 && mentions_cancel(next, (size_t)count);
}

bool proto_has_hung_up(int fd) {
    struct pollfd state = {.fd = fd};
    return poll(&state, 1, 0) > 0 && state.revents & POLLHUP;
}

static bool send_all(int fd, struct msghdr *message, int timeout_ms) {
    struct iovec *rest = message->msg_iov;
    while (rest->iov_len) {
        ssize_t count = sendmsg(fd, message, MSG_NOSIGNAL | MSG_DONTWAIT);
        struct pollfd writable = {.fd = fd, .events = POLLOUT};
        if (count >= 0) {
            *rest = (struct iovec){(char *)rest->iov_base + count, rest->iov_len - (size_t)count};
            message->msg_controllen = 0;
        } else if ((errno != EAGAIN && errno != EINTR) || poll(&writable, 1, timeout_ms) == 0) {
            return false;
        }
    }
    return true;
}

bool proto_send(int fd, const json_t *message, const int *descriptors, size_t descriptor_count,
                int timeout_ms) {
    char *text = json_dumps(message, JSON_COMPACT);
    if (!text)
        return false;
    control_message control = {0};
    struct iovec rest = {text, strlen(text) + 1};
    struct msghdr header = {.msg_iov = &rest, .msg_iovlen = 1, .msg_control = &control};
    if (descriptor_count) {
        size_t size = descriptor_count * sizeof *descriptors;
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.room + CMSG_LEN(0), descriptors, size);
        header.msg_controllen = CMSG_SPACE(size);
    }
    bool sent = send_all(fd, &header, timeout_ms);
    free(text);
    return sent;
}

bool proto_socket_address(const char *path, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    errno = ENAMETOOLONG;
    return memccpy(address->sun_path, path, 0, sizeof address->sun_path) != NULL;
}
