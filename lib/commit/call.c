/* A function that runs on a borrowed thread would wait for ever for a lock that this very thread
 * holds. So the thread must be outside the C library and the allocator, or asleep in a call that
 * its own code made. */
#include "commit/hooks.h"

#include "base/clock.h"
#include "elf/lookup.h"

#include <fnmatch.h>
#include <sys/syscall.h>

static bool matches_any(const char *name, const char *const *patterns, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static bool is_runtime(hp_program *program, uint64_t address) {
    static const char *const modules[] = {"libc.so*",  "libc-*.so",   "libpthread*",
                                          "libgcc_s*", "lib*malloc*", "libunwind*"};
    static const char *const functions[] = {"*alloc",    "*free",     "_int_*",
                                            "_IO_*",     "_Unwind_*", "_dl_*",
                                            "*memalign", "*fork",     "__*register_frame*"};
    hp_module *module = hp_module_at(program, address);
    if (!module || !module->is_executable)
        return module && (module->is_interpreter || module->is_vdso ||
                          matches_any(module->name, modules, HP_COUNT(modules)));
    const hp_symbol *symbol =
        hp_symtab_covering(hp_module_symtab(program, module), address - module->bias);
    return symbol && matches_any(symbol->name, functions, HP_COUNT(functions));
}

/* `depth` is the number of the library's frames. It makes these calls for itself, with locks held;
 * and deep inside it, even a wait may be one of its own. */
static bool is_programs_own_call(long number, size_t depth) {
    static const long internal[] = {SYS_mmap,    SYS_munmap, SYS_mremap, SYS_mprotect,
                                    SYS_madvise, SYS_brk,    SYS_clone,  SYS_clone3,
                                    SYS_fork,    SYS_vfork,  SYS_openat, SYS_close};
    const size_t wrapper_depth = 4;
    for (size_t i = 0; i < HP_COUNT(internal); i++)
        if (internal[i] == number)
            return false;
    /* Under fgets or getline only that stream is locked. */
    return number >= 0 && (depth <= wrapper_depth || number == SYS_read);
}

static bool holds_no_runtime_lock(void *context, const hp_thread *thread) {
    hp_session *session = context;
    hp_range nowhere = {1, 2};
    hp_verdict verdict;
    hp_check_stack(session->unwinder, thread, &(hp_zones){.functions = {&nowhere, 1, 0}}, &verdict);
    size_t at = 0;
    size_t end = verdict.frame_count;
    while (at < end && is_runtime(&session->program, verdict.frames[at] - (at > 0)))
        at++;
    if (at > 0 && !is_programs_own_call(hp_syscall_number(&thread->registers), at))
        return false;
    /* The library's frames at the root started the thread. Any others mean a callback or a signal
     * handler, which may have interrupted anything. */
    const size_t root_frames = 3;
    for (; at + root_frames < end; at++)
        if (is_runtime(&session->program, verdict.frames[at] - (at > 0)))
            return false;
    return true;
}

uint64_t hp_runtime_function(hp_program *program, const char *name) {
    hp_module *executable = hp_module_at(program, program->process->entry_point);
    hp_matches own = {0};
    if (executable)
        hp_ignore(hp_match_name(program, executable, name, &own));
    HP_EACH (match, &own)
        if (match->symbol->type == STT_FUNC)
            return hp_match_address(*match);
    HP_EACH (module, &program->modules) {
        uint64_t address = hp_image_exported_function(module->image, name);
        if (address)
            return module->bias + address;
    }
    return 0;
}

hp_error *hp_call_in_target(hp_session *session, const hp_record *record, uint64_t function,
                            uint64_t first, uint64_t second, int64_t *result) {
    hp_process *process = &session->process;
    HP_TRY(hp_session_load_unwinder(session));
    hp_call call = {function,
                    {first, second},
                    record->header.stack_top,
                    hp_runtime_function(&session->program, "__errno_location")};
    is_runtime(&session->program, process->entry_point); /* sorts the symbols before any stop */
    uint64_t deadline = hp_now() + hp_max(session->options.timeout_ns, HP_SECOND);
    hp_thread thread;
    HP_TRY(hp_session_borrow(session, holds_no_runtime_lock, deadline, &thread));
    hp_error *error =
        hp_run_call(process, &thread, hp_workspace_of(record), &call, deadline + HP_SECOND, result);
    hp_session_give_back(session, &thread);
    return error;
}
