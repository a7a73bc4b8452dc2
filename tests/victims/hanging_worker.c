/* Preloaded into hotpatchd. If the file ./stop or ./spin exists, the next worker that has a thread
 * stopped removes the file, and then stops itself or spins for ever. */
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    GET_REGISTER_SET = 0x4204 /* <sys/ptrace.h> would declare ptrace with another prototype */
};

long ptrace(int request, pid_t thread, void *address, void *data);

long ptrace(int request, pid_t thread, void *address, void *data) {
    long (*real)(int, pid_t, void *, void *) = NULL;
    void *symbol = dlsym(RTLD_NEXT, "ptrace");
    memcpy(&real, &symbol, sizeof real);
    if (request == GET_REGISTER_SET && unlink("stop") == 0)
        raise(SIGSTOP);
    for (volatile int spins = request == GET_REGISTER_SET && unlink("spin") == 0; spins;)
        continue;
    return real(request, thread, address, data);
}
