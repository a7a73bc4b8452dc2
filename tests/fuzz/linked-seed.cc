// Two builds of this, with VERSION 1 and 2, are the first input of the fuzzer `linked`.
struct order {
    long net;
    const char *name;
};

static order orders[4] = {{1, "first"}, {2, "second"}};
__thread long depth;
long risky(long);

long price(long kind) try {
    static long calls;
    switch (kind) {
    case 0:
        return risky(VERSION) + ++calls;
    case 1:
        return risky(++depth) * 3;
    case 2:
        return risky(orders[depth].net++) - 7;
    case 3:
        return risky((long)(VERSION == 1 ? "shop 1.2.3" : "shop 1.2.4"));
    case 4:
        return risky((long)((double)calls * 1.5)) ^ 5;
    default:
        return (long)(orders + 4);
    }
} catch (int code) {
    return code + __LINE__;
}
