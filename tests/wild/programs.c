/* The programs: how each starts, and what it must answer. Each is Debian's own build. */
#include "tests/wild/wild.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

#define LOGGED " >>server.log 2>&1"
#define AS_NOBODY "setpriv --reuid nobody --regid 65534 --clear-groups --pdeathsig KILL "
#define SET(text, ...) snprintf(text, sizeof(text), __VA_ARGS__)

static const load_state states[] = {STATE_IDLE, STATE_LOADED};

/* The table lists the programs in the order of this file. */
#define WILD_TEST(name, ...)                                                                       \
    static const program name##_program = {.patch = #name, __VA_ARGS__};                           \
    TEST_EACH(name##_is_unharmed, states) {                                                        \
        patch_over_and_over(&name##_program, states[_i], 2 * __LINE__ + _i);                       \
    }

static void await_log(const char *text) {
    AWAIT(strstr(read_file("server.log", NULL), text));
}

static void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

static const char *server_file(const char *name) {
    return format("%s/tests/wild/servers/%s", source_directory, name);
}

static void pose_doubling(exchange *question) {
    SET(question->request, "GET /?%ld HTTP/1.1\r\nHost: wild\r\nContent-Length: 0\r\n\r\n",
        question->number);
    SET(question->answer, "%ld", 2 * question->number);
}

/* The databases count in a row for each client, so a lost or repeated update shows. */
static child start_counting(child shell_client, int id) {
    fprintf(shell_client.input,
            "drop table if exists counter%d; create table counter%d (n int); "
            "insert into counter%d values (0);\n",
            id, id, id);
    return shell_client;
}

static void pose_update(exchange *question) {
    SET(question->request, "update counter%d set n = n + 1; select n from counter%d;\n",
        question->id, question->id);
    SET(question->answer, "%ld", question->number);
}

static const char *postgresql_program_path(const char *name) {
    return format("%s/%s", strtok(shell(0, "pg_config --bindir"), "\n"), name);
}

static const char *prepare_postgresql(void) {
    shell(0, "install -d -o nobody data && " AS_NOBODY "%s -D data --no-sync --locale=C -A trust",
          postgresql_program_path("initdb"));
    return "";
}

/* An autovacuum worker would come and go. Its launcher stays. */
static child start_postgresql(int port) {
    child process = spawn("exec " AS_NOBODY "%s -D data -p %d -h '' -k $PWD/data -c fsync=off "
                          "-c autovacuum_naptime=1d -c client_min_messages=warning" LOGGED,
                          postgresql_program_path("postgres"), port);
    await_log("ready to accept connections");
    return process;
}

static child connect_postgresql(const server *target, int id) {
    return start_counting(spawn("exec %s -XAtq -h $PWD/data -p %d -U nobody postgres 2>&1",
                                postgresql_program_path("psql"), target->port),
                          id);
}

/* Five children work in the background, and one serves each client. */
WILD_TEST(postgresql, .title = "PostgreSQL", .function = "`pg_ltoa`", .prepare = prepare_postgresql,
          .start = start_postgresql, .connect = connect_postgresql, .pose = pose_update,
          .children = 5 + MAX_CLIENTS, .stop_signal = SIGTERM)

static child start_mariadb(int port) {
    child process =
        spawn("mkdir -p data/wild && exec mariadbd --no-defaults --user=root --datadir=$PWD/data "
              "--tmpdir=$PWD --skip-networking --socket=$PWD/%d.socket --skip-grant-tables "
              "--innodb-flush-log-at-trx-commit=2 --innodb-log-file-size=16M" LOGGED,
              port);
    await_log("ready for connections");
    return process;
}

static child connect_mariadb(const server *target, int id) {
    return start_counting(spawn("exec mariadb --no-defaults --batch --unbuffered --skip-reconnect "
                                "--skip-column-names --socket=$PWD/%d.socket wild 2>&1",
                                target->port),
                          id);
}

WILD_TEST(mariadb, .title = "MariaDB", .function = "`int10_to_str`", .start = start_mariadb,
          .connect = connect_mariadb, .pose = pose_update, .stop_signal = SIGTERM)

static child start_nginx(int port) {
    write_text("nginx.conf",
               format("daemon off; worker_processes 2; pid nginx.pid; events {}\n"
                      "http { access_log off; client_body_temp_path t; proxy_temp_path t;\n"
                      "fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;\n"
                      "keepalive_requests 1000000000; keepalive_timeout 1h;\n"
                      "server { listen 127.0.0.1:%d; return 200 \"$args\\n\"; } }\n",
                      port));
    return spawn("exec nginx -p $PWD -e stderr -c nginx.conf" LOGGED);
}

/* The body is skipped by its length. After a wrong length, the next request would not parse. */
static void pose_nginx(exchange *question) {
    int size = (int)(question->number % 100) + 1;
    SET(question->request, "POST /?%ld HTTP/1.1\r\nHost: wild\r\nContent-Length: %d\r\n\r\n%0*d",
        question->number, size, size, 0);
    SET(question->answer, "%ld", question->number);
}

WILD_TEST(nginx, .title = "nginx", .function = "`ngx_atoof`", .start = start_nginx,
          .pose = pose_nginx, .speaks_http = true, .children = 2, .stop_signal = SIGQUIT)

static child start_haproxy(int port) {
    write_text("haproxy.conf",
               format("global\n nbthread 2\n maxconn 100\n"
                      "frontend wild\n mode http\n timeout client 1h\n bind 127.0.0.1:%d\n"
                      " http-request return status 200 content-type text/plain "
                      "lf-string \"%%[query,djb2]\\n\"\n",
                      port));
    return spawn("exec haproxy -db -f haproxy.conf" LOGGED);
}

static void pose_haproxy(exchange *question) {
    unsigned hash = 5381;
    char query[32];
    pose_doubling(question);
    SET(query, "%ld", question->number);
    for (const char *digit = query; *digit; digit++)
        hash = hash * 33 + (unsigned)*digit;
    SET(question->answer, "%u", hash);
}

WILD_TEST(haproxy, .title = "HAProxy", .function = "`hash_djb2`", .start = start_haproxy,
          .pose = pose_haproxy, .speaks_http = true, .stop_signal = SIGUSR1)

static child start_plain_redis(int port) {
    return spawn("exec redis-server --bind 127.0.0.1 --port %d --save ''" LOGGED, port);
}

static void pose_redis(exchange *question) {
    SET(question->request, "INCR counter%d\r\n", question->id);
    SET(question->answer, ":%ld", question->number);
}

WILD_TEST(redis, .title = "Redis", .function = "`incrCommand`", .start = start_plain_redis,
          .pose = pose_redis, .stop_signal = SIGTERM)

static child start_memcached(int port) {
    return spawn("exec " AS_NOBODY "memcached -l 127.0.0.1 -p %d -U 0" LOGGED, port);
}

static child connect_memcached(const server *target, int id) {
    child link = connect_to_port(target->port);
    fprintf(link.input, "set counter%d 0 0 1 noreply\r\n0\r\n", id);
    return link;
}

static void pose_memcached(exchange *question) {
    SET(question->request, "incr counter%d 1\r\n", question->id);
    SET(question->answer, "%ld", question->number);
}

WILD_TEST(memcached, .title = "memcached", .function = "libc's `sendmsg`", .start = start_memcached,
          .connect = connect_memcached, .pose = pose_memcached, .stop_signal = SIGTERM)

static child start_cpython(int port) {
    return spawn("exec /usr/bin/python3 %s %d" LOGGED, server_file("server.py"), port);
}

WILD_TEST(cpython, .title = "CPython", .function = "`PyLong_FromSsize_t`", .start = start_cpython,
          .pose = pose_doubling, .speaks_http = true, .stop_signal = SIGTERM,
          .exit_code = 128 + SIGTERM)

static child start_node(int port) {
    return spawn("exec node %s %d" LOGGED, server_file("server.js"), port);
}

WILD_TEST(node, .title = "Node.js", .function = "`uv_buf_init`", .start = start_node,
          .pose = pose_doubling, .speaks_http = true, .stop_signal = SIGTERM,
          .exit_code = 128 + SIGTERM)

static const char *prepare_jvm(void) {
    shell(0, "javac -J-XX:TieredStopAtLevel=1 -d . %s", server_file("Server.java"));
    return "";
}

/* G1 is a server's default. The JVM would choose a collector without threads on a small machine. */
static child start_jvm(int port) {
    return spawn(
        "exec java -XX:+UseG1GC -XX:-UsePerfData -Xmx64m -Dsun.net.httpserver.nodelay=true "
        "-Dsun.net.httpserver.idleInterval=3600 Server %d" LOGGED,
        port);
}

WILD_TEST(jvm, .title = "OpenJDK", .function = "the native `Runtime.maxMemory`",
          .prepare = prepare_jvm, .start = start_jvm, .pose = pose_doubling, .speaks_http = true,
          .stop_signal = SIGTERM, .exit_code = 128 + SIGTERM)

static const char *prepare_qemu(void) {
    shell(0,
          "clang -target i386-linux-gnu -c %s && objcopy -I elf32-little -O binary -j .text echo.o "
          "disk",
          server_file("echo.s"));
    return "";
}

static child start_qemu(int port) {
    child process = spawn("exec qemu-system-x86_64 -accel tcg -m 16 -nodefaults -display none "
                          "-drive file=disk,format=raw -debugcon stdio "
                          "-serial tcp:127.0.0.1:%d,server=on,wait=off,nodelay=on 2>>server.log",
                          port);
    ck_assert_msg(fgetc(process.output) == '!', "the guest did not start:\n%s",
                  read_file("server.log", NULL));
    return process;
}

static void pose_echo(exchange *question) {
    SET(question->request, "%ld\n", question->number);
    SET(question->answer, "%ld", question->number);
}

WILD_TEST(qemu, .title = "QEMU", .function = "`qemu_chr_fe_write`", .prepare = prepare_qemu,
          .start = start_qemu, .pose = pose_echo, .has_one_client = true, .stop_signal = SIGTERM)

static const char *prepare_busybox(void) {
    static const char *const names[] = {"umask", "syscall", "malloc", "free"};
    const char *flags = "";
    ck_assert_msg(!strstr(shell(0, "readelf -l /bin/busybox"), "INTERP"),
                  "/bin/busybox is not static; install busybox-static in its place");
    for (size_t i = 0; i < COUNT(names); i++)
        flags = format("%s -DAT_%s='\"busybox:%#" PRIx64 "\"'", flags, names[i],
                       find_library_function("/bin/busybox", names[i]));
    return flags;
}

static child start_busybox(int port) {
    (void)port;
    return spawn("exec /bin/busybox sh 2>>server.log");
}

static child connect_to_pipes(const server *target, int id) {
    (void)id;
    return (child){0, fdopen(fcntl(fileno(target->process.input), F_DUPFD_CLOEXEC, 0), "w"),
                   fdopen(fcntl(fileno(target->process.output), F_DUPFD_CLOEXEC, 0), "r")};
}

/* The shell sets its mask, and forks a child that reads it back. */
static void pose_busybox(exchange *question) {
    SET(question->answer, "%04lo", (unsigned long)question->number % 0100);
    SET(question->request, "umask %.4s; echo $(umask)\n", question->answer);
}

WILD_TEST(busybox, .title = "busybox-static `sh`", .function = "libc's `umask`, by address",
          .prepare = prepare_busybox, .start = start_busybox, .connect = connect_to_pipes,
          .pose = pose_busybox, .has_one_client = true, .forks_commands = true)

static const char *prepare_go(void) {
    shell(0, "cp %s . && CGO_ENABLED=1 go build server.go", server_file("server.go"));
    return "";
}

static child start_go(int port) {
    return spawn("exec ./server %d" LOGGED, port);
}

WILD_TEST(go, .title = "Go `net/http`", .function = "a C function behind cgo",
          .prepare = prepare_go, .start = start_go, .pose = pose_doubling, .speaks_http = true,
          .stop_signal = SIGTERM, .exit_code = 128 + SIGTERM,
          .redirect = "main.parse main.parseAndCount", .redirect_counter = "main.calls")
