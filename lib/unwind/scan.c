/* Searches a stack that cannot be unwound to its root, word by word. A scan may take a stale word
 * for a frame, but it misses no real frame. */
#include "arch/convention.h"
#include "unwind/stack.h"

#define MAX_SCANNED_BYTES (UINT64_C(256) << 20)

enum {
    MAX_STACKS = 16,
    CHUNK_WORDS = 4096
};

void hp_judge_frame(const hp_zones *zones, hp_frame frame, hp_verdict *verdict) {
    bool interior = hp_ranges_contain(&zones->interiors, frame.pc);
    verdict->in_interior = verdict->in_interior || interior;
    if (verdict->obstacle ||
        (!interior && !hp_ranges_contain(&zones->functions, hp_frame_address(frame))))
        return;
    verdict->obstacle = frame.pc;
    verdict->in_function = hp_frame_address(frame);
}

typedef struct {
    hp_process *process;
    hp_range stacks[MAX_STACKS];
    size_t count;
} stack_list;

/* False if the stack at `sp` cannot be searched. */
static bool add_stack(stack_list *list, uint64_t sp, uint64_t top) {
    for (size_t i = 0; i < list->count; i++)
        if (hp_contains(list->stacks[i], sp))
            return true;
    const hp_mapping *mapping = hp_mapping_at(list->process, sp);
    if (!mapping && hp_succeeded(hp_reload_mappings(list->process)))
        mapping = hp_mapping_at(list->process, sp);
    if (!mapping || list->count == MAX_STACKS ||
        hp_min(top, mapping->range.end) - sp > MAX_SCANNED_BYTES)
        return false;
    list->stacks[list->count++] = (hp_range){hp_align_down(sp, 8), hp_min(top, mapping->range.end)};
    return true;
}

/* Where functions have no padding between them, a pointer to one looks like the return address of
 * a call that ends the one before it. */
static bool points_to_neighbour(const hp_process *process, const hp_zones *zones, uint64_t word) {
    uint8_t last[HP_INSTRUCTION_ALIGNMENT];
    return !hp_ranges_contain(&zones->functions, word) &&
           !hp_ranges_contain(&zones->interiors, word) &&
           hp_read_some(process, word - sizeof last, last, sizeof last) == sizeof last &&
           hp_ends_without_call(last);
}

static void judge_word(const hp_process *process, const hp_zones *zones, uint64_t word,
                       hp_verdict *verdict) {
    bool was_clear = !verdict->obstacle;
    hp_judge_frame(zones, (hp_frame){word, .was_interrupted = false}, verdict);
    if (was_clear && verdict->obstacle && points_to_neighbour(process, zones, word))
        verdict->obstacle = verdict->in_function = 0;
}

static void scan_range(stack_list *list, hp_range stack, const hp_zones *zones,
                       hp_verdict *verdict) {
    /* Chunks overlap, so that a signal frame lies whole in one of them. */
    uint64_t words[CHUNK_WORDS + HP_SIGNAL_FRAME_WORDS];
    for (uint64_t at = stack.start; at < stack.end; at += CHUNK_WORDS * sizeof *words) {
        size_t count =
            hp_read_some(list->process, at, words, hp_min(sizeof words, stack.end - at)) /
            sizeof *words;
        if (count == 0 && at == stack.start)
            verdict->is_unknown = true;
        for (size_t i = 0; i < count && i < CHUNK_WORDS; i++) {
            hp_frame_registers under;
            judge_word(list->process, zones, hp_return_address_in(words[i]), verdict);
            if (!hp_is_signal_frame(words + i, count - i, &under))
                continue;
            verdict->has_signal_frame = true;
            hp_judge_frame(zones, (hp_frame){under.pc, .was_interrupted = true}, verdict);
            /* A stale signal frame may point to a stack that has been unmapped, which is harmless.
             */
            if (!add_stack(list, under.sp, UINT64_MAX) && hp_mapping_at(list->process, under.sp))
                verdict->is_unknown = true;
        }
        if (count < CHUNK_WORDS)
            return;
    }
}

void hp_scan_stack(hp_process *process, uint64_t sp, uint64_t top, const hp_zones *zones,
                   hp_verdict *verdict) {
    stack_list list = {.process = process};
    verdict->is_unknown = !add_stack(&list, sp, top);
    for (size_t i = 0; i < list.count; i++)
        scan_range(&list, list.stacks[i], zones, verdict);
}
