#include "daemon/fleet/witness.h"

#include "base/clock.h"
#include "base/error.h"
#include "daemon/fleet/exposure.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
    int fd;
    bool (*knows)(void *context, const witness_report *report);
    void *context;
} receiver = {.fd = -1};

void witness_report_to(int fd, bool (*knows)(void *context, const witness_report *report),
                       void *context) {
    receiver.fd = fd;
    receiver.knows = knows;
    receiver.context = context;
}

/* `entry` may be NULL. False if the process is gone. */
static bool fill(witness_report *report, const json_t *entry) {
    if (!entry)
        return true;
    snprintf(report->hash, sizeof report->hash, "%s", call_string(entry, "hash"));
    snprintf(report->name, sizeof report->name, "%s", call_string(entry, "name"));
    report->order = call_number(entry, "order");
    return suspensions_scope_of(report->pid, &report->scope);
}

static void send_report(witness_report *report) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    int pidfd = *report->hash ? (int)syscall(SYS_pidfd_open, report->pid, 0) : -1;
    if (*report->hash && pidfd < 0)
        return;
    memcpy(CMSG_DATA(&control.header), &pidfd, sizeof pidfd);
    struct iovec text = {report,
                         offsetof(witness_report, scope.program) + strlen(report->scope.program)};
    sendmsg(receiver.fd,
            &(struct msghdr){.msg_iov = &text,
                             .msg_iovlen = 1,
                             .msg_control = pidfd >= 0 ? &control : NULL,
                             .msg_controllen = pidfd >= 0 ? sizeof control : 0},
            MSG_NOSIGNAL);
    if (pidfd >= 0)
        close(pidfd);
}

void witness_attempt(const json_t *entry, pid_t pid) {
    witness_report report = {pid, hp_now(), .occasion = WITNESS_ATTEMPT};
    if (receiver.fd >= 0 && fill(&report, entry))
        send_report(&report);
}

/* False if there is nothing certain to say. A process that has just died must stay as it was last
 * reported. */
static bool observe(const json_t *entries, hotpatch_view *view, witness_report *report) {
    const json_t *newest = NULL;
    for (size_t i = json_array_size(entries); !newest && i-- > 0;) {
        const json_t *entry = json_array_get(entries, i);
        hotpatch_standing standing = HOTPATCH_UNRELATED;
        if (call_flag(entry, "leaving") || call_string(entry, "problem"))
            continue;
        if (!hp_succeeded(exposure_read(view, entry, &standing)) || standing == HOTPATCH_CHANGING)
            return false;
        newest = standing == HOTPATCH_PATCHED ? entry : NULL;
    }
    return fill(report, newest) && hotpatch_view_is_current(view);
}

void witness_sight(const json_t *entries, hotpatch_view *view, pid_t pid) {
    witness_report report = {pid, hp_now(), .occasion = WITNESS_SIGHT};
    if (receiver.fd >= 0 && observe(entries, view, &report) &&
        !receiver.knows(receiver.context, &report))
        send_report(&report);
}

void witness_change(const char *store_path, pid_t pid) {
    witness_report report = {pid, hp_now(), .occasion = WITNESS_CHANGE};
    store patches;
    json_t *entries = NULL;
    hotpatch_view *view = NULL;
    if (receiver.fd < 0 || !store_has_patches(store_path))
        return;
    json_t *failure = store_open(store_path, &patches);
    failure = failure ? failure : store_list(&patches, &entries);
    if (!failure && hp_succeeded(hotpatch_view_open(pid, NULL, &view)) && view &&
        observe(entries, view, &report))
        send_report(&report);
    hotpatch_view_free(view);
    json_decref(entries);
    json_decref(failure);
    if (patches.directory >= 0)
        close(patches.directory);
}
