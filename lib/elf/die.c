#include "elf/die.h"

#include "elf/debug_links.h"

#include <elfutils/libdwelf.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_NESTING = 512
};

const char *hp_die_string(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

Dwarf_Word hp_die_number(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0 ? value : 0;
}

hp_return_kind hp_die_return_kind(Dwarf_Die *function) {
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
    Dwarf_Word encoding = hp_die_number(&type, DW_AT_encoding);
    if (tag == DW_TAG_base_type && encoding == DW_ATE_float)
        return HP_RETURNS_FLOAT;
    bool scalar = tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
                  tag == DW_TAG_enumeration_type ||
                  (tag == DW_TAG_base_type && encoding != DW_ATE_complex_float);
    if (!scalar)
        return HP_RETURNS_AGGREGATE;
    return dwarf_bytesize(&type) > 8 ? HP_RETURNS_WIDE_INTEGER : HP_RETURNS_INTEGER;
}

bool hp_die_type(Dwarf_Die *holder, Dwarf_Die *type) {
    Dwarf_Attribute attribute;
    if (!dwarf_formref_die(dwarf_attr_integrate(holder, DW_AT_type, &attribute), type) ||
        dwarf_peel_type(type, type) != 0)
        return false;
    /* With -fdebug-types-section, a stub stands for the type in another unit. */
    return !dwarf_attr(type, DW_AT_signature, &attribute) || dwarf_formref_die(&attribute, type);
}

uint64_t hp_die_size(Dwarf_Die *type) {
    Dwarf_Word size = 0;
    return dwarf_aggregate_size(type, &size) == 0 ? size : 0;
}

/* DWARF 2 gives a member's offset as an expression, which libdw makes of a constant too. */
bool hp_die_is_reversed(Dwarf_Die *type) {
    Dwarf_Word foreign = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? DW_END_big : DW_END_little;
    return hp_die_number(type, DW_AT_endianity) == foreign && hp_die_size(type) > 1;
}

uint64_t hp_die_member_offset(Dwarf_Die *member) {
    Dwarf_Attribute attribute;
    Dwarf_Op *steps = NULL;
    size_t count = 0;
    if (!dwarf_attr(member, DW_AT_data_member_location, &attribute))
        return 0;
    if (dwarf_getlocation(&attribute, &steps, &count) == 0 && count == 1 &&
        steps->atom == DW_OP_plus_uconst)
        return steps->number;
    return hp_die_number(member, DW_AT_data_member_location);
}

static void end_dwarf(void *dwarf) {
    dwarf_end(dwarf);
}

static bool links_to_alternate(Dwarf *dwarf) {
    const char *path = NULL;
    const void *id = NULL;
    return dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &id) != 0;
}

/* Without `alternate`, NULL for DWARF that would make libdw look for one. */
static Dwarf *open_dwarf(hp_image *image, Dwarf *alternate) {
    hp_alternate_link link;
    if (image->dwarf || (!alternate && hp_image_alternate_link(image, &link)))
        return image->dwarf;
    Dwarf *dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
    if (!dwarf || !hp_succeeded(hp_defer(image->arena, end_dwarf, dwarf)) ||
        (!alternate && links_to_alternate(dwarf)))
        return NULL;
    if (alternate)
        dwarf_setalt(dwarf, alternate);
    return image->dwarf = dwarf;
}

Dwarf *hp_image_dwarf(const hp_image *image) {
    return open_dwarf((hp_image *)image,
                      image->alternate ? open_dwarf(image->alternate, NULL) : NULL);
}

hp_error *hp_walk_dies(const Dwarf_Die *top, hp_die_visitor *visit, void *context, bool *complete) {
    Dwarf_Die path[MAX_NESTING] = {*top};
    size_t depth = 0;
    do {
        HP_TRY(visit(&path[depth], context));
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

static int no_separate_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                            const char *file, const char *link, GElf_Word checksum, char **path) {
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)checksum,
        (void)path;
    return -1;
}

static void end_session(void *session) {
    dwfl_end(session);
}

Dwfl_Module *hp_open_object_dwarf(hp_arena *arena, const void *file, size_t size) {
    /* An object's debug information needs relocating, which libdwfl does for a descriptor. */
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = no_separate_file,
                                             .section_address = dwfl_offline_section_address};
    Dwfl *session = dwfl_begin(&callbacks);
    if (!session || !hp_succeeded(hp_defer(arena, end_session, session)))
        return NULL;
    int fd = memfd_create("object", MFD_CLOEXEC);
    Dwfl_Module *module = fd >= 0 && write(fd, file, size) == (ssize_t)size
                              ? dwfl_report_offline(session, "object", "object", fd)
                              : NULL;
    if (!module && fd >= 0)
        close(fd);
    if (!module || dwfl_report_end(session, NULL, NULL) != 0)
        return NULL;
    Dwarf_Addr bias = 0;
    Dwarf *dwarf = dwfl_module_getdwarf(module, &bias);
    return dwarf && links_to_alternate(dwarf) ? NULL : module;
}
