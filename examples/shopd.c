/* A service with a bug: it reads net prices in cents, and answers with the gross price. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

int vat_percent = 20;

__attribute__((noinline)) static int price(int net) {
    return net + net / 100 * vat_percent; /* drops the tax on the cents */
}

int main(void) {
    /* Lets a user who is not root run the demo under Yama. A real service does not need this. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    char line[64];
    for (int served = 1; fgets(line, sizeof line, stdin); served++) {
        printf("request %d: %d\n", served, price((int)strtol(line, NULL, 10)));
        fflush(stdout);
    }
    return 0;
}
