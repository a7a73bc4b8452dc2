#include "program/lifetime.h"

#include "base/clock.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <zlib.h>

/* A cookie's top 16 bits are "HP", which tells it from whatever a linker left there. */
#define COOKIE_TAG (UINT64_C(0x4850) << 48)
#define COOKIE_RANDOM_BITS ((UINT64_C(1) << 48) - 1)

/* The module that a DT_NEEDED entry stands for. NULL if none or several have that name. */
static hp_module *needed_module(const hp_program *program, const char *needed) {
    hp_module *found = NULL;
    HP_EACH (module, &program->modules) {
        const char *soname = module->image->soname;
        if (soname ? strcmp(soname, needed) != 0 : strcmp(module->name, basename(needed)) != 0)
            continue;
        if (found)
            return NULL;
        found = module;
    }
    return found;
}

static hp_error *find_permanent_modules(hp_program *program) {
    HP_SCRATCH(scratch);
    hp_module_list found = {0};
    hp_module_list from_start = {0};
    HP_TRY(hp_list_before_linker(program, &from_start));
    HP_EACH (module, &program->modules)
        module->is_permanent = module->is_executable || module->is_interpreter || module->is_vdso ||
                               module->image->never_unloads;
    HP_EACH (module, &from_start)
        (*module)->is_permanent = true;
    HP_EACH (module, &program->modules)
        if (module->is_permanent)
            HP_PUSH(&scratch, &found, module);
    for (size_t i = 0; i < found.count; i++) {
        HP_EACH (name, &found.items[i]->image->needed) {
            hp_module *needed = needed_module(program, *name);
            if (!needed || needed->is_permanent)
                continue;
            needed->is_permanent = true;
            HP_PUSH(&scratch, &found, needed);
        }
    }
    program->knows_permanent_modules = true;
    return NULL;
}

hp_error *hp_module_is_permanent(hp_program *program, const hp_module *module, bool *is_permanent) {
    if (!module->is_executable && !program->knows_permanent_modules)
        HP_TRY(find_permanent_modules(program));
    *is_permanent = module->is_executable || module->is_permanent;
    return NULL;
}

static int64_t nanoseconds(struct statx_timestamp time) {
    return (int64_t)((uint64_t)time.tv_sec * HP_SECOND + time.tv_nsec);
}

hp_error *hp_stamp_file(int fd, hp_file_stamp *stamp) {
    struct statx file;
    /* With DONT_SYNC, NFS and FUSE answer from their cache. */
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &file) != 0)
        return hp_fail_errno("cannot examine the file");
    *stamp = (hp_file_stamp){.device = makedev(file.stx_dev_major, file.stx_dev_minor),
                             .inode = file.stx_ino,
                             .size = file.stx_size,
                             .link_count = file.stx_nlink,
                             .modified_ns = nanoseconds(file.stx_mtime),
                             .changed_ns = nanoseconds(file.stx_ctime)};
    return NULL;
}

/* `cp -p` puts the old mtime back, so ctime counts too. But deleting a file also changes its ctime,
 * and leaves the module as it is. */
static bool has_same_contents(int fd, const hp_file_stamp *earlier) {
    hp_file_stamp now = {0};
    return hp_succeeded(hp_stamp_file(fd, &now)) && now.device == earlier->device &&
           now.inode == earlier->inode && now.size == earlier->size &&
           now.modified_ns == earlier->modified_ns &&
           (now.changed_ns == earlier->changed_ns || now.link_count < earlier->link_count);
}

const char *hp_mapped_path(hp_arena *arena, const hp_mapping *mapping) {
    static const char deleted[] = " (deleted)";
    size_t length = strlen(mapping->path);
    if (length >= sizeof deleted &&
        strcmp(mapping->path + length + 1 - sizeof deleted, deleted) == 0)
        length -= sizeof deleted - 1;
    return hp_format(arena, "%.*s", (int)length, mapping->path);
}

bool hp_has_build_id_of_image(const hp_process *process, const hp_module *module) {
    HP_SCRATCH(scratch);
    hp_range note = module->image->build_id_at;
    size_t size = hp_size(note);
    size_t available = 0;
    if (size == 0)
        return true;
    const uint8_t *stored = hp_image_bytes(module->image, note.start, &available);
    uint8_t *mapped = stored && available >= size ? hp_allocate(&scratch, size, 1) : NULL;
    return mapped && hp_read_some(process, module->bias + note.start, mapped, size) == size &&
           memcmp(mapped, stored, size) == 0;
}

/* Gives the value that is in the cookie's place now, and a checksum of the entries before it. */
static hp_error *read_cookie(const hp_program *program, const hp_module *module, hp_cookie *cookie,
                             uint32_t *checksum) {
    HP_SCRATCH(scratch);
    const Elf64_Phdr *segment = hp_image_segment(module->image, PT_DYNAMIC);
    hp_dynamic_entries entries;
    HP_TRY(hp_read_dynamic_section(program, module, &scratch, &entries));
    *cookie = (hp_cookie){0};
    *checksum = 0;
    if (!entries.count)
        return NULL;
    size_t size = (entries.count - 1) * sizeof(Elf64_Dyn);
    *cookie = (hp_cookie){module->bias + segment->p_vaddr + size + offsetof(Elf64_Dyn, d_un),
                          entries.items[entries.count - 1].d_un.d_val};
    *checksum = (uint32_t)crc32_z(0, (const uint8_t *)entries.items, size);
    return NULL;
}

hp_error *hp_module_changed(const char *path) {
    return hp_fail(HOTPATCH_BUSY, "%s was unloaded or replaced during the command; run it again",
                   path);
}

hp_error *hp_note_identity(hp_program *program, hp_module *module) {
    hp_module_identity *identity = NULL;
    bool is_certain = false;
    if (module->identity)
        return NULL;
    HP_NEW(program->arena, identity, 1);
    identity->file = hp_open_mapped_file(program->process, &module->code, &is_certain);
    if (identity->file >= 0)
        HP_TRY(hp_defer_close(program->arena, identity->file));
    if (identity->file < 0 || !has_same_contents(identity->file, &module->stamp))
        return hp_module_changed(module->path);
    HP_TRY(read_cookie(program, module, &identity->cookie, &identity->dynamic_checksum));
    if (identity->cookie.address && (identity->cookie.value & ~COOKIE_RANDOM_BITS) != COOKIE_TAG) {
        uint64_t random = 0;
        if (getrandom(&random, sizeof random, 0) != sizeof random)
            return hp_fail_errno("cannot get a random number");
        identity->cookie.value = COOKIE_TAG | (random & COOKIE_RANDOM_BITS);
    }
    module->identity = identity;
    return NULL;
}

bool hp_has_cookie(const hp_process *process, hp_cookie cookie) {
    uint64_t found = 0;
    return cookie.address &&
           hp_read_some(process, cookie.address, &found, sizeof found) == sizeof found &&
           found == cookie.value;
}

/* We keep the file open, so its inode number cannot have gone to another file. */
static bool is_mapped_as_before(const hp_module *module, const hp_mappings *mappings) {
    HP_SCRATCH(scratch);
    const hp_mapping *before = &module->code;
    size_t rank = HP_RANK(mappings, before->range.start);
    const hp_mapping *now = rank ? &mappings->items[rank - 1] : NULL;
    return now && hp_contains(now->range, before->range.start) && now->inode == before->inode &&
           now->protection & PROT_EXEC && !now->is_shared &&
           now->range.start - now->offset == before->range.start - before->offset &&
           strcmp(hp_mapped_path(&scratch, now), module->path) == 0;
}

bool hp_module_is_unchanged(const hp_program *program, const hp_module *module,
                            const hp_mappings *mappings) {
    const hp_module_identity *identity = module->identity;
    hp_cookie cookie = {0};
    uint32_t checksum = 0;
    /* glibc relocates the dynamic section, so its checksum also shows a load that is half done. */
    return identity && is_mapped_as_before(module, mappings) &&
           has_same_contents(identity->file, &module->stamp) &&
           hp_has_build_id_of_image(program->process, module) &&
           hp_succeeded(read_cookie(program, module, &cookie, &checksum)) &&
           cookie.address == identity->cookie.address && checksum == identity->dynamic_checksum;
}
