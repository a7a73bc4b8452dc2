/* For plugin_host.c: throws through the function that it is given. */
static long thrower() {
    throw 7L;
}

extern "C" long run(long (*through)(long (*)())) {
    try {
        return through(thrower);
    } catch (long thrown) {
        return -thrown;
    }
}
