#include "elf/dwarf.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_NESTING = 512
};

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const char *string_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0 ? value : 0;
}

static hp_return_kind return_kind(Dwarf_Die *function) {
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    /* At -g1 no type is recorded, which must not pass for void. */
    if (!dwarf_attr_integrate(function, DW_AT_type, &attribute))
        return dwarf_hasattr_integrate(function, DW_AT_prototyped) ? HP_RETURNS_NOTHING
                                                                   : HP_RETURNS_UNKNOWN;
    if (!dwarf_formref_die(&attribute, &type) || dwarf_peel_type(&type, &type) != 0)
        return HP_RETURNS_UNKNOWN;
    int tag = dwarf_tag(&type);
    if (tag == DW_TAG_unspecified_type) /* from an assembler */
        return HP_RETURNS_UNKNOWN;
    Dwarf_Word encoding = number_of(&type, DW_AT_encoding);
    if (tag == DW_TAG_base_type && encoding == DW_ATE_float)
        return HP_RETURNS_FLOAT;
    bool scalar = tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
                  tag == DW_TAG_enumeration_type ||
                  (tag == DW_TAG_base_type && encoding != DW_ATE_complex_float);
    if (!scalar)
        return HP_RETURNS_AGGREGATE;
    return dwarf_bytesize(&type) > 8 ? HP_RETURNS_WIDE_INTEGER : HP_RETURNS_INTEGER;
}

/* clang drops or rewrites parameters of a static function, and keeps its name. From version 15 it
 * says so; before that, such a parameter is left without a place. */
static bool has_private_convention(Dwarf_Die *function) {
    Dwarf_Die unit;
    Dwarf_Die child;
    const char *producer =
        dwarf_diecu(function, &unit, NULL, NULL) ? string_of(&unit, DW_AT_producer) : NULL;
    if (number_of(function, DW_AT_calling_convention) == DW_CC_nocall)
        return true;
    if (!producer || !strstr(producer, "clang") ||
        dwarf_hasattr_integrate(function, DW_AT_external))
        return false;
    for (int status = dwarf_child(function, &child); status == 0;
         status = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_formal_parameter && !dwarf_hasattr(&child, DW_AT_location))
            return true;
    return false;
}

static hp_error *consider(hp_arena *arena, Dwarf_Die *die, const hp_strings *names,
                          hp_instances *instances) {
    int tag = dwarf_tag(die);
    if ((tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine) ||
        dwarf_hasattr(die, DW_AT_declaration))
        return NULL;
    const char *name = string_of(die, DW_AT_linkage_name);
    const char **match =
        name ? bsearch(&name, names->items, names->count, sizeof name, compare_names) : NULL;
    if (!match && (!name || name[0] != '_' || name[1] != 'Z') &&
        (name = string_of(die, DW_AT_name)))
        match = bsearch(&name, names->items, names->count, sizeof name, compare_names);
    if (!match)
        return NULL;
    const char *file = dwarf_decl_file(die);
    hp_instance instance = {
        .name = *match,
        .file = hp_format(arena, "%s", file ? basename(file) : ""),
        .line = (int)number_of(die, DW_AT_decl_line),
        .is_inlined = tag == DW_TAG_inlined_subroutine,
        .has_private_convention = has_private_convention(die),
        .returns = return_kind(die),
    };
    Dwarf_Addr base = 0;
    Dwarf_Addr end = 0;
    if (dwarf_ranges(die, 0, &base, &instance.address, &end) <= 0 &&
        dwarf_entrypc(die, &instance.address) != 0)
        instance.address = 0;
    HP_PUSH(arena, instances, instance);
    return NULL;
}

static hp_error *walk_unit(hp_arena *arena, const Dwarf_Die *unit, const hp_strings *names,
                           hp_instances *instances, bool *complete) {
    Dwarf_Die path[MAX_NESTING] = {*unit};
    size_t depth = 0;
    do {
        HP_TRY(consider(arena, &path[depth], names, instances));
        int status = depth + 1 < MAX_NESTING ? dwarf_child(&path[depth], &path[depth + 1]) : -1;
        if (status == 0)
            depth++;
        while (status > 0 && depth > 0 &&
               (status = dwarf_siblingof(&path[depth], &path[depth])) > 0)
            depth--;
        if (status < 0) {
            *complete = false;
            break;
        }
    } while (depth > 0);
    return NULL;
}

static hp_error *walk_units(hp_arena *arena, Dwarf *dwarf, const hp_strings *names,
                            hp_instances *instances, bool *complete) {
    *complete = dwarf != NULL;
    hp_error *error = NULL;
    Dwarf_CU *unit = NULL;
    Dwarf_Die top;
    uint8_t kind = 0;
    while (dwarf && !error && dwarf_get_units(dwarf, unit, &unit, NULL, &kind, &top, NULL) == 0) {
        if (kind == DW_UT_skeleton) /* its contents are in a .dwo file */
            *complete = false;
        else if (kind == DW_UT_compile || kind == DW_UT_partial)
            error = walk_unit(arena, &top, names, instances, complete);
    }
    return error;
}

hp_error *hp_find_instances(const hp_image *debug, hp_strings *names, hp_instances *instances,
                            bool *complete) {
    HP_SORT(names, compare_names);
    Dwarf *dwarf = names->count ? dwarf_begin_elf(debug->elf, DWARF_C_READ, NULL) : NULL;
    hp_error *error = walk_units(debug->arena, dwarf, names, instances, complete);
    dwarf_end(dwarf);
    HP_SORT(instances, compare_names);
    return error;
}

static int no_separate_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                            const char *file, const char *link, GElf_Word checksum, char **path) {
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)checksum,
        (void)path;
    return -1;
}

hp_return_kind hp_object_return_kind(const void *file, size_t size, const char *function) {
    /* An object's debug information needs relocating, which libdwfl does for a descriptor. */
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = no_separate_file,
                                             .section_address = dwfl_offline_section_address};
    HP_SCRATCH(scratch);
    Dwfl *session = dwfl_begin(&callbacks);
    int fd = memfd_create("patch", MFD_CLOEXEC);
    Dwfl_Module *module = session && fd >= 0 && write(fd, file, size) == (ssize_t)size
                              ? dwfl_report_offline(session, "patch", "patch", fd)
                              : NULL;
    hp_instances instances = {0};
    Dwarf_Addr bias = 0;
    bool complete = false;
    if (module && dwfl_report_end(session, NULL, NULL) == 0)
        hp_succeeded(walk_units(&scratch, dwfl_module_getdwarf(module, &bias),
                                &(hp_strings){&function, 1, 0}, &instances, &complete));
    else if (!module && fd >= 0)
        close(fd);
    dwfl_end(session);
    return instances.count ? instances.items[0].returns : HP_RETURNS_UNKNOWN;
}

hp_instances hp_instances_named(const hp_instances *all, const char *name) {
    hp_instance *first =
        all->count ? bsearch(&name, all->items, all->count, sizeof *first, compare_names) : NULL;
    hp_instances named = {0};
    if (!first)
        return named;
    while (first > all->items && strcmp(first[-1].name, name) == 0)
        first--;
    named.items = first;
    while (first + named.count < all->items + all->count &&
           strcmp(first[named.count].name, name) == 0)
        named.count++;
    return named;
}
