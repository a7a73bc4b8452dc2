/* For tests of whatever picks its own targets: in a PID namespace it can pick only the test's. */
#pragma once

#include "tests/support/product.h"

/* The test goes on as the first process of new PID and mount namespaces. This needs root, and must
 * come before the test starts any process that it keeps. */
void isolate_test(void);
/* Isolates the test first if it runs as root. Another user's daemon reaches only that user's
 * processes, and of those only the ones with the test's unique build ID or path. */
child start_isolated_daemon(void);
