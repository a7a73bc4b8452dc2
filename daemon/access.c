#include "daemon/access.h"

#include <grp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static bool shares_pid_namespace(pid_t pid) {
    char path[48];
    struct stat theirs;
    struct stat ours;
    snprintf(path, sizeof path, "/proc/%d/ns/pid", pid);
    return stat(path, &theirs) == 0 && stat("/proc/self/ns/pid", &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

bool access_identify(int fd, access_caller *caller) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    *caller = (access_caller){peer.pid, peer.uid, peer.gid, shares_pid_namespace(peer.pid)};
    return true;
}

void access_decide(int fd, const access_caller *caller, access_rights *rights) {
    rights->denial = NULL;
    /* The kernel itself keeps a daemon that is not root to its user's processes. */
    rights->is_restricted = caller->user != 0 && caller->user != geteuid();
    if (!rights->is_restricted)
        return;
    socklen_t size = sizeof rights->groups;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, rights->groups, &size) != 0)
        size = 0;
    rights->owner =
        (hotpatch_owner){caller->user, caller->group, rights->groups, size / sizeof(gid_t)};
    const struct group *group = geteuid() == 0 ? getgrnam(ACCESS_GROUP) : NULL;
    bool is_member = group && caller->group == group->gr_gid;
    for (size_t i = 0; group && i < rights->owner.group_count; i++)
        is_member = is_member || rights->groups[i] == group->gr_gid;
    if (!is_member)
        rights->denial = geteuid() == 0 ? "only root and the group " ACCESS_GROUP
                                          " may call this daemon"
                                        : "only root and its own user may call this daemon";
}
