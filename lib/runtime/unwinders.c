#include "runtime/unwinders.h"

#include "elf/lookup.h"
#include "program/code.h"
#include "program/resolve.h"
#include "program/shape.h"
#include "runtime/linker.h"

#include <string.h>

static const char *const lookup_names[HP_LOOKUP_COUNT] = {
    [HP_FIND_OBJECT] = "_dl_find_object", [HP_ITERATE_PHDR] = "dl_iterate_phdr"};

/* glibc's _dl_find_object only jumps through a pointer in the dynamic linker's _rtld_global_ro.
 * That one word serves all namespaces, future ones too. 0 where the function has another shape. */
static uint64_t linkers_pointer(hp_program *program) {
    HP_SCRATCH(scratch);
    const uint64_t longest = 64;
    hp_range forwarder = {hp_runtime_function(program, lookup_names[HP_FIND_OBJECT]), 0};
    hp_module *module = hp_module_at(program, forwarder.start);
    hp_instructions body = {0};
    const hp_import *import = NULL;
    /* To ask a symbol for its size would index all of the C library's. */
    if (!module || !hp_follow_code(program, hp_span(forwarder.start, longest), &forwarder.end) ||
        !hp_succeeded(hp_decode_range(program, &scratch, forwarder, &body, NULL)) || body.count < 2)
        return 0;
    /* It loads the struct's address from the GOT, and then the pointer from the struct. */
    const hp_instruction *last = &body.items[body.count - 1];
    const hp_instruction *member = last;
    while (member > body.items && !member->has_base)
        member--;
    if (last->flow != HP_FLOW_INDIRECT_JUMP || member == body.items || !member[-1].pc_relative ||
        !(import = hp_import_at(program, member[-1].target)) ||
        strcmp(import->name, "_rtld_global_ro") != 0)
        return 0;
    uint64_t pointer =
        hp_import_value(program, module, import) + (uint64_t)member->displacement.value;
    const hp_module *linker = hp_module_at(program, pointer);
    return linker && linker->is_interpreter ? pointer : 0;
}

static uint64_t word_at(const hp_program *program, uint64_t address) {
    uint64_t value = 0;
    hp_read_some(program->process, address, &value, sizeof value);
    return value;
}

static bool find_originals(hp_program *program, hp_bridge_header *bridge) {
    for (size_t i = 0; i < HP_LOOKUP_COUNT; i++)
        bridge->originals[i] = hp_runtime_function(program, lookup_names[i]);
    uint64_t pointer = linkers_pointer(program);
    if (pointer && word_at(program, pointer)) {
        bridge->pointers[HP_FIND_OBJECT] = pointer;
        bridge->originals[HP_FIND_OBJECT] = word_at(program, pointer);
    }
    return hp_has_lookups(bridge);
}

static bool is_programs_own(const hp_program *program, uint64_t function) {
    const hp_module *module = hp_module_at(program, function);
    return module && module->is_executable;
}

hp_error *hp_find_lookups(hp_program *program, hp_bridge_header *bridge) {
    hp_ranges own = {0};
    hp_references calls = {0};
    size_t count = 0;
    find_originals(program, bridge);
    for (size_t i = 0; i < HP_LOOKUP_COUNT; i++)
        if (is_programs_own(program, bridge->originals[i]))
            HP_PUSH(program->arena, &own, hp_span(bridge->originals[i], 1));
    hp_ranges_merge(&own);
    if (own.count)
        HP_TRY(hp_find_references(program, hp_executable(program), &own, false, &calls));
    HP_EACH (call, &calls) {
        if (count == HP_BRIDGE_MAX_CALLS)
            return hp_refuse("it calls its own dl_iterate_phdr from more than %u places, too many "
                             "to tell its unwinder about the patch",
                             HP_BRIDGE_MAX_CALLS);
        if (call->is_certain)
            bridge->calls[count++] = call->from;
    }
    return NULL;
}

hp_range hp_bridge_window(const hp_bridge_header *bridge) {
    hp_range window = {0, UINT64_MAX};
    for (size_t i = 0; i < HP_BRIDGE_MAX_CALLS && bridge->calls[i]; i++)
        window = hp_intersect(window, hp_reach(bridge->calls[i]));
    return window;
}

/* Much quicker than to read the module's relocations. */
static bool has_dynamic_name(const hp_module *module, const char *name) {
    return hp_image_mentions(module->image, &name, 1);
}

static hp_error *route_word(hp_program *program, uint64_t address, uint64_t before, uint64_t after,
                            hp_routes *routes) {
    hp_write write = {.address = address, .size = sizeof after};
    memcpy(write.before, &before, sizeof before);
    memcpy(write.after, &after, sizeof after);
    HP_EACH (known, routes)
        if (known->address == address)
            return NULL;
    if (word_at(program, address) == before)
        HP_PUSH(program->arena, routes, write);
    return NULL;
}

/* A module that takes the function's address may keep it in a variable, as libunwind 1.8 does. */
static hp_error *route_copies(hp_program *program, const hp_module *module, uint64_t original,
                              uint64_t wrapper, hp_routes *routes) {
    HP_SCRATCH(scratch);
    hp_addresses words = {0};
    HP_EACH (segment, &module->image->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            HP_TRY(hp_find_pointers(program->process, &scratch,
                                    hp_span(module->bias + segment->p_vaddr, segment->p_memsz),
                                    hp_span(original, 1), &words));
    HP_EACH (word, &words)
        HP_TRY(route_word(program, *word, original, wrapper, routes));
    return NULL;
}

/* The export comes first: a slot that is not bound yet will be filled from it. */
static hp_error *route_symbol(hp_program *program, const char *name, uint64_t original,
                              uint64_t wrapper, hp_routes *routes) {
    const hp_module *owner = hp_module_at(program, original);
    hp_addresses exports = {0};
    if (owner)
        HP_TRY(hp_image_export_slots(program->arena, owner->image, name, &exports));
    HP_EACH (slot, &exports)
        HP_TRY(route_word(program, owner->bias + *slot, original - owner->bias,
                          wrapper - owner->bias, routes));
    HP_EACH (module, &program->modules) {
        if (!has_dynamic_name(module, name))
            continue;
        bool takes_address = false;
        HP_EACH (import, hp_module_imports(module)) {
            if (strcmp(import->name, name) != 0)
                continue;
            takes_address = takes_address || import->kind != HP_DYNAMIC_CALL_SLOT;
            HP_TRY(route_word(program, module->bias + import->slot, original, wrapper, routes));
        }
        if (takes_address)
            HP_TRY(route_copies(program, module, original, wrapper, routes));
    }
    return NULL;
}

static hp_error *route_calls(hp_program *program, const hp_bridge_header *bridge,
                             const uint64_t *from, const uint64_t *to, hp_routes *routes) {
    for (size_t i = 0; i < HP_BRIDGE_MAX_CALLS && bridge->calls[i]; i++) {
        hp_instruction call;
        if (hp_is_patched(program, bridge->calls[i]) ||
            !hp_instruction_at(program, bridge->calls[i], &call))
            continue;
        hp_write write = {call.address, call.size, .is_code = true};
        memcpy(write.before, call.bytes, call.size);
        /* A jump too short to reach the bridge comes from a neighbour in the C library. */
        for (size_t lookup = 0; lookup < HP_LOOKUP_COUNT; lookup++)
            if (call.target == from[lookup] && hp_encode_target(&call, to[lookup], write.after))
                HP_PUSH(program->arena, routes, write);
    }
    return NULL;
}

hp_error *hp_routes_to_bridge(hp_program *program, const hp_bridge_header *bridge,
                              hp_routes *routes) {
    for (size_t i = 0; i < HP_LOOKUP_COUNT; i++) {
        uint64_t original = bridge->originals[i];
        if (bridge->pointers[i])
            HP_TRY(route_word(program, bridge->pointers[i], original, bridge->wrappers[i], routes));
        else if (original)
            HP_TRY(route_symbol(program, lookup_names[i], original, bridge->wrappers[i], routes));
    }
    return route_calls(program, bridge, bridge->originals, bridge->wrappers, routes);
}

hp_error *hp_routes_from_bridge(hp_program *program, const hp_bridge_header *bridge,
                                hp_routes *routes) {
    return route_calls(program, bridge, bridge->wrappers, bridge->originals, routes);
}

/* Each namespace of dlmopen has its own dl_iterate_phdr, which tells the namespace by its caller's
 * address. So only the first one's can lead through the bridge. */
static const hp_module *unwinder_beside_namespaces(const hp_program *program) {
    size_t c_libraries = 0;
    HP_EACH (module, &program->modules)
        c_libraries += hp_image_exported_function(module->image, "__libc_start_main") != 0;
    HP_EACH (module, &program->modules)
        if (c_libraries > 1 && has_dynamic_name(module, lookup_names[HP_ITERATE_PHDR]) &&
            !has_dynamic_name(module, lookup_names[HP_FIND_OBJECT]) &&
            hp_image_exported_function(module->image, "_Unwind_RaiseException"))
            return module;
    return NULL;
}

const char *hp_why_exceptions_cannot_pass(hp_program *program) {
    hp_bridge_header lookups = {0};
    const hp_module *executable = hp_executable(program);
    const hp_module *stranger = unwinder_beside_namespaces(program);
    if (stranger)
        return hp_format(program->arena,
                         "the process has several namespaces of dlmopen, and the unwinder in %s "
                         "can be told about patches only in the first",
                         stranger->name);
    if (find_originals(program, &lookups) || program->process->interpreter || !executable ||
        !hp_image_catches_exceptions(executable->image))
        return NULL;
    hp_note_missing_debug_info(program, executable);
    return "the program is static and has no symbol for dl_iterate_phdr or _dl_find_object, "
           "through which its unwinder finds tables; give its symbols with --debug-file";
}
