#include "daemon/access.h"

#include "daemon/procfs.h"

#include <grp.h>
#include <sys/socket.h>
#include <unistd.h>

bool access_identify(int fd, access_caller *caller) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    *caller = (access_caller){peer.pid, peer.uid, peer.gid,
                              procfs_is_same_file(peer.pid, "ns/pid", "", "/proc/self/ns/pid")};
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
