/* Calls IFUNCs of the C library and of victims/uncalled_ifunc.c. */
#include <hotpatch/patch.h>
#include <wchar.h>

long never_called(long);

static long fixed(long x) {
    char first[16], second[16];
    strcpy(first, "abc");
    memcpy(second, first, 4);
    return never_called(x) + (long)(strlen(second) + wcslen(L"12") + strspn("aab", "a")) +
           (wcsrchr(L"a", 'b') != 0);
}

HOTPATCH_REPLACE("f", fixed);
