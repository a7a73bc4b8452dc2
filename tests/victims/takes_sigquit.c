/* A library that makes SIGQUIT end its process. */
#include <signal.h>
#include <unistd.h>

static void quit(int number) {
    _exit(number);
}

__attribute__((constructor)) static void take_signal(void) {
    signal(SIGQUIT, quit);
}
