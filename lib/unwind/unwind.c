/* Walks stacks: by remembered rules while every frame is plain, and else with libunwind-ptrace. Its
 * own accessors make a ptrace call for each word and reopen files for each frame, so ours serve a
 * copy of the stack and tables that were indexed beforehand. */
#include "unwind/stack.h"
#include "unwind/steps.h"

#include <libunwind-ptrace.h>
#include <string.h>

/* Exported for accessors such as ours, but declared in no header. */
extern int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *,
                                              unw_proc_info_t *, int, void *);

/* Where libunwind finds the search table of one row that we make up for each look-up. */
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
    bool lost; /* libunwind would go on by guessing */
    hp_range tables;
    const uint8_t *table_bytes;
    uint64_t row;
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
    unwinder->lost = unwinder->lost || status < 0;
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

static void destroy_space(void *space) {
    unw_destroy_addr_space(space);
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
    made->program = program;
    made->space = unw_create_addr_space(&accessors, 0);
    if (!made->space)
        return hp_out_of_memory();
    HP_TRY(hp_defer(program->arena, destroy_space, made->space));
    unw_set_caching_policy(made->space, UNW_CACHE_GLOBAL);
    /* Others have the linker's search table, and are quick to open if a stack leads there. */
    HP_EACH (module, &program->modules)
        if (!hp_image_segment(module->image, PT_GNU_EH_FRAME))
            hp_module_frames(module);
    HP_TRY(hp_frame_steps_new(program, &made->steps));
    /* The first look into a table is the slow one, and most stacks begin in these two. */
    HP_EACH (module, &program->modules)
        if (module->is_executable || strncmp(module->name, "libc.so", 7) == 0)
            hp_frame_step_at(made->steps, module->bias + hp_image_entry(module->image));
    *unwinder = made;
    return hp_arena_check(program->arena);
}

static bool is_signal_frame(const hp_unwinder *unwinder, uint64_t sp, uint64_t next_pc) {
    uint64_t pc = 0;
    uint64_t words[HP_SIGNAL_FRAME_WORDS];
    if (hp_covers(unwinder->window, hp_span(sp, sizeof words)))
        memcpy(words, (const uint8_t *)unwinder->words + (sp - unwinder->window.start),
               sizeof words);
    else if (hp_read_some(unwinder->program->process, sp, words, sizeof words) != sizeof words)
        return false;
    return hp_is_signal_frame(words, HP_COUNT(words), &pc, &sp) && pc == next_pc;
}

/* Returns whether the walk reached the root; else `sp` is that of the last frame it can vouch for.
 */
static bool walk(hp_unwinder *unwinder, const hp_zones *zones, hp_verdict *verdict, uint64_t *sp) {
    unw_cursor_t cursor;
    unw_word_t pc = hp_pc(&unwinder->thread->registers);
    bool exact = true;
    if (unw_init_remote(&cursor, unwinder->space, unwinder) != 0)
        return false;
    for (size_t depth = 0; depth < MAX_FRAMES; depth++) {
        if (verdict->frame_count < HP_BACKTRACE_MAX)
            verdict->frames[verdict->frame_count++] = pc;
        int status = unw_step(&cursor);
        if (unwinder->lost || status < 0)
            return false;
        /* libunwind reports a normal end for a null return address too. Only tables know a root. */
        if (status == 0)
            return hp_frame_step_at(unwinder->steps, pc - !exact)->kind == HP_FRAME_ROOT;
        unw_word_t next_sp = 0;
        if (unw_get_reg(&cursor, UNW_REG_IP, &pc) != 0 ||
            unw_get_reg(&cursor, UNW_REG_SP, &next_sp) != 0)
            return false;
        /* Only at the very start of a zone does it matter how the frame was left. */
        bool matters = hp_ranges_contain(&zones->functions, pc) || next_sp <= *sp;
        exact = matters && is_signal_frame(unwinder, *sp, pc);
        if (next_sp <= *sp && !exact)
            return false;
        hp_judge_address(zones, pc, exact, verdict);
        *sp = next_sp;
    }
    return false;
}

/* The same walk, if it takes no more than plain rules. Else it leaves all as it found it. */
static bool walk_plainly(hp_unwinder *unwinder, const hp_zones *zones, hp_verdict *verdict,
                         uint64_t *sp, bool *is_whole) {
    const hp_registers *registers = &unwinder->thread->registers;
    hp_verdict found = *verdict;
    uint64_t pc = hp_pc(registers);
    uint64_t top = *sp;
    uint64_t frame_pointer = 0;
    hp_dwarf_register(registers, HP_DWARF_FRAME_POINTER, &frame_pointer);
    for (size_t depth = 0; depth < MAX_FRAMES; depth++) {
        const hp_frame_step *step = hp_frame_step_at(unwinder->steps, pc - (depth > 0));
        const hp_frame_rule *rule = &step->rule;
        if (found.frame_count < HP_BACKTRACE_MAX)
            found.frames[found.frame_count++] = pc;
        if (step->kind == HP_FRAME_ROOT || step->kind == HP_FRAME_NO_TABLES) {
            *is_whole = step->kind == HP_FRAME_ROOT;
            unwinder->lost = !*is_whole;
            *verdict = found;
            *sp = top;
            return true;
        }
        uint64_t frame =
            (rule->base == HP_DWARF_STACK_POINTER ? top : frame_pointer) + (uint64_t)rule->offset;
        if (step->kind != HP_FRAME_PLAIN || frame <= top ||
            (rule->frame_pointer_at &&
             !read_word(unwinder, frame + (uint64_t)rule->frame_pointer_at, &frame_pointer)) ||
            !read_word(unwinder, frame + (uint64_t)rule->return_address_at, &pc) || !pc)
            return false;
        hp_judge_address(zones, pc, false, &found);
        top = frame;
    }
    return false;
}

/* Go's stacks lie in its heap, among the stale words of all the others. */
static uint64_t stack_top(const hp_program *program, const hp_thread *thread, uint64_t sp) {
    const hp_module *executable = hp_module_at(program, program->process->entry_point);
    hp_range stack = {0};
    if (executable && executable->image->has_go_code)
        hp_read_some(program->process, hp_goroutine(&thread->registers), &stack, sizeof stack);
    return hp_contains(stack, sp) ? stack.end : UINT64_MAX;
}

void hp_check_stack(hp_unwinder *unwinder, const hp_thread *thread, const hp_zones *zones,
                    hp_verdict *verdict) {
    *verdict = (hp_verdict){0};
    if (!zones->functions.count && !zones->interiors.count)
        return;
    unwinder->thread = thread;
    unwinder->lost = false;
    unwinder->window = (hp_range){0};
    hp_judge_address(zones, hp_pc(&thread->registers), true, verdict);
    hp_judge_address(zones, hp_resume_pc(&thread->registers), true, verdict);
    uint64_t sp = hp_sp(&thread->registers);
    bool is_whole = false;
    if (!walk_plainly(unwinder, zones, verdict, &sp, &is_whole))
        is_whole = walk(unwinder, zones, verdict, &sp);
    if (is_whole)
        return;
    /* A wrong step may have passed over frames, unless the walk ended for want of tables. */
    bool found = verdict->obstacle;
    sp = unwinder->lost ? sp : hp_sp(&thread->registers);
    hp_scan_stack(unwinder->program->process, sp, stack_top(unwinder->program, thread, sp), zones,
                  verdict);
    verdict->was_scanned = !found;
}
