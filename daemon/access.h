/* Who is calling, and what they may do. */
#pragma once

#include <hotpatch/hotpatch.h>

#define ACCESS_GROUP "hotpatch"

enum {
    ACCESS_MAX_GROUPS = 1024
};

typedef struct {
    pid_t pid;
    uid_t user;
    gid_t group;
    bool shares_pid_namespace;
} access_caller;

/* Asks the kernel about the peer, at the moment it is accepted. */
bool access_identify(int fd, access_caller *caller);

typedef struct {
    const char *denial; /* NULL if the caller may call at all */
    bool is_restricted; /* to the processes of `owner` */
    hotpatch_owner owner;
    gid_t groups[ACCESS_MAX_GROUPS];
} access_rights;

/* Looks up a group, which may load modules and block, so it is for workers. */
void access_decide(int fd, const access_caller *caller, access_rights *rights);
