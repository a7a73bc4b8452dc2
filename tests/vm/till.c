/* A service of two processes. Each connection sends a number, and gets what price() makes of it.
 * For a negative one, price() waits until the connection sends more. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int price(int net, int connection);

__attribute__((noinline, weak)) int price(int net, int connection) {
    char more = 0;
    if (net < 0 && (dprintf(connection, "waiting\n") < 0 || read(connection, &more, 1) != 1))
        return 0;
    return net;
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    long port = strtol(argv[1], NULL, 10) + (fork() == 0);
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, 8) != 0)
        return 1;
    for (int connection = 0; (connection = accept(listener, NULL, NULL)) >= 0; close(connection)) {
        char line[16] = "";
        if (read(connection, line, sizeof line - 1) > 0)
            dprintf(connection, "%d\n", price((int)strtol(line, NULL, 10), connection));
    }
    return 1;
}
