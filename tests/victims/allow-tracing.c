/* Preloaded into a stock server, this lets a user who is not root attach where Yama is on. */
#include <sys/prctl.h>

__attribute__((constructor)) static void allow_tracing(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}
