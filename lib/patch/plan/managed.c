/* Memory in which a runtime would not bear our writes. */
#include "java/names.h"
#include "patch/plan/plan.h"
#include "program/generated.h"
#include "runtime/hotspot.h"

#include <string.h>
#include <sys/mman.h>

#define JAVA_COMMANDS                                                                              \
    "`redirect PID java:CLASS.METHOD java:CLASS.METHOD` and `apply PID Fixed.class` have the JVM " \
    "make the change."

static hp_error *find_runtimes(hp_plan *plan) {
    hp_vm vm;
    hp_matches v8 = {0};
    if (plan->runtimes.are_known)
        return NULL;
    HP_TRY(hp_vm_open(plan->program, &vm));
    HP_EACH (module, &plan->program->modules)
        HP_TRY(hp_match_name(plan->program, module, "_ZN2v87Isolate10GetCurrentEv", &v8));
    plan->runtimes =
        (hp_runtimes){true, v8.count > 0, vm.library ? hp_vm_code_cache(&vm) : (hp_range){0}};
    return NULL;
}

hp_error *hp_check_not_java(const char *text) {
    return hp_is_java_place(text)
               ? hp_refuse(
                     "%s is a Java method, whose compiled code is the JVM's own\n" JAVA_COMMANDS,
                     text)
               : NULL;
}

/* A write to a private view copies the page, which then no longer shows what the runtime puts
 * there. */
static bool has_other_view(const hp_process *process, const hp_mapping *mapping) {
    HP_EACH (other, &process->mappings)
        if (other != mapping && mapping->inode && other->inode == mapping->inode &&
            other->is_shared && strcmp(other->path, mapping->path) == 0)
            return true;
    return false;
}

hp_error *hp_check_private(hp_plan *plan, const char *text, const hp_mapping *mapping) {
    bool is_code_cache = mapping->protection & PROT_EXEC && mapping->inode &&
                         !hp_module_at(plan->program, mapping->range.start);
    if (is_code_cache && (has_other_view(plan->program->process, mapping) ||
                          (!mapping->is_shared && strncmp(mapping->path, "/memfd:", 7) == 0)))
        return hp_refuse(
            "%s lies in a code cache that is mapped twice or shared, which the runtime writes "
            "through another view; patch the native code that generates or calls it",
            text);
    if (mapping->is_shared)
        return hp_refuse(
            "%s lies in a shared mapping, so a change would reach its file or other processes",
            text);
    return NULL;
}

hp_error *hp_check_not_managed(hp_plan *plan, const char *text, uint64_t address) {
    const hp_mapping *mapping = hp_mapping_at(plan->program->process, address);
    hp_function function;
    /* V8 runs a copy of the built-in functions that it generated when it was built. */
    bool is_published = hp_generated_at(plan->program, address) ||
                        (hp_function_at(plan->program, address, &function) && function.symbol &&
                         strncmp(function.symbol->name, "Builtins_", 9) == 0);
    if (!is_published &&
        (!mapping || !(mapping->protection & PROT_EXEC) || hp_module_at(plan->program, address)))
        return NULL;
    HP_TRY(find_runtimes(plan));
    if (hp_contains(plan->runtimes.hotspot_code, address))
        return hp_refuse("%s is code that HotSpot generated. Its inlined copies would keep "
                         "running, and the JVM rewrites and frees it at will\n" JAVA_COMMANDS,
                         text);
    if (plan->runtimes.has_v8)
        return hp_refuse("%s is code that V8 generated. It is tied to one closure, and V8 moves "
                         "and frees it at will\n"
                         "V8's inspector changes JavaScript (in Node.js: `node inspect -p PID`); "
                         "`apply` works on the native functions.",
                         text);
    return NULL;
}
