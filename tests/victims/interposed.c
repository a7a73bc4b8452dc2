/* A library whose variable the program copies, and whose function the program interposes. */
int limit = 10;

int library_limit(void) {
    return limit;
}

int helper(int n) {
    return n * 3;
}

int use_helper(int n) {
    return helper(n) + 1;
}
