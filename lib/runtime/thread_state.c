#include "runtime/thread_state.h"

#include "program/resolve.h"
#include "runtime/linker.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* A C library's record of a thread lies this close to the thread pointer. */
    THREAD_RECORD_REACH = 2304
};

static const char may_hold_lock[] = "may hold a lock of the C library or the allocator";

/* The ID that the thread has in its own PID namespace. */
static uint32_t own_thread_id(const hp_process *process, pid_t id) {
    HP_SCRATCH(scratch);
    char *status = NULL;
    unsigned long own = (unsigned long)id;
    if (!hp_succeeded(hp_read_text(&scratch, process->tasks, hp_format(&scratch, "%d/status", id),
                                   &status, NULL)))
        return 0;
    char *end = NULL;
    for (const char *at = hp_status_field(status, "NSpid"); *at && *at != '\n'; at = end) {
        own = strtoul(at, &end, 10);
        if (end == at)
            return 0;
    }
    return (uint32_t)own;
}

static bool holds_number(const hp_process *process, uint64_t address, uint32_t number) {
    uint32_t words[THREAD_RECORD_REACH / sizeof(uint32_t)];
    size_t count = hp_read_some(process, address, words, sizeof words) / sizeof *words;
    for (size_t i = 0; i < count; i++)
        if (words[i] == number)
            return true;
    return false;
}

/* A thread from a bare clone has its creator's pointer, and is not named in that record. */
bool hp_thread_has_tls(const hp_process *process, const hp_thread *thread) {
    uint64_t pointer = hp_thread_pointer(&thread->registers);
    if (!pointer || thread->id == process->pid)
        return pointer != 0;
    uint32_t id = own_thread_id(process, thread->id);
    return id && (holds_number(process, pointer, id) ||
                  holds_number(process, pointer - THREAD_RECORD_REACH, id));
}

static bool is_in_function(hp_program *program, const hp_frame *frame, uint64_t start) {
    hp_function function;
    return start && hp_function_at(program, hp_frame_address(*frame), &function) &&
           function.range.start == start;
}

/* As __libc_start_main's helper, which calls main; exit is public, and is no part of the start. */
static bool is_private_helper(const hp_libc *libc, const hp_frame *frame) {
    hp_function function;
    return hp_is_libc_code(libc, hp_frame_address(*frame)) &&
           hp_function_at(libc->program, hp_frame_address(*frame), &function) &&
           (!function.symbol || (function.symbol->is_local && !function.symbol->is_exported));
}

/* How many frames lie above those by which the C library started the thread; 0 if it did not. */
static size_t count_own_frames(const hp_libc *libc, const hp_backtrace *stack) {
    hp_program *program = libc->program;
    if (stack->count < 3)
        return 0;
    const hp_frame *root = stack->items + stack->count - 1;
    if (is_in_function(program, root - 1, libc->start_main))
        return stack->count - (is_private_helper(libc, root - 2) ? 3 : 2);
    /* Any other thread begins in clone, which calls the library's start routine. */
    return is_in_function(program, root, program->process->entry_point) ? 0 : stack->count - 2;
}

static bool is_only_thread(const hp_libc *libc) {
    return hp_count_threads(libc->program->process) == 1;
}

/* Judges the frames from an interruption (our stop, or a signal) down to the next one. */
static const char *judge_frames(const hp_libc *libc, const hp_thread *thread, const hp_frame *first,
                                size_t count, bool is_top) {
    long call = hp_syscall_number(&thread->registers);
    const hp_frame *entry = NULL; /* the function of the library that the program has called */
    for (const hp_frame *frame = first; frame < first + count; frame++) {
        if (hp_ranges_contain(&libc->allocator_entries.functions, hp_frame_address(*frame)))
            return may_hold_lock;
        if (hp_is_libc_code(libc, hp_frame_address(*frame)))
            entry = frame;
    }
    /* The compiler may have inlined the library's code into the program's. */
    bool is_mixed = libc->is_static || libc->has_own_allocator;
    if (!entry)
        return is_mixed && !(is_top && call >= 0) ? "runs in a program that has the allocator "
                                                    "linked in, and must be caught waiting"
                                                  : NULL;
    if (is_top && call < 0)
        return may_hold_lock;
    if (hp_ranges_contain(&libc->waits.functions, hp_frame_address(*entry)))
        return NULL;
    /* A stream's lock lets its owner in again, and no other thread can be waiting for it. */
    if (is_top && hp_ranges_contain(&libc->stream_reads.functions, hp_frame_address(*entry)) &&
        hp_wait_kind_of(call) == HP_WAITS_FOR_INPUT && is_only_thread(libc))
        return NULL;
    return may_hold_lock;
}

static const char *judge_whole_stack(const hp_libc *libc, const hp_thread *thread,
                                     const hp_backtrace *stack) {
    size_t end = count_own_frames(libc, stack);
    if (end == 0)
        return "is still starting, or is ending";
    for (size_t first = 0, next = 1; first < end; first = next++) {
        while (next < stack->count && !stack->items[next].was_interrupted)
            next++;
        /* The frame above an interrupted one is the trampoline that returns from the handler. */
        size_t last = next < stack->count ? next - 1 : end;
        const char *why =
            judge_frames(libc, thread, stack->items + first, hp_min(last, end) - first, first == 0);
        if (why)
            return why;
    }
    return NULL;
}

/* Go's scheduler makes its system calls itself, and never from within the C library. */
static bool sleeps_in_go(const hp_libc *libc, const hp_thread *thread, const hp_backtrace *stack) {
    const hp_module *module = hp_module_at(libc->program, hp_pc(&thread->registers));
    return module && module->image->has_go_code && stack->count == 1 &&
           hp_wait_kind_of(hp_syscall_number(&thread->registers)) != HP_NO_WAIT;
}

/* Where the frames say nothing, the system call must: neither a C library nor an allocator waits
 * for outside events under a lock. They sleep, or wait on a futex, only for another thread. */
static const char *judge_by_system_call(const hp_libc *libc, hp_unwinder *unwinder,
                                        const hp_thread *thread) {
    hp_wait_kind wait = hp_wait_kind_of(hp_syscall_number(&thread->registers));
    if (wait == HP_NO_WAIT ||
        (wait != HP_WAITS_FOR_EVENT && wait != HP_WAITS_FOR_INPUT && !is_only_thread(libc)))
        return "has a stack that cannot be read whole, and does not wait for input or events";
    /* With no zone at all the stack would not be searched. */
    hp_range nowhere = {1, 2};
    hp_zones zones = {.functions = libc->allocator_entries.functions};
    hp_verdict verdict;
    if (libc->has_own_allocator && !libc->is_static)
        zones.functions = libc->allocator.functions;
    if (!zones.functions.count)
        zones.functions = (hp_ranges){&nowhere, 1, 0};
    hp_check_stack(unwinder, thread, &zones, &verdict);
    if (hp_is_blocked(&verdict))
        return may_hold_lock;
    return verdict.has_signal_frame
               ? "may be in a signal handler, which may have interrupted anything"
               : NULL;
}

static bool has_signal_frame(const hp_backtrace *stack) {
    for (size_t i = 1; i < stack->count; i++)
        if (stack->items[i].was_interrupted)
            return true;
    return false;
}

/* What could be walked of a stack may already show a lock. */
static const char *judge_partial_stack(const hp_libc *libc, hp_unwinder *unwinder,
                                       const hp_thread *thread, const hp_backtrace *stack) {
    if (sleeps_in_go(libc, thread, stack))
        return NULL;
    if (has_signal_frame(stack))
        return "is in a signal handler, which may have interrupted anything";
    /* The last frame has no unwind tables, so it need not be the library's outermost. */
    bool shows_entry = !libc->is_anonymous && stack->count > 1 &&
                       !hp_is_libc_code(libc, hp_frame_address(stack->items[stack->count - 1]));
    const char *why =
        shows_entry ? judge_frames(libc, thread, stack->items, stack->count, true) : NULL;
    return why ? why : judge_by_system_call(libc, unwinder, thread);
}

hp_error *hp_why_thread_cannot_call(const hp_libc *libc, hp_unwinder *unwinder,
                                    const hp_thread *thread, hp_arena *arena, hp_backtrace *frames,
                                    const char **why) {
    bool is_whole = false;
    HP_TRY(hp_walk_stack(unwinder, thread, arena, frames, &is_whole));
    if (!hp_thread_has_tls(libc->program->process, thread))
        *why = "has no thread-local storage of its own";
    else if (is_whole && !libc->is_anonymous)
        *why = judge_whole_stack(libc, thread, frames);
    else
        *why = judge_partial_stack(libc, unwinder, thread, frames);
    return NULL;
}
