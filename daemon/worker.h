/* A forked process that answers one call and exits. Its exit releases whatever it traced. */
#pragma once

#include "daemon/access.h"
#include "proto/varlink.h"

/* Answers the first message in the inbox. A nonzero exit means that the connection is of no more
 * use. */
_Noreturn void worker_run(int fd, const access_caller *caller, proto_inbox *inbox);
