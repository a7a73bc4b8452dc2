#include "daemon/server/replies.h"

#include "base/clock.h"
#include "daemon/watchdog.h"
#include "proto/text.h"

#include <poll.h>

enum {
    SEND_TIMEOUT_MS = 10000,
    MAX_UNSENT_DECISIONS = 100000
};

static bool can_stream_now(const reply_stream *self) {
    return self->may_stream && poll(&(struct pollfd){.fd = self->fd, .events = POLLOUT}, 1, 0) > 0;
}

static void attach_decisions(reply_stream *self, json_t *parameters) {
    if (self->decisions)
        json_object_set_new(parameters, "decisions", self->decisions);
    self->decisions = NULL;
}

static void stream(reply_stream *self, json_t *parameters) {
    attach_decisions(self, parameters);
    json_t *reply = json_pack("{s:b,s:o}", "continues", true, "parameters", parameters);
    proto_send(self->fd, reply, NULL, 0, SEND_TIMEOUT_MS);
    json_decref(reply);
}

void replies_send_progress(reply_stream *self, json_t *parameters, uint64_t interval_ms) {
    if (hp_now() < self->next_progress || !can_stream_now(self)) {
        json_decref(parameters);
        return;
    }
    stream(self, parameters);
    self->next_progress = hp_now() + interval_ms * HP_MS;
}

void replies_add_decision(void *context, const char *line) {
    reply_stream *self = context;
    if (!self->decisions)
        self->decisions = json_array();
    if (json_array_size(self->decisions) == MAX_UNSENT_DECISIONS)
        line = "further decisions are only in the daemon's log";
    if (json_array_size(self->decisions) <= MAX_UNSENT_DECISIONS)
        json_array_append_new(self->decisions, proto_string(line));
    if (can_stream_now(self))
        stream(self, json_object());
}

bool replies_finish(reply_stream *self, json_t *reply) {
    attach_decisions(self, json_object_get(reply, "parameters"));
    watchdog_check_leaks();
    bool is_sent = self->is_oneway || proto_send(self->fd, reply, NULL, 0, SEND_TIMEOUT_MS);
    watchdog_note_reply_settled();
    return is_sent;
}
