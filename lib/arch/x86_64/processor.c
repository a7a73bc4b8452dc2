#include "arch/x86_64/processor.h"

#include "arch/thread.h"

#include <cpuid.h>
#include <pthread.h>

enum {
    FXSAVE_SIZE = 512,
    XSAVE_HEADER_SIZE = 64,
    XSAVE_LEAF = 0xd,
    FIRST_EXTENDED_COMPONENT = 2, /* x87 and SSE lie in FXSAVE's area */
    PKRU_COMPONENT = 9,
    COMPONENTS = 63
};

/* x87, SSE and AVX; the three parts of AVX-512; APX. */
#define COMPILED_COMPONENTS UINT64_C(0x800e7)

/* CPUID is slow in a virtual machine, so it is asked once. */
static pthread_once_t asked = PTHREAD_ONCE_INIT;
static uint64_t enabled_components;
static hp_range component_places[COMPONENTS];
static bool has_protection_keys, has_rdpid;

static void ask_processor(void) {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    has_rdpid = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ecx & bit_RDPID;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE))
        return;
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    enabled_components = (uint64_t)edx << 32 | eax;
    for (unsigned i = FIRST_EXTENDED_COMPONENT; i < COMPONENTS; i++) {
        if (enabled_components >> i & 1) {
            __cpuid_count(XSAVE_LEAF, i, eax, ebx, ecx, edx);
            component_places[i] = hp_span(ebx, eax);
        }
    }
    has_protection_keys = enabled_components >> PKRU_COMPONENT & 1 &&
                          __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ecx & bit_OSPKE;
}

static hp_save_area save_area_for(uint64_t wanted) {
    pthread_once(&asked, ask_processor);
    hp_save_area area = {enabled_components & wanted, FXSAVE_SIZE + XSAVE_HEADER_SIZE};
    for (unsigned i = FIRST_EXTENDED_COMPONENT; i < COMPONENTS; i++)
        if (area.components >> i & 1)
            area.size = hp_max(area.size, component_places[i].end);
    return area;
}

hp_save_area hp_save_area_for_compiled_code(void) {
    return save_area_for(COMPILED_COMPONENTS);
}

hp_save_area hp_save_area_for_everything(void) {
    return save_area_for(UINT64_MAX);
}

bool hp_has_protection_keys(void) {
    pthread_once(&asked, ask_processor);
    return has_protection_keys;
}

bool hp_has_rdpid(void) {
    pthread_once(&asked, ask_processor);
    return has_rdpid;
}

hp_register_note hp_protection_key_note(void) {
    return (hp_register_note){NT_X86_XSTATE,
                              hp_has_protection_keys() ? component_places[PKRU_COMPONENT].end : 0};
}

bool hp_keys_allow_stubs(const uint8_t *note, size_t size) {
    /* The lowest two bits of PKRU forbid access to, and writes to, pages with the default key. */
    uint64_t pkru = component_places[PKRU_COMPONENT].start;
    return pkru < size && (note[pkru] & 3) == 0;
}
