/* Victims, patches, and the product as a user runs it. */
#pragma once

#include "proto/varlink.h"
#include "tests/support/cache.h"

typedef child victim;

/* Starts hotpatchd on ./socket, where hotpatchctl finds it; its log is ./daemon.log. */
child start_daemon(void);
/* The same with tests/faults linked in, which obeys ./fault. */
child start_faulty_daemon(void);
child start_daemon_as(const char *command);
void stop_daemon(child *daemon, int signal);
/* Stop the daemon first: then it reaps no worker, and their IDs cannot be reused. */
void kill_workers(const child *daemon);

/* Builds ./victim from the source and the harness. `compiler` includes its flags. */
void build_victim(const char *compiler, const char *source, const char *more_inputs);
void build_library(const char *name, const char *compiler, const char *source);
/* Starts a victim that has been built, and returns once it is ready for commands. */
victim run_victim(const char *command);
/* These build and run a victim. They start a daemon too, if none is running. */
victim start_victim(const char *source);
victim start_victim_with(const char *compiler, const char *source, const char *more_inputs);
/* The text of a file in tests/victims, or in tests/patches. */
const char *victim_source(const char *name);
const char *patch_source(const char *name);

/* Sends a command of tests/victims/harness.c, and returns the answer. */
PRINTF(2) char *tell(victim *target, const char *command, ...);
#define ask(target, ...) strtol(tell(target, __VA_ARGS__), NULL, 10)
#define assert_answer(target, command, expected)                                                   \
    ck_assert_int_eq(ask(target, "%s", command), expected)
#define assert_fresh(target, expected) ck_assert_str_eq(tell(target, "fresh"), expected)

/* Each builds ./NAME.o. */
void build_patch(const char *name, const char *source);
void build_patch_with(const char *name, const char *compiler, const char *source);

/* Runs `hotpatchctl VERB PID ARGUMENTS`, as in ctl(0, "apply", &target, "fix.o"). */
#define ctl(code, verb, target, ...)                                                               \
    shell(code, "hotpatchctl %s %d %s", verb, (target)->pid, format(__VA_ARGS__))
/* The same with --json. Returns the parameters of the reply. */
#define ctl_json(code, verb, target, ...)                                                          \
    json_object_get(json_loads(ctl(code, verb " --json", target, __VA_ARGS__), 0, NULL),           \
                    "parameters")
/* Follows a path such as "change.sites.0.sequence". */
json_t *json_at(json_t *value, const char *path);
const char *text_at(json_t *value, const char *path);

/* The place of the function's first site of this kind whose instruction holds the text. A newline
 * stands for its end. */
const char *find_site(const victim *target, const char *function, const char *kind,
                      const char *text);
uint64_t address_of(const victim *target, const char *symbol);
void peek(pid_t pid, uint64_t address, void *bytes, size_t size);
void poke(pid_t pid, uint64_t address, const void *bytes, size_t size);
/* Takes the lock that hotpatch takes to change the process. Close the result to release it. */
int lock_process(pid_t pid);
#define hold_turn lock_process
/* All code that was mapped from a file still equals that file, and no tracer is attached. */
void assert_original_code(pid_t pid);
/* The same, and no page is both writable and executable. */
void assert_pristine(pid_t pid);
char *proc_file(pid_t pid, const char *name);
long resident_kb(pid_t pid);
/* The address of the lowest patch record, or 0 while none is mapped. */
uint64_t record_address(pid_t pid);

typedef struct {
    int fd;
    proto_inbox inbox;
} varlink;

varlink varlink_connect(void);
/* NULL once the daemon has closed the connection. */
json_t *varlink_receive(varlink *link);
json_t *varlink_call(varlink *link, const char *message);
