/* The target's address space. */
#include "arch/arch.h"
#include "process/process.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Leaves the low addresses, where null pointers with an offset land, unmapped. */
#define SHARE_OF_STACK_GAP 64U
#define LOWEST_ROOM UINT64_C(0x100000)

static bool take_number(char **cursor, int base, char separator, uint64_t *value) {
    char *end = NULL;
    *value = strtoull(*cursor, &end, base);
    if (end == *cursor || (*end != separator && *end))
        return false;
    *cursor = end + (*end != 0);
    return true;
}

static bool parse_line(char *line, hp_mapping *mapping) {
    uint64_t device_minor = 0;
    if (!take_number(&line, 16, '-', &mapping->range.start) ||
        !take_number(&line, 16, ' ', &mapping->range.end) || strnlen(line, 5) < 5)
        return false;
    mapping->protection = (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0) |
                          (line[2] == 'x' ? PROT_EXEC : 0);
    mapping->is_shared = line[3] == 's';
    line += 5;
    if (!take_number(&line, 16, ' ', &mapping->offset) ||
        !take_number(&line, 16, ':', &mapping->device_major) ||
        !take_number(&line, 16, ' ', &device_minor) ||
        !take_number(&line, 10, ' ', &mapping->inode))
        return false;
    mapping->path = line + strspn(line, " ");
    return mapping->range.start < mapping->range.end;
}

hp_error *hp_parse_mappings(hp_arena *arena, char *text, hp_mappings *mappings) {
    hp_mappings parsed = {0};
    for (char *line = NULL; (line = strsep(&text, "\n")) && *line;) {
        hp_mapping mapping;
        if (!parse_line(line, &mapping))
            return hp_fail(HOTPATCH_FAILED, "cannot understand the mapping \"%.100s\"", line);
        /* The file is read in pieces: a mapping that changed meanwhile can show twice. */
        while (parsed.count && parsed.items[parsed.count - 1].range.end > mapping.range.start)
            parsed.count--;
        HP_PUSH(arena, &parsed, mapping);
    }
    *mappings = parsed;
    return NULL;
}

hp_error *hp_reload_mappings(hp_process *process) {
    char *text = NULL;
    HP_TRY(hp_read_text(process->arena, process->directory, "maps", &text, NULL));
    HP_TRY(hp_process_check(process));
    if (!*text)
        return hp_fail(HOTPATCH_FAILED,
                       "thread %d ended while the process was read through it; try again",
                       process->live_thread);
    return hp_parse_mappings(process->arena, text, &process->mappings);
}

const hp_mapping *hp_mapping_at(const hp_process *process, uint64_t address) {
    size_t rank = HP_RANK(&process->mappings, address);
    const hp_mapping *mapping = rank ? &process->mappings.items[rank - 1] : NULL;
    return mapping && hp_contains(mapping->range, address) ? mapping : NULL;
}

const char *hp_smaps_entry(const char *text, const hp_mapping *mapping) {
    HP_SCRATCH(scratch);
    const char *heading = hp_format(&scratch, "\n%08" PRIx64 "-", mapping->range.start);
    return strtoull(text, NULL, 16) == mapping->range.start ? text : strstr(text, heading);
}

bool hp_any_thread_can_read(const hp_process *process, uint64_t address) {
    HP_SCRATCH(scratch);
    const hp_mapping *mapping = hp_mapping_at(process, address);
    if (!mapping || !(mapping->protection & PROT_READ))
        return false;
    /* Only smaps shows protection keys, and it is slow. The vDSO never has a key, so it is spared.
     */
    if (mapping->range.start == process->vdso)
        return true;
    char *text = NULL;
    if (!hp_succeeded(hp_read_text(&scratch, process->directory, "smaps", &text, NULL)))
        return false;
    const char *entry = hp_smaps_entry(text, mapping);
    return entry && strtol(hp_status_field(entry, "ProtectionKey"), NULL, 10) == 0;
}

/* Takes the highest pages of a gap, because a heap may grow into it from below. */
static bool top_of(hp_range gap, const hp_ranges *taken, uint64_t size, uint64_t *start) {
    gap.end = hp_align_down(gap.end, hp_page_size());
    for (bool moved = true; moved && hp_size(gap) >= size;) {
        moved = false;
        HP_EACH (other, taken) {
            if (!moved && hp_overlap(*other, (hp_range){gap.end - size, gap.end})) {
                gap.end = other->start;
                moved = true;
            }
        }
    }
    *start = gap.end - size;
    return hp_size(gap) >= size;
}

bool hp_find_room(const hp_mappings *mappings, const hp_ranges *taken, hp_range window,
                  uint64_t near, uint64_t size, uint64_t *start) {
    window = hp_intersect(window, (hp_range){LOWEST_ROOM, HP_USER_SPACE_END});
    uint64_t best = UINT64_MAX;
    uint64_t from = 0;
    HP_EACH (mapping, mappings) {
        hp_range gap = {from, mapping->range.start};
        uint64_t candidate = 0;
        bool is_for_stack = strcmp(mapping->path, "[stack]") == 0;
        from = mapping->range.end;
        /* The gap below the main stack is for its growth. But the kernel leaves far more than the
         * stack's limit, and threads' stacks may have filled all else within reach of libc. */
        if (is_for_stack)
            gap.end = gap.start + hp_size(gap) / SHARE_OF_STACK_GAP;
        if (!top_of(hp_intersect(gap, window), taken, size, &candidate))
            continue;
        /* Any gap below is better than one above, where the heap may be. */
        uint64_t cost = candidate < near ? near - candidate : candidate - near + HP_USER_SPACE_END;
        cost += is_for_stack ? 2 * HP_USER_SPACE_END : 0;
        if (cost < best) {
            best = cost;
            *start = candidate;
        }
    }
    return best != UINT64_MAX;
}
