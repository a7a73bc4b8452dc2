#include "runtime/managed.h"

#include "program/generated.h"
#include "program/resolve.h"
#include "runtime/hotspot.h"
#include "runtime/v8.h"

#include <string.h>
#include <sys/mman.h>

#define JAVA_COMMANDS                                                                              \
    "`redirect PID java:CLASS.METHOD java:CLASS.METHOD` and `apply PID Fixed.class` have the JVM " \
    "make the change."

static hp_error *find_runtimes(hp_program *program, hp_managed_runtimes *runtimes) {
    hp_vm vm;
    if (runtimes->are_known)
        return NULL;
    HP_TRY(hp_vm_open(program, &vm));
    HP_TRY(hp_has_v8(program, &runtimes->has_v8));
    runtimes->hotspot_code = vm.library ? hp_vm_code_cache(&vm) : (hp_range){0};
    runtimes->are_known = true;
    return NULL;
}

bool hp_is_osr_tag(const char *tag) {
    return strstr(tag, "OSR") != NULL;
}

bool hp_names_java_method(const char *text) {
    static const char prefix[] = "java:";
    text += strspn(text, " \t");
    if (strncasecmp(text, prefix, strlen(prefix)) != 0)
        return false;
    const char *rest = text + strlen(prefix);
    const char *colon = strchr(rest, ':');
    return strpbrk(rest, ".#:") && (!colon || colon[1] == ':' || colon[1] == '(');
}

hp_error *hp_check_not_java(const char *text) {
    return hp_names_java_method(text)
               ? hp_refuse(
                     "%s is a Java method, whose compiled code is the JVM's own\n" JAVA_COMMANDS,
                     text)
               : NULL;
}

/* A write to a private view of a file copies the page. The copy then misses whatever the runtime
 * writes through its shared view. */
static bool has_other_view(const hp_process *process, const hp_mapping *mapping) {
    HP_EACH (other, &process->mappings)
        if (other != mapping && mapping->inode && other->inode == mapping->inode &&
            other->is_shared && strcmp(other->path, mapping->path) == 0)
            return true;
    return false;
}

hp_error *hp_check_private(hp_program *program, const char *text, const hp_mapping *mapping) {
    bool is_code_cache = mapping->protection & PROT_EXEC && mapping->inode &&
                         !hp_module_at(program, mapping->range.start);
    if (is_code_cache && (has_other_view(program->process, mapping) ||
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

hp_error *hp_check_not_managed(hp_program *program, hp_managed_runtimes *runtimes, const char *text,
                               uint64_t address) {
    const hp_mapping *mapping = hp_mapping_at(program->process, address);
    bool is_published = hp_generated_at(program, address) || hp_is_v8_builtin(program, address);
    if (!is_published &&
        (!mapping || !(mapping->protection & PROT_EXEC) || hp_module_at(program, address)))
        return NULL;
    HP_TRY(find_runtimes(program, runtimes));
    if (hp_contains(runtimes->hotspot_code, address))
        return hp_refuse("%s is code that HotSpot generated. Its inlined copies would keep "
                         "running, and the JVM rewrites and frees it at will\n" JAVA_COMMANDS,
                         text);
    if (runtimes->has_v8)
        return hp_refuse("%s is code that V8 generated. It is tied to one closure, and V8 moves "
                         "and frees it at will\n"
                         "V8's inspector changes JavaScript (in Node.js: `node inspect -p PID`); "
                         "`apply` works on the native functions.",
                         text);
    return NULL;
}
