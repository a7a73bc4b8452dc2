#include "program/landing.h"

#include "arch/thread.h"
#include "program/code.h"

bool hp_landing_faults(const hp_program *program, uint64_t address, hp_indirect_branch branch) {
    hp_process *process = program->process;
    const hp_mapping *mapping = hp_may_hide_protection() ? hp_mapping_at(process, address) : NULL;
    hp_instruction first;
    if (!mapping || !hp_instruction_at(program, address, &first) || hp_may_land_on(&first, branch))
        return false;
    /* Only smaps tells which pages are checked, and it is slow. */
    if (!process->smaps)
        hp_ignore(hp_read_text(process->arena, process->directory, "smaps", &process->smaps, NULL));
    const char *entry = process->smaps ? hp_smaps_entry(process->smaps, mapping) : NULL;
    return entry && hp_hidden_protection(hp_status_field(entry, "VmFlags"));
}
