/* Who is calling, and what they may do. */
#pragma once

#include "daemon/call.h"

#define ACCESS_GROUP "hotpatch"

enum {
    ACCESS_MAX_GROUPS = 1024
};

/* Call it right after accept, before the caller's process ID can pass to another process. */
bool access_identify(int fd, call_peer *caller);

typedef struct {
    const char *denial; /* why the caller may not call at all, or NULL */
    bool is_restricted; /* to the processes of `owner` */
    hotpatch_owner owner;
    gid_t groups[ACCESS_MAX_GROUPS];
} access_rights;

/* Only for workers: it looks up a group, which may load NSS modules and block. */
void access_decide(int fd, const call_peer *caller, access_rights *rights);
