#include "daemon/verbose.h"

#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <syslog.h>

static struct {
    bool is_on;
    pid_t target;
    verbose_receiver *receiver;
    void *context;
} state;

void verbose_turn_on(void) {
    state.is_on = true;
}

bool verbose_is_on(void) {
    return state.is_on;
}

void verbose_send_to(verbose_receiver *receiver, void *context) {
    state.receiver = receiver;
    state.context = context;
}

bool verbose_has_receiver(void) {
    return state.receiver;
}

void verbose_set_target(pid_t pid) {
    state.target = pid;
}

void verbose_log(const char *format, ...) {
    if (!state.is_on)
        return;
    char line[LOG_LONGEST_LINE];
    int length = state.target ? snprintf(line, sizeof line, "%d: ", state.target) : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + length, sizeof line - (size_t)length, format, arguments);
    va_end(arguments);
    log_message(LOG_DEBUG, "%s", line);
    verbose_relay(line);
}

void verbose_explain(void *context, const char *decision) {
    (void)context;
    verbose_log("%s", decision);
}

void verbose_relay(const char *line) {
    if (state.receiver)
        state.receiver(state.context, line);
}
