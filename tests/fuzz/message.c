/* A call, from the socket to its checked parameters, and its text on the way back. */
#include "daemon/server/methods.h"
#include "proto/text.h"
#include "proto/varlink.h"
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

static void check_message(const char *text) {
    json_t *message = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    json_t *parameters = json_object_get(message, "parameters");
    const char *name = call_string(message, "method");
    const call_method *method = name ? methods_find(name) : NULL;
    char room[PROTO_FIELD_NAME_SIZE];
    size_t size = 0;
    if (method && !methods_check(method, parameters, room) && call_string(parameters, "patch"))
        free(proto_decode_bytes(call_string(parameters, "patch"), &size));
    json_decref(message);

    json_t *string = proto_string(text);
    char *escaped = proto_escape(text, NULL);
    REQUIRE(string && escaped && !strpbrk(escaped, "\033\n\r\177"));
    json_decref(string);
    free(escaped);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static int ends[2];
    proto_inbox inbox = {0};
    REQUIRE(ends[0] || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (size_t at = 0, piece = 0; at < size; at += piece) {
        piece = size - at < 97 ? size - at : 97;
        REQUIRE(write(ends[1], bytes + at, piece) == (ssize_t)piece &&
                proto_receive(ends[0], &inbox) == (ssize_t)piece);
        for (const char *text = NULL; (text = proto_peek(&inbox)); proto_consume(&inbox))
            check_message(text);
    }
    proto_inbox_clear(&inbox);
    return 0;
}
