#include "tests/integration/pinned.h"

#include <signal.h>

char *fresh_build_id(void) {
    return shell(0, "od -An -N20 -tx1 /dev/urandom | tr -d ' \\n'");
}

char *compiler_for(const char *build_id) {
    return format("gcc -O2 -Wl,--build-id=0x%s", build_id);
}

void build_pinned(const char *name, const char *module, const char *build_id, const char *source) {
    build_patch(name, format("HOTPATCH_BUILD(\"%s\", \"%s\");\n%s", module, build_id, source));
}

char *build_pinned_pair(const char *program) {
    char *build_id = fresh_build_id();
    build_victim(compiler_for(build_id), program, "");
    build_pinned("fix", "victim", build_id, "HOTPATCH_CVE(\"CVE-2099-0001\");" PINNED_FIX);
    return build_id;
}

char *build_pinned_library(void) {
    char *build_id = fresh_build_id();
    build_library("libf", compiler_for(build_id), SOURCE(OPAQUE long f(long x) { return 1; }));
    build_pinned("fix", "libf.so", build_id, PINNED_FIX);
    return build_id;
}

json_t *row_of(json_t *rows, pid_t pid) {
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_integer_value(json_at(json_array_get(rows, i), "pid")) == pid)
            return json_array_get(rows, i);
    return NULL;
}

json_t *exposure_of(pid_t pid) {
    json_t *reply = json_loads(shell(0, "hotpatchctl status --json || [ $? = 7 ]"), 0, NULL);
    return row_of(json_at(reply, "parameters.patches.0.processes"), pid);
}

const char *state_of(pid_t pid) {
    json_t *row = exposure_of(pid);
    return row ? text_at(row, "state") : "absent";
}

/* It starts no process, since each would give the daemon more to do. */
static bool is_at_rest(const child *daemon) {
    char *status = proc_file(daemon->pid, "status");
    unsigned long pending = strtoul(strstr(status, "ShdPnd:") + strlen("ShdPnd:"), NULL, 16);
    return !(pending >> (SIGHUP - 1) & 1) && strstr(status, "\nState:\tS") &&
           !*proc_file(daemon->pid, format("task/%d/children", daemon->pid));
}

void await_sweep(const child *daemon) {
    kill(daemon->pid, SIGHUP);
    for (int seen = 0; seen < 2; seen++)
        AWAIT(is_at_rest(daemon));
}
