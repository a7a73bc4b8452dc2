/* Walks stacks with libunwind-ptrace. Its own accessors make a ptrace call for each word and reopen
 * files for each frame, so ours serve a copy of the stack and tables that were indexed beforehand.
 */
#include "safepoint/stack.h"

#include <libunwind-ptrace.h>
#include <string.h>

/* Exported for accessors such as ours, but declared in no header. */
extern int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *,
                                              unw_proc_info_t *, int, void *);

/* Where libunwind finds the search table of one row that we make up for each look-up. */
#define ROW_ADDRESS UINT64_C(0xffff800000000000)

enum {
    MAX_FRAMES = 1 << 20,
    WINDOW_WORDS = 1024
};

struct hp_unwinder {
    hp_program *program;
    unw_addr_space_t space;
    const hp_thread *thread;
    bool lost; /* libunwind would go on by guessing */
    hp_range tables;
    const uint8_t *table_bytes;
    uint64_t row;
    uint64_t known_root;
    hp_range window;
    uint64_t words[WINDOW_WORDS];
};

static bool in_window(hp_unwinder *unwinder, hp_range wanted) {
    if (!hp_covers(unwinder->window, wanted))
        unwinder->window =
            hp_span(wanted.start, hp_read_some(unwinder->program->process, wanted.start,
                                               unwinder->words, sizeof unwinder->words));
    return hp_covers(unwinder->window, wanted);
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
    else if (in_window(unwinder, wanted))
        *value =
            hp_load((uint8_t *)unwinder->words + (address - unwinder->window.start), sizeof *value);
    else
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
    HP_EACH (module, &program->modules)
        hp_module_frames(module);
    *unwinder = made;
    return hp_arena_check(program->arena);
}

/* libunwind reports a normal end for a null return address too. Only the tables know a root. */
static bool is_root(hp_unwinder *unwinder, uint64_t address) {
    const hp_module *module = hp_module_at(unwinder->program, address);
    hp_frame_rule rule;
    if (address != unwinder->known_root &&
        !(module && hp_frame_rule_at(module->rules, address - module->bias, &rule) &&
          rule.is_outermost))
        return false;
    unwinder->known_root = address;
    return true;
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
        if (status == 0)
            return is_root(unwinder, pc - !exact);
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
    if (walk(unwinder, zones, verdict, &sp))
        return;
    /* A wrong step may have passed over frames, unless the walk ended for want of tables. */
    bool found = verdict->obstacle;
    sp = unwinder->lost ? sp : hp_sp(&thread->registers);
    hp_scan_stack(unwinder->program->process, sp, stack_top(unwinder->program, thread, sp), zones,
                  verdict);
    verdict->was_scanned = !found;
}
