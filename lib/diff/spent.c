/* A replacement acts from the next call on. This finds functions that may never get one. */
#include "diff/diff.h"

#include <string.h>

enum {
    MAX_CALL_DEPTH = 8
};

/* Whether a jump leads back across the address; for 0, any jump at all. */
static bool loops_over(hp_decoder *decoder, const uint8_t *bytes, hp_range function,
                       uint64_t address, bool *can_leave) {
    bool loops = false;
    hp_instruction one;
    uint64_t at = function.start;
    for (; hp_decode(decoder, bytes + (at - function.start), function.end - at, at, &one);
         at += one.size) {
        bool jumps = one.flow == HP_FLOW_JUMP || one.flow == HP_FLOW_BRANCH;
        bool stays = hp_contains(function, one.target);
        loops |= jumps && stays && one.target <= at &&
                 (!address || (one.target <= address && address <= at));
        *can_leave |= one.flow == HP_FLOW_RETURN || (one.flow == HP_FLOW_JUMP && !stays) ||
                      (one.flow == HP_FLOW_INDIRECT_JUMP && one.pc_relative);
    }
    *can_leave |= at < function.end;
    return loops;
}

static bool is_in_a_table(const hp_rebuild *rebuild, uint64_t address) {
    hp_range relocations = hp_image_section(rebuild->image, ".rela.dyn");
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(rebuild->image, relocations.start, &available);
    if (bytes && memmem(bytes, hp_min(available, hp_size(relocations)), &address, sizeof address))
        return true;
    HP_EACH (section, &rebuild->sections)
        if (section->bytes &&
            memmem(section->bytes, hp_size(section->range), &address, sizeof address))
            return true;
    return false;
}

/* The function that has the only reference to this one, if that is a call outside any loop. */
static hp_error *find_only_caller(hp_diff *diff, uint64_t address, const hp_symbol **caller) {
    HP_SCRATCH(scratch);
    hp_rebuild *rebuild = diff->before;
    hp_range entry = hp_span(address, 1);
    hp_suspects all = {0};
    hp_suspects calls = {0};
    *caller = NULL;
    HP_EACH (section, &rebuild->sections) {
        if (!(section->flags & SHF_EXECINSTR))
            continue;
        HP_TRY(hp_find_suspects(&scratch, section->bytes, section->range,
                                &(hp_ranges){&entry, 1, 0}, true, &all));
        HP_TRY(hp_find_suspects(&scratch, section->bytes, section->range,
                                &(hp_ranges){&entry, 1, 0}, false, &calls));
    }
    if (all.count != 1 || calls.count != 1 || is_in_a_table(rebuild, address))
        return NULL;
    const hp_symbol *found = hp_symtab_covering(&rebuild->symtab, calls.items[0].from);
    size_t available = 0;
    const uint8_t *bytes =
        found ? hp_image_bytes(rebuild->image, found->address, &available) : NULL;
    bool can_leave = false;
    if (bytes &&
        !loops_over(diff->decoder, bytes, hp_span(found->address, hp_min(found->size, available)),
                    calls.items[0].from, &can_leave))
        *caller = found;
    return NULL;
}

hp_error *hp_why_spent(hp_diff *diff, const hp_atom *function, const char **why) {
    const hp_symbol *symbol = hp_symtab_covering(&diff->before->symtab, function->own_address);
    size_t available = 0;
    const uint8_t *bytes =
        symbol ? hp_image_bytes(diff->before->image, symbol->address, &available) : NULL;
    bool can_leave = false;
    if (!bytes)
        return NULL;
    bool loops =
        loops_over(diff->decoder, bytes, hp_span(symbol->address, hp_min(symbol->size, available)),
                   0, &can_leave);
    if (strcmp(function->name, "main") == 0 || (loops && !can_leave))
        *why = "never returns while the process runs: its running call keeps the old code, and "
               "`apply` waits in vain for it to end unless it is given --immediate";
    else if (function->is_constructor)
        *why = "is a constructor: it has already run, and will not run again";
    for (int depth = 0; !*why && symbol && depth < MAX_CALL_DEPTH; depth++) {
        HP_TRY(find_only_caller(diff, symbol->address, &symbol));
        if (symbol && strcmp(symbol->name, "main") == 0)
            *why =
                "is called once only, from main or on its behalf: it has probably run already, or "
                "is still running, and the change will then have no effect";
    }
    return NULL;
}
