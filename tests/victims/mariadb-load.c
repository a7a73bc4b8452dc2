/* A client with many connections to ./mariadb.socket, of which a random one gets a query every
 * 0.5 ms. It notes the slowest query, timed from when it was due. Argument: the connections.
 * Not linted: only the benchmarks install MariaDB's headers. */
#include "stall.h"

#include <fcntl.h>
#include <mariadb/mysql.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define INTERVAL 500000

typedef struct {
    MYSQL *link;
    uint64_t due; /* of its open query, or 0 */
} connection;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void require(int holds, MYSQL *link) {
    if (holds)
        return;
    fprintf(stderr, "MariaDB: %s\n", mysql_error(link));
    exit(1);
}

static long read_answer(MYSQL *link) {
    require(mysql_read_query_result(link) == 0, link);
    MYSQL_RES *result = mysql_store_result(link);
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    require(row != NULL, link);
    long answer = strtol(row[0], NULL, 10);
    mysql_free_result(result);
    return answer;
}

int main(int count, char **arguments) {
    static const char query[] = "SELECT value FROM numbers WHERE id = 1";
    volatile stall_board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, open("board", O_RDWR), 0);
    if (count != 2 || board == MAP_FAILED)
        return 1;
    size_t size = strtoul(arguments[1], NULL, 10);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){size + 100, size + 100});
    connection *all = calloc(size, sizeof *all);
    int events = epoll_create1(0);
    for (connection *one = all; one < all + size; one++) {
        one->link = mysql_init(NULL);
        require(!!mysql_real_connect(one->link, NULL, "", "", "bench", 0, "mariadb.socket", 0),
                one->link);
        epoll_ctl(events, EPOLL_CTL_ADD, mysql_get_socket(one->link),
                  &(struct epoll_event){EPOLLIN, {.ptr = one}});
    }
    require(mysql_query(all->link, "CREATE TABLE numbers (id INT PRIMARY KEY, value INT) "
                                   "SELECT 1 AS id, 1001 AS value") == 0,
            all->link);
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    epoll_ctl(events, EPOLL_CTL_ADD, timer, &(struct epoll_event){EPOLLIN, {0}});
    puts("");
    fflush(stdout);
    uint64_t due = now();
    timerfd_settime(timer, 0, &(struct itimerspec){{0, INTERVAL}, {0, INTERVAL}}, NULL);
    long answer = 0;
    for (uint64_t slowest = 0;;) {
        struct epoll_event event;
        uint64_t ticks = 0;
        if (epoll_wait(events, &event, 1, -1) != 1)
            continue;
        connection *one = event.data.ptr;
        if (one) {
            answer = read_answer(one->link);
            slowest = now() - one->due > slowest ? now() - one->due : slowest;
            one->due = 0;
        } else if (read(timer, &ticks, sizeof ticks) < 0) {
            return 1;
        }
        for (; ticks > 0; ticks--) {
            due += INTERVAL;
            one = &all[(size_t)random() % size];
            if (one->due)
                continue;
            one->due = due;
            require(mysql_send_query(one->link, query, strlen(query)) == 0, one->link);
        }
        uint64_t asked = board->asked;
        if (asked != board->answered) {
            board->longest_gap = slowest;
            board->result = answer;
            board->answered = asked;
            slowest = 0;
        }
    }
}
