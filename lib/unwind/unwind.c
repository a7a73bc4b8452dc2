/* Walks stacks: from cached rules while every frame is plain, and otherwise with libunwind-ptrace.
 * libunwind's own accessors make a ptrace call for each word and reopen files for each frame. Ours
 * serve it from a copy of the stack and from tables that were indexed before the stop. */
#include "base/debug.h"
#include "unwind/stack.h"
#include "unwind/steps.h"

#include <libunwind-ptrace.h>
#include <string.h>
#include <sys/mman.h>

/* Exported for accessors such as ours, but declared in no header. */
extern int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *,
                                              unw_proc_info_t *, int, void *);

/* libunwind wants a search table in the target's memory. For each look-up we make up a table of one
 * row, and serve it at this address, which no process can map. */
#define ROW_ADDRESS UINT64_C(0xffff800000000000)

enum {
    MAX_FRAMES = 1 << 20,
    FIRST_WINDOW = 2048, /* bytes; most stacks end within it */
    WINDOW_WORDS = 4096
};

struct hp_unwinder {
    hp_program *program;
    unw_addr_space_t space;
    const hp_thread *thread;
    bool lacks_table; /* for some frame; libunwind would go on by guessing */
    hp_range tables;
    const uint8_t *table_bytes;
    uint64_t row;
    hp_backtrace *backtrace; /* receives every frame, unless it is NULL */
    hp_arena *backtrace_arena;
    hp_frame_steps *steps;
    hp_range window;
    uint64_t words[WINDOW_WORDS];
};

static bool in_window(hp_unwinder *unwinder, hp_range wanted) {
    if (!hp_covers(unwinder->window, wanted))
        unwinder->window =
            hp_span(wanted.start,
                    hp_read_some(unwinder->program->process, wanted.start, unwinder->words,
                                 hp_min(sizeof unwinder->words,
                                        hp_max(FIRST_WINDOW, 4 * hp_size(unwinder->window)))));
    return hp_covers(unwinder->window, wanted);
}

static bool read_word(hp_unwinder *unwinder, uint64_t address, uint64_t *value) {
    if (!in_window(unwinder, hp_span(address, sizeof *value)))
        return false;
    memcpy(value, (const uint8_t *)unwinder->words + (address - unwinder->window.start),
           sizeof *value);
    return true;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *context) {
    (void)space;
    hp_unwinder *unwinder = context;
    hp_range wanted = hp_span(address, sizeof *value);
    if (write)
        return -UNW_EINVAL;
    if (address == ROW_ADDRESS)
        *value = unwinder->row;
    else if (hp_covers(unwinder->tables, wanted))
        *value = hp_load(unwinder->table_bytes + (address - unwinder->tables.start), sizeof *value);
    else if (!read_word(unwinder, address, value))
        return -UNW_EINVAL;
    return 0;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *context) {
    (void)space;
    const hp_unwinder *unwinder = context;
    return !write && hp_dwarf_register(&unwinder->thread->registers, number, value) ? 0
                                                                                    : -UNW_EBADREG;
}

static const hp_frames *frames_at(const hp_program *program, uint64_t address, uint64_t *bias) {
    hp_module *module = hp_module_at(program, address);
    *bias = module ? module->bias : 0;
    if (module)
        return hp_module_frames(module);
    HP_EACH (addition, &program->additions)
        if (hp_contains(addition->range, address))
            return &addition->frames;
    return NULL;
}

static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *procedure,
                          int need_rules, void *context) {
    hp_unwinder *unwinder = context;
    uint64_t bias = 0;
    const hp_frames *frames = frames_at(unwinder->program, address, &bias);
    hp_frame_entry found;
    int status = -UNW_ENOINFO;
    if (frames && hp_frames_find(frames, address - bias, &found)) {
        uint64_t start = bias + found.function.start;
        unwinder->tables = hp_span(bias + frames->section.start, hp_size(frames->section));
        unwinder->table_bytes = frames->bytes;
        unwinder->row = (uint32_t)(found.function.start - found.entry);
        unw_dyn_info_t table = {
            .start_ip = start,
            .end_ip = start + hp_size(found.function),
            .format = UNW_INFO_FORMAT_REMOTE_TABLE,
            .u.rti = {.segbase = bias + found.entry, .table_len = 1, .table_data = ROW_ADDRESS},
        };
        status = UNW_OBJ(dwarf_search_unwind_table)(space, address, &table, procedure, need_rules,
                                                    context);
    }
    unwinder->lacks_table = unwinder->lacks_table || status < 0;
    return status < 0 ? -UNW_ESTOPUNWIND : status;
}

// NOLINTNEXTLINE(readability-non-const-parameter): libunwind's signature
static int no_dynamic_info(unw_addr_space_t space, unw_word_t *list, void *context) {
    (void)space, (void)list, (void)context;
    return -UNW_ENOINFO;
}

static void keep_rules(unw_addr_space_t space, unw_proc_info_t *procedure, void *context) {
    (void)space, (void)procedure, (void)context;
}

#if UNW_VERSION_MAJOR * 100 + UNW_VERSION_MINOR >= 107
static unw_word_t signature_bits(unw_addr_space_t space, void *context) {
    const uint64_t any_user_address = UINT64_MAX >> 9;
    (void)space, (void)context;
    return any_user_address ^ hp_return_address_in(any_user_address);
}
#endif

static void destroy_space(void *space) {
    unw_destroy_addr_space(space);
}

/* Swaps the pages of our mapping of a file for private copies, by writing to each. Merely reading
 * them would not do, since NFS and FUSE may drop their cached pages at any time. */
static void make_pages_private(const uint8_t *bytes, size_t size) {
    uint8_t *first = (uint8_t *)bytes - (uintptr_t)bytes % hp_page_size();
    size += (size_t)(bytes - first);
    if (!bytes || mprotect(first, size, PROT_READ | PROT_WRITE) != 0)
        return;
    for (volatile uint8_t *page = first; page < first + size; page += hp_page_size())
        *page = *page;
}

/* A read from a server that has stalled cannot always be ended, not even by SIGKILL. If it came
 * during a stop, the target would stay frozen. */
static void fetch_remote_tables(const hp_process *process, hp_module *module) {
    const hp_mapping *mapping = hp_mapping_at(process, module->range.start);
    if (!mapping || !hp_is_remote_file(process, mapping))
        return;
    const hp_frames *frames = hp_module_frames(module);
    const size_t row_size = 8;
    make_pages_private(frames->bytes, hp_size(frames->section));
    make_pages_private(frames->table, frames->table_count * row_size);
    hp_debug("%s is on a remote file system; copied its unwind tables", module->name);
}

hp_error *hp_unwinder_new(hp_program *program, hp_unwinder **unwinder) {
    hp_unwinder *made = NULL;
    HP_NEW(program->arena, made, 1);
    unw_accessors_t accessors = _UPT_accessors;
    accessors.access_mem = access_memory;
    accessors.access_reg = access_register;
    accessors.find_proc_info = find_procedure;
    accessors.put_unwind_info = keep_rules;
    accessors.get_dyn_info_list_addr = no_dynamic_info;
#if UNW_VERSION_MAJOR * 100 + UNW_VERSION_MINOR >= 107
    accessors.ptrauth_insn_mask = signature_bits;
#endif
    made->program = program;
    made->space = unw_create_addr_space(&accessors, 0);
    if (!made->space)
        return hp_out_of_memory();
    HP_TRY(hp_defer(program->arena, destroy_space, made->space));
    unw_set_caching_policy(made->space, UNW_CACHE_GLOBAL);
    /* A module without the linker's search table needs an index, which is slow to build. */
    HP_EACH (module, &program->modules)
        if (!hp_image_segment(module->image, PT_GNU_EH_FRAME))
            hp_module_frames(module);
    HP_EACH (module, &program->modules)
        fetch_remote_tables(program->process, module);
    HP_TRY(hp_frame_steps_new(program, &made->steps));
    /* The first look-up in a module is slow, and most stacks begin in the program or in libc. */
    HP_EACH (module, &program->modules)
        if (module->is_executable || strncmp(module->name, "libc.so", 7) == 0)
            hp_frame_step_at(made->steps, module->bias + hp_image_entry(module->image));
    *unwinder = made;
    return hp_arena_check(program->arena);
}

static bool overlaps_any(hp_range range, const hp_ranges *others) {
    HP_EACH (other, others)
        if (hp_overlap(range, *other))
            return true;
    return false;
}

void hp_unwinder_expect(hp_unwinder *unwinder, const hp_zones *zones) {
    HP_EACH (addition, &unwinder->program->additions)
        if (hp_size(addition->frames.section) && (overlaps_any(addition->range, &zones->parking) ||
                                                  overlaps_any(addition->range, &zones->functions)))
            hp_ignore(hp_frame_steps_learn(unwinder->steps, &addition->frames));
}

static bool read_signal_frame(const hp_unwinder *unwinder, uint64_t sp, hp_frame_registers *under) {
    uint64_t words[HP_SIGNAL_FRAME_WORDS];
    if (hp_covers(unwinder->window, hp_span(sp, sizeof words)))
        memcpy(words, (const uint8_t *)unwinder->words + (sp - unwinder->window.start),
               sizeof words);
    else if (hp_read_some(unwinder->program->process, sp, words, sizeof words) != sizeof words)
        return false;
    return hp_is_signal_frame(words, HP_COUNT(words), under);
}

static bool is_signal_return(const hp_unwinder *unwinder, uint64_t pc) {
    uint8_t code[HP_SIGNAL_RETURN_SIZE + 1];
    return HP_SIGNAL_RETURN_SIZE &&
           hp_read_some(unwinder->program->process, pc, code, sizeof code - 1) == sizeof code - 1 &&
           hp_is_signal_return(code);
}

/* A frame that is built only in part may have a rule that passes over its caller. And where a walk
 * ends at once, this is the only trace of that caller. The register is stale only if it leads into
 * the frame's own function, which does no harm. */
static void judge_link(const hp_zones *zones, const hp_frame_registers *registers,
                       hp_verdict *verdict) {
    if (registers->link)
        hp_judge_frame(zones, (hp_frame){registers->link, .was_interrupted = false}, verdict);
}

static hp_error *append_frame(const hp_unwinder *unwinder, hp_frame frame) {
    HP_PUSH(unwinder->backtrace_arena, unwinder->backtrace, frame);
    return NULL;
}

/* False when memory has run out. */
static bool note_frame(const hp_unwinder *unwinder, hp_verdict *verdict, hp_frame frame) {
    if (verdict->frame_count < HP_BACKTRACE_MAX)
        verdict->frames[verdict->frame_count++] = frame.pc;
    return !unwinder->backtrace || hp_succeeded(append_frame(unwinder, frame));
}

typedef enum {
    REACHED_ROOT,
    OUT_OF_TABLES, /* every step so far was sound, but the last frame has no unwind table */
    WENT_ASTRAY,   /* some step may have been wrong */
} walk_end;

/* A frame without a table is believed only if it is in code. Else the step before it was wrong. */
static walk_end end_without_table(const hp_unwinder *unwinder, hp_frame frame) {
    const hp_mapping *mapping = hp_mapping_at(unwinder->program->process, hp_frame_address(frame));
    return mapping && mapping->protection & PROT_EXEC ? OUT_OF_TABLES : WENT_ASTRAY;
}

/* Leaves the stack pointer of the last frame in `sp`. */
static walk_end walk_with_libunwind(hp_unwinder *unwinder, const hp_zones *zones,
                                    hp_verdict *verdict, uint64_t *sp) {
    unw_cursor_t cursor;
    hp_frame frame = {hp_pc(&unwinder->thread->registers), .was_interrupted = true};
    *sp = hp_sp(&unwinder->thread->registers);
    unwinder->lacks_table = false;
    if (unw_init_remote(&cursor, unwinder->space, unwinder) != 0)
        return WENT_ASTRAY;
    for (size_t depth = 0; depth < MAX_FRAMES && note_frame(unwinder, verdict, frame); depth++) {
        int status = unw_step(&cursor);
        if (unwinder->lacks_table)
            return end_without_table(unwinder, frame);
        /* libunwind reports a normal end for an undefined frame pointer too, which is no root. */
        if (status == 0 &&
            hp_frame_step_at(unwinder->steps, hp_frame_address(frame))->kind == HP_FRAME_ROOT)
            return REACHED_ROOT;
        unw_word_t pc = 0;
        unw_word_t next_sp = 0;
        if (status <= 0 || unw_get_reg(&cursor, UNW_REG_IP, &pc) != 0 ||
            unw_get_reg(&cursor, UNW_REG_SP, &next_sp) != 0)
            return WENT_ASTRAY;
        pc = hp_return_address_in(pc);
        /* Looking for a signal frame costs a read, so it is done only where the answer counts. */
        bool matters =
            unwinder->backtrace || hp_ranges_contain(&zones->functions, pc) || next_sp <= *sp;
        bool may_have_no_frame = HP_HAS_LINK_REGISTER && frame.was_interrupted;
        hp_frame_registers under = {0};
        frame = (hp_frame){pc, (matters || HP_HAS_LINK_REGISTER) &&
                                   read_signal_frame(unwinder, *sp, &under) && under.pc == pc};
        /* Only a signal handler's own stack can lie above its caller's. */
        if (next_sp + may_have_no_frame <= *sp && !frame.was_interrupted)
            return WENT_ASTRAY;
        hp_judge_frame(zones, frame, verdict);
        if (frame.was_interrupted)
            judge_link(zones, &under, verdict);
        *sp = next_sp;
    }
    return WENT_ASTRAY;
}

static bool step_plainly(hp_unwinder *unwinder, const hp_frame_rule *rule,
                         hp_frame_registers *registers) {
    uint64_t base = 0;
    if (!hp_frame_base(registers, rule->base, &base))
        return false;
    uint64_t frame = base + (uint64_t)rule->offset;
    uint64_t saved = registers->link;
    /* Only code that still has its return address in a register can do without a frame. */
    if (frame + (saved != 0) <= registers->sp)
        return false;
    registers->sp = frame;
    registers->link = 0;
    if ((rule->frame_pointer_at && !read_word(unwinder, frame + (uint64_t)rule->frame_pointer_at,
                                              &registers->frame_pointer)) ||
        (rule->return_address_at &&
         !read_word(unwinder, frame + (uint64_t)rule->return_address_at, &saved)))
        return false;
    registers->pc = hp_return_address_in(saved);
    return registers->pc;
}

/* The same walk from cached rules. It goes astray at the first frame that is not plain. */
static walk_end walk_plainly(hp_unwinder *unwinder, const hp_zones *zones, hp_verdict *verdict,
                             uint64_t *sp) {
    hp_frame_registers registers = hp_first_frame(&unwinder->thread->registers);
    hp_frame frame = {registers.pc, .was_interrupted = true};
    for (size_t depth = 0; depth < MAX_FRAMES && note_frame(unwinder, verdict, frame); depth++) {
        const hp_frame_step *step = hp_frame_step_at(unwinder->steps, hp_frame_address(frame));
        *sp = registers.sp;
        if (step->kind == HP_FRAME_ROOT)
            return REACHED_ROOT;
        if (step->kind != HP_FRAME_PLAIN && is_signal_return(unwinder, frame.pc) &&
            read_signal_frame(unwinder, registers.sp, &registers)) {
            frame = (hp_frame){registers.pc, .was_interrupted = true};
            hp_judge_frame(zones, frame, verdict);
            judge_link(zones, &registers, verdict);
            continue;
        }
        if (step->kind == HP_FRAME_NO_TABLES)
            return end_without_table(unwinder, frame);
        if (step->kind != HP_FRAME_PLAIN || !step_plainly(unwinder, &step->rule, &registers))
            break;
        frame = (hp_frame){registers.pc, .was_interrupted = false};
        hp_judge_frame(zones, frame, verdict);
    }
    return WENT_ASTRAY;
}

static walk_end walk(hp_unwinder *unwinder, const hp_thread *thread, const hp_zones *zones,
                     hp_verdict *verdict, uint64_t *sp) {
    unwinder->thread = thread;
    unwinder->window = (hp_range){0};
    hp_verdict before = *verdict;
    walk_end end = walk_plainly(unwinder, zones, verdict, sp);
    if (end != WENT_ASTRAY)
        return end;
    *verdict = before;
    if (unwinder->backtrace)
        unwinder->backtrace->count = 0;
    return walk_with_libunwind(unwinder, zones, verdict, sp);
}

hp_error *hp_walk_stack(hp_unwinder *unwinder, const hp_thread *thread, hp_arena *arena,
                        hp_backtrace *frames, bool *is_whole) {
    uint64_t sp = 0;
    frames->count = 0;
    unwinder->backtrace = frames;
    unwinder->backtrace_arena = arena;
    *is_whole = walk(unwinder, thread, &(hp_zones){0}, &(hp_verdict){0}, &sp) == REACHED_ROOT;
    unwinder->backtrace = NULL;
    return hp_arena_check(arena);
}

/* Goroutines' stacks lie side by side in Go's heap, so a scan must end where this one does. */
static uint64_t stack_top(const hp_program *program, const hp_thread *thread, uint64_t sp) {
    const hp_module *executable = hp_module_at(program, program->process->entry_point);
    hp_range stack = {0};
    if (executable && executable->image->has_go_code)
        hp_read_some(program->process, hp_goroutine_stack_bounds(&thread->registers), &stack,
                     sizeof stack);
    return hp_contains(stack, sp) ? stack.end : UINT64_MAX;
}

void hp_check_stack(hp_unwinder *unwinder, const hp_thread *thread, const hp_zones *zones,
                    hp_verdict *verdict) {
    *verdict = (hp_verdict){0};
    if (!zones->functions.count && !zones->interiors.count)
        return;
    hp_frame_registers first = hp_first_frame(&thread->registers);
    hp_judge_frame(zones, (hp_frame){first.pc, .was_interrupted = true}, verdict);
    /* A system call that is restarted takes the thread one instruction back. */
    hp_judge_frame(zones, (hp_frame){hp_resume_pc(&thread->registers), .was_interrupted = true},
                   verdict);
    uint64_t sp = 0;
    walk_end end = walk(unwinder, thread, zones, verdict, &sp);
    judge_link(zones, &first, verdict);
    if (end == REACHED_ROOT)
        return;
    /* A wrong step may have passed over frames, so then the scan covers the whole stack. */
    if (end == WENT_ASTRAY)
        sp = first.sp;
    verdict->was_scanned = !verdict->obstacle;
    hp_scan_stack(unwinder->program->process, sp, stack_top(unwinder->program, thread, sp), zones,
                  verdict);
}
