/* hotpatchd: finds its socket, and runs the event loop. */
#include "daemon/config.h"
#include "daemon/log.h"
#include "daemon/server/access.h"
#include "daemon/server/footprint.h"
#include "daemon/server/server.h"
#include "daemon/store/store.h"
#include "daemon/verbose.h"
#include "proto/varlink.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <grp.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <syslog.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

static const char usage[] =
    "Usage: hotpatchd [--socket PATH] [--store DIR] [--config DIR] [--verbose]\n"
    "Serves the Varlink interface " PROTO_INTERFACE ", which hotpatchctl calls.\n\n"
    "  --socket PATH  listen there, not on " PROTO_DEFAULT_SOCKET " or systemd's socket\n"
    "  --store DIR    keep installed patches there, not in " STORE_DEFAULT
    " (also: HOTPATCH_STORE)\n"
    "  --config DIR   read the settings there, not in " CONFIG_DEFAULT " (also: HOTPATCH_CONFIG)\n"
    "  --private      serve the one connection on standard input, then exit\n"
    "  --verbose      log each decision, for every call and for installed patches\n"
    "  --help, --version\n";

/* A socket that nobody answers on was left by a daemon that died. */
static bool is_abandoned(const struct sockaddr_un *address) {
    struct stat file;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool abandoned = probe >= 0 && lstat(address->sun_path, &file) == 0 && S_ISSOCK(file.st_mode) &&
                     connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
                     errno == ECONNREFUSED;
    if (probe >= 0)
        close(probe);
    return abandoned;
}

static int open_socket(const char *path) {
    struct sockaddr_un address;
    if (!proto_socket_address(path, &address))
        return -errno;
    struct sockaddr_un parent = address;
    mkdir(dirname(parent.sun_path), 0755);
    if (is_abandoned(&address))
        unlink(path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    const struct group *group = geteuid() == 0 ? getgrnam(ACCESS_GROUP) : NULL;
    mode_t mask = umask(0117);
    bool is_listening = bind(fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
                        (!group || lchown(path, 0, group->gr_gid) == 0) &&
                        listen(fd, SOMAXCONN) == 0;
    int status = is_listening ? fd : -errno;
    umask(mask);
    if (!is_listening)
        close(fd);
    return status;
}

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *signal,
                          void *context) {
    (void)source, (void)signal;
    sd_notify(false, "STOPPING=1");
    server_stop(context);
    return 0;
}

static int on_reload_signal(sd_event_source *source, const struct signalfd_siginfo *signal,
                            void *context) {
    (void)source, (void)signal;
    server_reload(context);
    return 0;
}

/* A worker that hangs in the kernel outlives the client. If it kept the client's output open,
 * whoever reads that through a pipe would wait for ever. */
static void let_go_of_output(void) {
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null < 0)
        return;
    dup2(null, STDOUT_FILENO);
    dup2(null, STDERR_FILENO);
    if (null > STDERR_FILENO)
        close(null);
}

static int run(sd_event *event, server *self, const char *path, bool is_private) {
    bool is_activated = !is_private && !path && sd_listen_fds(true) > 0;
    const char *own_socket = path ? path : PROTO_DEFAULT_SOCKET;
    int fd = is_private ? STDIN_FILENO : SD_LISTEN_FDS_START;
    if (!is_private && !is_activated)
        fd = open_socket(own_socket);
    int status = fd;
    if (fd >= 0) {
        fcntl(fd, F_SETFL, O_NONBLOCK);
        status = is_private ? server_add_connection(self, fd) : server_listen(self, fd);
    }
    if (status < 0) {
        log_open(LOG_TO_STDERR_OR_JOURNAL);
        log_message(LOG_ERR, "cannot serve on %s: %s", is_private ? "standard input" : own_socket,
                    strerror(-status));
        return status;
    }
    sd_event_add_signal(event, NULL, SIGTERM, on_stop_signal, self);
    sd_event_add_signal(event, NULL, SIGINT, on_stop_signal, self);
    if (is_private) {
        let_go_of_output();
    } else {
        sd_event_add_signal(event, NULL, SIGHUP, on_reload_signal, self);
        sd_event_set_watchdog(event, true);
        config_warn_if_missing();
        server_reload(self);
        log_message(LOG_INFO, "listening on %s",
                    is_activated ? "the socket from systemd" : own_socket);
        sd_notify(false, "READY=1");
        footprint_shed();
    }
    status = sd_event_loop(event);
    if (!is_private && !is_activated)
        unlink(own_socket);
    return status;
}

static void prepare_process(void) {
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGHUP);
    sigaddset(&handled, SIGCHLD);
    sigprocmask(SIG_SETMASK, &handled, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGALRM, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    /* Each of hundreds of connections may pass up to 16 debug files. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"socket", required_argument, NULL, 's'}, {"store", required_argument, NULL, 'S'},
        {"config", required_argument, NULL, 'c'}, {"private", no_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},         {"version", no_argument, NULL, 'v'},
        {"verbose", no_argument, NULL, 'V'},      {0}};
    const char *path = NULL;
    const char *store_path = getenv("HOTPATCH_STORE");
    bool is_private = false;
    config_set_directory(getenv("HOTPATCH_CONFIG"));
    for (int option = 0; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 's') {
            path = optarg;
        } else if (option == 'S') {
            store_path = optarg;
        } else if (option == 'c') {
            config_set_directory(optarg);
        } else if (option == 'p') {
            is_private = true;
        } else if (option == 'V') {
            verbose_turn_on();
        } else {
            fputs(option == 'v' ? "hotpatchd " HOTPATCH_VERSION "\n" : usage,
                  option == '?' ? stderr : stdout);
            return option == '?' ? EXIT_USAGE : EXIT_DONE;
        }
    }
    if (optind < argc) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    prepare_process();
    log_open(is_private ? LOG_TO_JOURNAL : LOG_TO_STDERR_OR_JOURNAL);
    sd_event *event = NULL;
    worker_settings settings = {store_path && *store_path ? store_path : STORE_DEFAULT, is_private};
    server *self = sd_event_new(&event) >= 0 ? server_new(event, settings) : NULL;
    int status = self ? run(event, self, path, is_private) : -ENOMEM;
    server_free(self);
    sd_event_unref(event);
    return status < 0 ? EXIT_FAILED : EXIT_DONE;
}
