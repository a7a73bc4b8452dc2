#include "daemon/server/access.h"

#include "process/host.h"

#include <grp.h>
#include <sys/socket.h>
#include <unistd.h>

bool access_identify(int fd, call_peer *caller) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    *caller = (call_peer){peer.pid, peer.uid, peer.gid, hp_shares_our_pid_namespace(peer.pid)};
    return true;
}

void access_decide(int fd, const call_peer *caller, access_rights *rights) {
    rights->denial = NULL;
    /* The daemon's own user needs no restriction: the kernel grants the daemon no more than them.
     */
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
