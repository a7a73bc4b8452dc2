/* What the dynamic linker keeps in the process: dynamic sections, and its list of modules. */
#include "program/program.h"
#include "program/resolve.h"

#include <link.h>

hp_error *hp_read_dynamic_section(const hp_program *program, const hp_module *module,
                                  hp_arena *arena, hp_dynamic_entries *entries) {
    const Elf64_Phdr *segment = hp_image_segment(module->image, PT_DYNAMIC);
    *entries = (hp_dynamic_entries){0};
    if (!segment)
        return NULL;
    size_t most = hp_min(segment->p_memsz, module->image->size) / sizeof(Elf64_Dyn);
    HP_NEW(arena, entries->items, most);
    size_t count = hp_read_some(program->process, module->bias + segment->p_vaddr, entries->items,
                                most * sizeof(Elf64_Dyn)) /
                   sizeof(Elf64_Dyn);
    while (entries->count < count)
        if (entries->items[entries->count++].d_tag == DT_NULL)
            return NULL;
    entries->count = 0;
    return hp_refuse("the dynamic section of %s cannot be read to its end", module->name);
}

/* A program that was started as `ld.so PROGRAM` has ld.so for its executable, and ld.so has no
 * DT_DEBUG. So the other modules are asked too. */
static hp_error *find_debug_entry(const hp_program *program, uint64_t *address) {
    const hp_module *executable = hp_module_at(program, program->process->entry_point);
    *address = 0;
    HP_EACH (module, &program->modules) {
        HP_SCRATCH(scratch);
        hp_dynamic_entries entries;
        if (module != executable &&
            (program->process->interpreter || !hp_image_segment(module->image, PT_INTERP)))
            continue;
        HP_TRY(hp_read_dynamic_section(program, module, &scratch, &entries));
        HP_EACH (entry, &entries)
            if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
                *address = entry->d_un.d_ptr;
    }
    return NULL;
}

uint64_t hp_debugger_interface(const hp_program *program) {
    uint64_t address = 0;
    hp_ignore(find_debug_entry(program, &address));
    return address;
}

/* Linkers leave DT_DEBUG out where the dynamic section is read-only. glibc also exports the
 * structure by name. */
static hp_error *find_first_link(hp_program *program, uint64_t *first) {
    uint64_t interface = 0;
    hp_matches named = {0};
    HP_TRY(find_debug_entry(program, &interface));
    HP_EACH (module, &program->modules)
        if (!interface && module->is_interpreter)
            HP_TRY(hp_match_name(program, module, "_r_debug", &named));
    HP_EACH (match, &named)
        interface = hp_match_address(*match);
    *first = 0;
    if (!interface)
        return NULL;
    return hp_read(program->process, interface + offsetof(struct r_debug, r_map), first,
                   sizeof *first);
}

static hp_error *list_once(hp_program *program, hp_module *module, bool *is_listed,
                           hp_module_list *order) {
    if (!module || module->is_vdso || is_listed[module - program->modules.items])
        return NULL;
    is_listed[module - program->modules.items] = true;
    HP_PUSH(program->arena, order, module);
    return NULL;
}

static hp_error *list_linked(hp_program *program, uint64_t next, bool *is_listed,
                             hp_module_list *order) {
    /* Each module has a mapping, so a list with more entries than mappings has a cycle. */
    for (size_t steps = 0; next; steps++) {
        struct link_map link;
        if (steps > program->process->mappings.count ||
            hp_read_some(program->process, next, &link, sizeof link) != sizeof link)
            return hp_fail(HOTPATCH_BUSY,
                           "the dynamic linker's list of libraries cannot be read to its end; if "
                           "the process is loading or unloading one, try again");
        HP_TRY(list_once(program, hp_module_at(program, (uintptr_t)link.l_ld), is_listed, order));
        next = (uintptr_t)link.l_next;
    }
    return NULL;
}

hp_error *hp_list_before_linker(hp_program *program, hp_module_list *modules) {
    bool *is_listed = NULL;
    uint64_t first = 0;
    HP_NEW(program->arena, is_listed, program->modules.count);
    /* A list that breaks off is still right as far as it goes. */
    if (hp_succeeded(find_first_link(program, &first)))
        hp_ignore(list_linked(program, first, is_listed, modules));
    while (modules->count && !modules->items[modules->count - 1]->is_interpreter)
        modules->count--;
    return NULL;
}

hp_error *hp_search_order(hp_program *program, hp_module_list *order) {
    bool *is_listed = NULL;
    uint64_t first = 0;
    HP_NEW(program->arena, is_listed, program->modules.count);
    HP_TRY(find_first_link(program, &first));
    if (!first && program->process->interpreter)
        hp_notice(program, "the dynamic linker's list of libraries was not found, so a name that "
                           "several of them define may be bound to the wrong one");
    HP_EACH (lost, &program->unreadable)
        hp_notice(program, "not searched for the patch's names: %s", lost->name);
    HP_TRY(list_linked(program, first, is_listed, order));
    HP_TRY(
        list_once(program, hp_module_at(program, program->process->entry_point), is_listed, order));
    HP_EACH (module, &program->modules)
        HP_TRY(list_once(program, module, is_listed, order));
    return NULL;
}
