#include "runtime/libc.h"

#include "elf/lookup.h"
#include "runtime/linker.h"

#include <string.h>

/* A library that exports one of these is a part of the C library, an allocator or an unwinder. */
static const char *const runtime_marks[] = {"__libc_start_main", "pthread_create", "malloc",
                                            "_Unwind_RaiseException"};

/* An allocator that is linked in may keep its own names beside the standard ones, or instead. */
static const char *const allocator_prefixes[] = {"", "je_", "tc_", "mi_", "_rjem_"};

// clang-format off
static const char *const allocator_interface[] = {
    "malloc", "free", "calloc", "realloc", "reallocarray", "memalign", "posix_memalign",
    "aligned_alloc", "valloc", "pvalloc", "malloc_trim", "malloc_stats", "malloc_info", "mallinfo",
    "mallinfo2", "mallopt", "mallocx", "rallocx", "dallocx", "sdallocx", "mallctl",
    "malloc_stats_print", "fork"};

/* A function that is missing here costs only a refusal. The first group is async-signal-safe, or a
 * bare system call like those; the second waits for an object of the program's own. */
static const char *const lockless_waits[] = {
    "accept", "accept4", "clock_nanosleep", "connect", "epoll_pwait", "epoll_pwait2", "epoll_wait",
    "eventfd_read", "fcntl", "fcntl64", "fdatasync", "flock", "fsync", "ioctl", "mq_receive",
    "mq_timedreceive", "msgrcv", "msgsnd", "nanosleep", "pause", "poll", "ppoll", "pread",
    "pread64", "pselect", "pthread_sigmask", "pwrite", "pwrite64", "read", "readv", "recv",
    "recvfrom", "recvmmsg", "recvmsg", "sched_yield", "select", "semop", "semtimedop", "send",
    "sendfile", "sendfile64", "sendmsg", "sendto", "sigprocmask", "sigsuspend", "sigtimedwait",
    "sigwait", "sigwaitinfo", "sleep", "splice", "syscall", "thrd_sleep", "usleep", "wait", "wait3",
    "wait4", "waitid", "waitpid", "write", "writev", "__poll_chk", "__ppoll_chk", "__read_chk",
    "__recv_chk", "__recvfrom_chk", "raise", "kill",

    "cnd_timedwait", "cnd_wait", "mtx_lock", "mtx_timedlock", "pthread_barrier_wait",
    "pthread_clockjoin_np", "pthread_cond_clockwait", "pthread_cond_timedwait", "pthread_cond_wait",
    "pthread_join", "pthread_mutex_clocklock", "pthread_mutex_lock", "pthread_mutex_timedlock",
    "pthread_rwlock_rdlock", "pthread_rwlock_timedrdlock", "pthread_rwlock_timedwrlock",
    "pthread_rwlock_wrlock", "pthread_timedjoin_np", "sem_clockwait", "sem_timedwait", "sem_wait",
    "thrd_join"};

/* The last three are what the macro getc_unlocked calls, and what those jump to through a table. */
static const char *const stream_reads[] = {
    "fgetc", "fgetc_unlocked", "fgets", "fgets_unlocked", "fread", "fread_unlocked", "fscanf",
    "getc", "getc_unlocked", "getchar", "getchar_unlocked", "getdelim", "getline", "scanf",
    "__fgets_chk", "__fread_chk", "__isoc23_fscanf", "__isoc23_scanf", "__isoc99_fscanf",
    "__isoc99_scanf", "__uflow", "_IO_default_uflow", "_IO_file_underflow"};
// clang-format on

typedef struct {
    const char *const *names;
    size_t count;
} name_list;

#define NAMES(array) ((name_list){array, HP_COUNT(array)})

static bool is_runtime_library(const hp_module *module) {
    for (size_t i = 0; i < HP_COUNT(runtime_marks); i++)
        if (!module->is_executable && hp_image_exported_function(module->image, runtime_marks[i]))
            return true;
    return module->is_interpreter || module->is_vdso;
}

/* Adds every version of each function that the module defines. */
static hp_error *add_definitions(hp_program *program, hp_module *module, const char *prefix,
                                 name_list list, hp_addresses *found) {
    HP_SCRATCH(scratch);
    const hp_symtab *table = hp_module_symtab(program, module);
    for (size_t i = 0; i < list.count; i++) {
        const char *name = hp_format(&scratch, "%s%s", prefix, list.names[i]);
        for (const hp_symbol *symbol = NULL; (symbol = hp_symtab_family(table, name, symbol));)
            if (symbol->type == STT_FUNC && (module->is_executable || symbol->is_exported))
                HP_PUSH(program->arena, found, module->bias + symbol->address);
    }
    return hp_arena_check(&scratch);
}

static hp_error *add_entries(hp_program *program, hp_module *module, name_list list,
                             hp_closure *closure) {
    hp_addresses roots = {0};
    HP_TRY(add_definitions(program, module, "", list, &roots));
    return hp_follow_functions(program, module, &roots, HP_BY_TAIL_CALL, closure);
}

static hp_error *read_library(hp_libc *libc, hp_module *module) {
    hp_program *program = libc->program;
    HP_TRY(add_entries(program, module, NAMES(lockless_waits), &libc->waits));
    HP_TRY(add_entries(program, module, NAMES(stream_reads), &libc->stream_reads));
    return add_entries(program, module, NAMES(allocator_interface), &libc->allocator_entries);
}

static hp_error *read_own_allocator(hp_libc *libc, hp_module *executable) {
    hp_program *program = libc->program;
    hp_addresses roots = {0};
    for (size_t i = 0; i < HP_COUNT(allocator_prefixes); i++) {
        const char *name = hp_format(program->arena, "%smalloc", allocator_prefixes[i]);
        if (hp_contains(executable->range, hp_runtime_function(program, name)))
            HP_TRY(add_definitions(program, executable, allocator_prefixes[i],
                                   NAMES(allocator_interface), &roots));
    }
    libc->has_own_allocator = roots.count > 0;
    return hp_follow_functions(program, executable, &roots, HP_BY_ANY_REFERENCE, &libc->allocator);
}

static bool is_imported(hp_program *program, const char *name) {
    HP_EACH (module, &program->modules)
        HP_EACH (import, hp_module_imports(module))
            if (strcmp(import->name, name) == 0)
                return true;
    return false;
}

hp_error *hp_libc_read(hp_program *program, hp_libc *libc) {
    hp_module *executable = hp_executable(program);
    *libc = (hp_libc){.program = program};
    if (!executable)
        return hp_refuse("its executable cannot be read, so no thread is known to be safe to use");
    HP_EACH (module, &program->modules) {
        if (!is_runtime_library(module))
            continue;
        HP_PUSH(program->arena, &libc->libraries, module->range);
        if (!module->is_vdso)
            HP_TRY(read_library(libc, module));
    }
    hp_ranges_merge(&libc->libraries);
    uint64_t exit_function = hp_runtime_function(program, "exit");
    libc->start_main = hp_runtime_function(program, "__libc_start_main");
    libc->errno_location = hp_runtime_function(program, "__errno_location");
    libc->set_cancel_state = hp_runtime_function(program, "pthread_setcancelstate");
    /* Not by the interpreter: a program that was started as `ld.so PROGRAM` has none either. */
    libc->is_static = !exit_function || hp_contains(executable->range, exit_function);
    libc->may_cancel = libc->is_static ? hp_runtime_function(program, "pthread_cancel") != 0
                                       : is_imported(program, "pthread_cancel");
    libc->is_anonymous = libc->is_static && !libc->start_main;
    if (libc->is_static)
        HP_TRY(read_library(libc, executable));
    return read_own_allocator(libc, executable);
}

/* C keeps these names for its implementation, and each function of a C library that takes a lock
 * has one, or waits in one that has. */
static bool has_reserved_name(hp_program *program, uint64_t address) {
    hp_function function;
    size_t count = 0;
    if (!hp_function_at(program, address, &function) || !function.symbol)
        return true;
    const hp_symbol_entry *aliases = hp_symtab_within(hp_module_symtab(program, function.module),
                                                      hp_span(function.symbol->address, 1), &count);
    for (size_t i = 0; i < count; i++) {
        const char *name = aliases[i].symbol->name;
        bool is_mangled = name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
        if (name[0] == '_' && !is_mangled)
            return true;
    }
    return false;
}

bool hp_is_libc_code(const hp_libc *libc, uint64_t address) {
    if (hp_ranges_contain(&libc->libraries, address) ||
        hp_ranges_contain(&libc->allocator.functions, address) ||
        hp_ranges_contain(&libc->waits.functions, address) ||
        hp_ranges_contain(&libc->stream_reads.functions, address))
        return true;
    if (!hp_contains(hp_executable(libc->program)->range, address))
        return false;
    /* An allocator has ways in besides malloc, such as a thread that gives memory back. */
    return libc->is_static ? has_reserved_name(libc->program, address)
                           : libc->has_own_allocator &&
                                 hp_shares_lock(libc->program, address, &libc->allocator);
}
