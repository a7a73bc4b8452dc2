#include "runtime/coroutines.h"

#include "elf/lookup.h"
#include "program/resolve.h"

#include <string.h>

static const char *const switching_functions[] = {
    "makecontext",
    "swapcontext",
    "make_fcontext", /* Boost.Context, and its copies in PHP and others */
    "jump_fcontext",
    "libucontext_makecontext",
    "co_switch",          /* libco by byuu */
    "coctx_swap",         /* libco by Tencent */
    "coro_transfer",      /* libcoro */
    "coroutine_transfer", /* Ruby */
    "acosw",              /* libaco */
    "aco_resume",
    "mco_resume",            /* minicoro */
    "st_thread_create",      /* State Threads */
    "pth_spawn",             /* GNU Pth */
    "co_call",               /* libpcl */
    "dill_prologue",         /* libdill */
    "mill_go_prologue_",     /* libmill */
    "bthread_jump_fcontext", /* brpc */
    "qemu_coroutine_switch",
};

static const char *imported_by(hp_module *module) {
    if (!hp_image_mentions(module->image, switching_functions, HP_COUNT(switching_functions)))
        return NULL;
    HP_EACH (import, hp_module_imports(module))
        for (size_t i = 0; *import->name && i < HP_COUNT(switching_functions); i++)
            if (*import->name == *switching_functions[i] &&
                strcmp(import->name, switching_functions[i]) == 0)
                return switching_functions[i];
    return NULL;
}

/* A library that exports such a function, as the C library does, may only be offering it. */
static const char *linked_into(hp_program *program, hp_module *module) {
    for (size_t i = 0; i < HP_COUNT(switching_functions); i++) {
        hp_matches matches = {0};
        hp_ignore(hp_match_name(program, module, switching_functions[i], &matches));
        bool is_offered = false;
        HP_EACH (match, &matches)
            is_offered = is_offered || (match->symbol->is_exported && !module->is_executable);
        if (matches.count && !is_offered)
            return switching_functions[i];
    }
    return NULL;
}

static bool is_openssl(const hp_module *module) {
    return module &&
           (hp_module_is_called(module, "libcrypto") || hp_module_is_called(module, "libssl"));
}

hp_coroutine_sign hp_find_coroutines(hp_program *program, hp_module *also) {
    HP_EACH (module, &program->modules) {
        /* OpenSSL always imports makecontext, for an asynchronous mode that is off by default and
         * suspends its own calls only. */
        if (is_openssl(module) && !is_openssl(also))
            continue;
        const char *function = imported_by(module);
        if (!function && (module->is_executable || module == also))
            function = linked_into(program, module);
        /* This Python extension switches stacks in inline assembly, so only its file name tells. */
        if (!function && strncmp(module->name, "_greenlet.", strlen("_greenlet.")) == 0)
            function = "greenlet";
        if (function)
            return (hp_coroutine_sign){module, function};
    }
    return (hp_coroutine_sign){0};
}

bool hp_uses_coroutines(hp_program *program) {
    return hp_find_coroutines(program, NULL).module != NULL;
}

bool hp_call_may_suspend(hp_program *program, uint64_t callee) {
    static const char *const name_parts[] = {"context", "sort",    "search",  "walk",  "once",
                                             "ftw",     "scandir", "iterate", "raise", "kill"};
    const hp_module *module = hp_module_at(program, callee);
    if (!module || !hp_module_is_called(module, "libc"))
        return true;
    const char *name = hp_describe(program, callee);
    for (size_t i = 0; i < HP_COUNT(name_parts); i++)
        if (strstr(name, name_parts[i]))
            return true;
    return false;
}
