/* A replacement acts from the next call on. This finds functions that may never get one. */
#include "client/builder/compare/diff.h"

#include <string.h>

enum {
    MAX_CALL_DEPTH = 8
};

typedef struct {
    bool loops; /* a loop spans the address that was asked about; for address 0, any loop */
    bool can_leave;
    bool jumps_indirectly; /* through a register: a switch, or a tail call */
    hp_instruction there;  /* the instruction at that address; of size 0 if it cannot be decoded */
} control_flow;

static control_flow control_flow_of(const hp_diff *diff, const hp_symbol *function,
                                    uint64_t address) {
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(diff->before->image, function->address, &available);
    hp_range range = hp_span(function->address, hp_min(function->size, available));
    control_flow found = {0};
    hp_instruction one;
    uint64_t at = range.start;
    for (; bytes && hp_decode(diff->decoder, bytes + (at - range.start), range.end - at, at, &one);
         at += one.size) {
        bool jumps = one.flow == HP_FLOW_JUMP || one.flow == HP_FLOW_BRANCH;
        bool stays = hp_contains(range, one.target);
        if (hp_contains(hp_span(at, one.size), address))
            found.there = one;
        found.loops |= jumps && stays && one.target <= at &&
                       (!address || (one.target <= address && address <= at));
        found.jumps_indirectly |= one.flow == HP_FLOW_INDIRECT_JUMP;
        found.can_leave |= one.flow == HP_FLOW_RETURN || (one.flow == HP_FLOW_JUMP && !stays) ||
                           (one.flow == HP_FLOW_INDIRECT_JUMP && one.pc_relative);
    }
    found.can_leave |= at < range.end;
    return found;
}

/* A walk from a changed function up through its callers. It ends unless there is exactly one call,
 * outside any loop. */
typedef struct {
    uint64_t address;
    hp_atom *function;
    const hp_symbol *caller;
    uint64_t call;
    bool has_ended;
} chain;

typedef HP_VECTOR(chain) chains;

static chains leading_to(const chains *all, uint64_t address) {
    size_t end = HP_RANK(all, address);
    size_t first = address ? HP_RANK(all, address - 1) : 0;
    return (chains){end > first ? all->items + first : NULL, end - first, 0};
}

/* Where an address takes several instructions, none of them shows it by itself. */
static bool forms_address(const hp_diff *diff, const hp_symbol *function, uint64_t address) {
    HP_SCRATCH(scratch);
    const hp_surroundings around = hp_surroundings_in(diff->before->image);
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(diff->before->image, function->address, &available);
    hp_range range = hp_span(function->address, hp_min(function->size, available));
    hp_code_scan scan;
    if (!bytes ||
        !hp_succeeded(hp_scan_code(&scratch, diff->decoder, &around, bytes, range, &scan)))
        return true;
    HP_EACH (reference, &scan.references)
        if (reference->kind == HP_TAKES_ADDRESS && reference->target == address)
            return true;
    return false;
}

static void note_reference(hp_diff *diff, const hp_suspect *suspect, chain *one) {
    const hp_symbol *user = hp_symtab_covering(&diff->before->symtab, suspect->from);
    if (!user || one->has_ended)
        return;
    control_flow found = control_flow_of(diff, user, suspect->from);
    const hp_instruction *there = &found.there;
    if (there->size && there->target != one->address &&
        (uint64_t)there->immediate.value != one->address) {
        one->has_ended = HP_SITES_HAVE_PARTS && forms_address(diff, user, one->address);
        return;
    }
    one->has_ended =
        !there->relative.size || found.loops || (one->caller && one->call != there->address);
    one->caller = user;
    one->call = there->address;
}

static void note_pointers(const hp_image *image, hp_range table, const chains *all) {
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(image, table.start, &available);
    for (uint64_t at = 0; bytes && at + sizeof at <= hp_min(available, hp_size(table));
         at += sizeof at) {
        chains pointed_to = leading_to(all, hp_load(bytes + at, sizeof at));
        HP_EACH (one, &pointed_to)
            one->has_ended = true;
    }
}

static hp_error *find_callers(hp_diff *diff, chains *all) {
    HP_SCRATCH(scratch);
    const hp_rebuild *rebuild = diff->before;
    hp_ranges entries = {0};
    hp_suspects suspects = {0};
    HP_SORT(all, hp_compare_starts);
    HP_EACH (one, all)
        HP_PUSH(&scratch, &entries, hp_span(one->address, 1));
    hp_ranges_merge(&entries);
    note_pointers(rebuild->image, hp_image_section(rebuild->image, ".rela.dyn"), all);
    HP_EACH (section, &rebuild->sections) {
        if (section->flags & SHF_EXECINSTR)
            HP_TRY(hp_find_suspects(&scratch, section->bytes, section->range, &entries, true,
                                    &suspects));
        else if (section->bytes)
            note_pointers(rebuild->image, section->range, all);
    }
    HP_EACH (suspect, &suspects) {
        chains reached = leading_to(all, suspect->target);
        HP_EACH (one, &reached)
            note_reference(diff, suspect, one);
    }
    return NULL;
}

static void climb(chains *all) {
    size_t kept = 0;
    HP_EACH (one, all) {
        if (one->has_ended || !one->caller)
            continue;
        if (strcmp(one->caller->name, "main") == 0)
            one->function->why_inactive =
                "is called once only, from main or on its behalf: it has probably "
                "run already, or is still running, and the change will then have no effect";
        else
            all->items[kept++] = (chain){one->caller->address, .function = one->function};
    }
    all->count = kept;
}

static bool is_resolver(const hp_atom *function) {
    HP_EACH (symbol, &function->unit->symbols)
        if (symbol->type == STT_GNU_IFUNC && symbol->atom == function)
            return true;
    return false;
}

static bool has_jump_table(const hp_atom *function) {
    HP_EACH (edge, &function->edges)
        if (edge->atom && edge->atom->kind == HP_ATOM_DATA && edge->atom->edges.count &&
            edge->atom->edges.items[0].is_label)
            return true;
    return false;
}

hp_error *hp_find_run_once(hp_diff *diff) {
    chains all = {0};
    HP_EACH (each, &diff->carried) {
        hp_atom *function = *each;
        const hp_symbol *running =
            function->is_changed ? hp_symtab_covering(&diff->before->symtab, function->own_address)
                                 : NULL;
        if (!running)
            continue;
        control_flow found = control_flow_of(diff, running, 0);
        found.can_leave |=
            found.jumps_indirectly && !has_jump_table(function->twin ? function->twin : function);
        if (strcmp(function->name, "main") == 0 || (found.loops && !found.can_leave))
            function->why_inactive =
                "never returns while the process runs: a running call keeps the old code, and "
                "`apply` waits in vain for it to end unless it is given --immediate";
        else if (is_resolver(function))
            function->why_inactive = "is an IFUNC's resolver: the process keeps what it has chosen";
        else if (function->is_constructor)
            function->why_inactive = "is a constructor: it has already run, and will not run again";
        else
            HP_PUSH(diff->arena, &all, (chain){running->address, .function = function});
    }
    for (int depth = 0; all.count && depth < MAX_CALL_DEPTH; depth++) {
        HP_TRY(find_callers(diff, &all));
        climb(&all);
    }
    return NULL;
}
