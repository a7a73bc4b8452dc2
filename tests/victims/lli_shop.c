/* A program for LLVM's lli. It answers each line with a price. */
#include <stdio.h>

long rate = 20;

__attribute__((noinline, weak)) long price(long net) {
    return net + rate;
}

__attribute__((noinline, weak)) long price_v2(long net) {
    return net * 2;
}

int main(void) {
    int last;
    do {
        printf("%ld\n", price(100));
        fflush(0);
        while ((last = getchar()) > '\n') {
        }
    } while (last >= 0);
}
