#include "arch/arch.h"

const char *hp_machine_name(unsigned machine) {
    static const struct {
        unsigned machine;
        const char *name;
    } names[] = {
        {EM_X86_64, "x86-64"},  {EM_AARCH64, "aarch64"}, {EM_386, "32-bit x86"},
        {EM_ARM, "32-bit Arm"}, {EM_S390, "s390x"},      {EM_PPC64, "ppc64"},
        {EM_RISCV, "RISC-V"},   {EM_MIPS, "MIPS"},
    };
    for (size_t i = 0; i < HP_COUNT(names); i++)
        if (names[i].machine == machine)
            return names[i].name;
    return "an unknown architecture";
}

const char *hp_record_machine_name(unsigned stored) {
    return hp_machine_name(stored ? stored : EM_X86_64);
}
