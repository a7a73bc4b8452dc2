/* `make test-wild` patches stock programs over and over, idle and under a load whose answers are
 * checked. programs.c says how to run each, clients.c talks to them, and rounds.c patches them. */
#pragma once

#include "tests/support/servers.h"

#include <pthread.h>
#include <semaphore.h>

enum {
    MAX_CLIENTS = 2,
    MAX_PROCESSES = 16,
    MAX_LINE = 256
};

typedef enum {
    STATE_IDLE,
    STATE_LOADED
} load_state;

typedef struct program program;

/* One run of a program. */
typedef struct {
    const program *program;
    child process;
    int port;
    /* The process and its children. */
    pid_t pids[MAX_PROCESSES];
    size_t pid_count;
} server;

/* Client `id` asks its `number`th question; the first is 1. Each text has room for MAX_LINE. */
typedef struct {
    int id;
    long number;
    char request[MAX_LINE], answer[MAX_LINE];
} exchange;

struct program {
    const char *title;
    /* Of its file in tests/patches/wild, without ".c". */
    const char *patch;
    /* What the table says was patched. */
    const char *function;
    /* Once, before the first start; optional. Returns further flags for the patches' compiler. */
    const char *(*prepare)(void);
    /* The program's output goes to ./server.log. */
    child (*start)(int port);
    /* Optional: without it, clients connect to the port. */
    child (*connect)(const server *, int id);
    /* Fills in a request, and the one line that must come back. */
    void (*pose)(exchange *);
    bool speaks_http;
    /* It has one input, so it gets one client. */
    bool has_one_client;
    /* Its children, once its clients are connected. They are patched too. */
    size_t children;
    /* A child of this program is a command that it runs, and is left alone. */
    bool forks_commands;
    /* What it must exit with after this signal, or with 0 after its input has ended. */
    int stop_signal, exit_code;
    /* Optional, for a change that needs no patch file: the arguments of `redirect`, and the
     * variable in which the destination counts its calls. */
    const char *redirect, *redirect_counter;
};

typedef struct {
    const program *program;
    load_state state;
    int id;
    child link;
    pthread_t thread;
    /* An idle client asks one question for each post. */
    sem_t permits;
    _Atomic long answers;
    _Atomic bool must_stop;
} client;

typedef struct {
    client each[MAX_CLIENTS];
    size_t count;
} clients;

/* Any answer that is wrong or missing fails the test at once. */
void start_clients(clients *group, const server *target, load_state state);
/* Returns when each client has the answer to a question that it asked after this call began. */
void await_answers(clients *group);
/* Returns how many answers were checked. */
long stop_clients(clients *group);

/* Waits for the server to listen. */
child connect_to_port(int port);

/* The address of a function of the C library in a stripped static program, found by its code. */
uint64_t find_library_function(const char *path, const char *name);

/* Patches the program in every way, and reports its row of the table at this position. */
void patch_over_and_over(const program *subject, load_state state, int position);
