/* A command line, as the Varlink call that it stands for. */
#pragma once

#include "proto/varlink.h"

typedef struct {
    const char *verb;
    const char *method;
    const char *done;    /* "applied to", for a command that changes a process; else NULL */
    const char *subject; /* the patch or edit, for messages */
    json_t *parameters;
    json_t *local; /* the options that the daemon never sees */
    int pid;
    const char *socket;
    bool wants_json;
    int debug_files[PROTO_MAX_DESCRIPTORS];
    size_t debug_file_count;
    char *unpacked;  /* a temporary directory with what the debug packages hold, or NULL */
    json_t *failure; /* an error reply, if the command cannot even be sent */
} command;

/* Returns an exit code. Unless that is 0, `failure` says why. */
int command_parse(int argc, char **argv, command *parsed);
/* Sets `failure`, and returns the code. */
__attribute__((format(printf, 3, 4))) int command_reject(command *parsed, int code,
                                                         const char *format, ...);
void command_clear(command *parsed);
/* "5", "1.5s", "100ms", "2 min", "1h30m". */
bool command_parse_duration(const char *text, double *seconds);
