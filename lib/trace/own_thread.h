/* Threads of our own that help with tracing. */
#pragma once

#include "base/error.h"

#include <pthread.h>

/* The new thread blocks every signal, so that it takes none from the host program's threads. */
hp_error *hp_start_own_thread(void *(*run)(void *), void *context, pthread_t *thread);
