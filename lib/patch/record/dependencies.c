#include "patch/record/dependencies.h"

#include "base/debug.h"

#include <inttypes.h>
#include <zlib.h>

/* `roles` has an entry for each module. */
static void add_role(const hp_program *program, uint8_t *roles, uint64_t address, uint8_t role) {
    const hp_module *module = hp_module_at(program, address);
    if (module)
        roles[module - program->modules.items] |= role;
}

static void add_roles_of_site(const hp_program *program, uint8_t *roles, const hp_site *site) {
    add_role(program, roles, site->address, HP_HOLDS_SITE);
    add_role(program, roles, site->destination, HP_HOLDS_DESTINATION);
    /* A pair has two pointers, and a pointer may have been given as a plain number. */
    for (size_t at = 0; !hp_is_code_kind(site->kind) && at + sizeof(uint64_t) <= site->size;
         at += sizeof(uint64_t))
        add_role(program, roles, hp_load(site->patched + at, sizeof(uint64_t)),
                 HP_HOLDS_DESTINATION);
}

static void add_roles_of_link(const hp_program *program, uint8_t *roles, const hp_link *link) {
    for (size_t i = 0; i < link->object->symbols.count; i++) {
        const hp_binding *binding = &link->symbols[i].binding;
        if (binding->is_bound && !binding->is_own_control)
            add_role(program, roles, binding->tls_owner ? binding->tls_owner : binding->address,
                     HP_HOLDS_IMPORT);
    }
}

static bool was_ever_applied(const hp_record *record) {
    return record->is_on || record->header.status.intent || record->header.status.was_reverted;
}

static bool is_cookie_of_applied_patch(const hp_records *records, uint64_t value) {
    HP_EACH (record, records)
        HP_EACH (dependency, &(*record)->dependencies)
            if (dependency->cookie.value == value && was_ever_applied(*record))
                return true;
    return false;
}

/* An apply that timed out leaves a record whose cookie was never written. Taking that cookie over
 * lets the next try reuse the record's memory. */
static void take_over_unwritten_cookie(const hp_records *others, const hp_dependency *dependency,
                                       hp_cookie *cookie) {
    HP_EACH (record, others)
        HP_EACH (earlier, &(*record)->dependencies)
            if (earlier->cookie.address == cookie->address &&
                earlier->file_checksum == dependency->file_checksum && !was_ever_applied(*record) &&
                !is_cookie_of_applied_patch(others, earlier->cookie.value))
                cookie->value = earlier->cookie.value;
}

static hp_error *describe_dependency(hp_program *program, const hp_records *others,
                                     hp_module *module, hp_dependency *dependency) {
    bool is_first_look = !module->identity;
    HP_TRY(hp_note_identity(program, module));
    dependency->range = module->range;
    dependency->inode = module->code.inode;
    dependency->file_checksum = crc32_z(0, (const uint8_t *)&module->stamp, sizeof module->stamp);
    dependency->path.text = module->path;
    dependency->lacks_cookie = !hp_has_cookie(program->process, module->identity->cookie);
    if (dependency->lacks_cookie && is_first_look)
        take_over_unwritten_cookie(others, dependency, &module->identity->cookie);
    dependency->cookie = module->identity->cookie;
    return NULL;
}

hp_error *hp_collect_dependencies(hp_program *program, const hp_records *others,
                                  const hp_link *link, hp_record *record) {
    HP_SCRATCH(scratch);
    uint8_t *roles = NULL;
    HP_NEW(&scratch, roles, program->modules.count);
    HP_EACH (site, &record->sites)
        add_roles_of_site(program, roles, site);
    if (link)
        add_roles_of_link(program, roles, link);
    HP_EACH (module, &program->modules) {
        hp_dependency dependency = {.roles = roles[module - program->modules.items]};
        bool is_permanent = true;
        if (dependency.roles)
            HP_TRY(hp_module_is_permanent(program, module, &is_permanent));
        if (is_permanent)
            continue;
        HP_TRY(describe_dependency(program, others, module, &dependency));
        HP_PUSH(program->arena, &record->dependencies, dependency);
    }
    return NULL;
}

bool hp_has_same_dependencies(const hp_record *older, const hp_record *newer) {
    if (older->dependencies.count != newer->dependencies.count)
        return false;
    for (size_t i = 0; i < older->dependencies.count; i++) {
        const hp_dependency *a = &older->dependencies.items[i];
        const hp_dependency *b = &newer->dependencies.items[i];
        if (a->range.start != b->range.start || a->cookie.value != b->cookie.value ||
            (!a->cookie.address && a->file_checksum != b->file_checksum))
            return false;
    }
    return true;
}

/* The zones there go too: a revert must not wait for a thread in whatever took their place. */
static void lose(hp_record *record, hp_dependency *dependency) {
    size_t kept = 0;
    dependency->is_lost = true;
    HP_EACH (site, &record->sites)
        if (hp_contains(dependency->range, site->address))
            site->flags |= HP_SITE_UNLOADED;
    HP_EACH (zone, &record->zones)
        if (!hp_covers(dependency->range, zone->range))
            record->zones.items[kept++] = *zone;
    record->zones.count = kept;
}

static bool has_same_inode(const hp_process *process, const hp_dependency *dependency) {
    const hp_mapping *mapping = hp_mapping_at(process, dependency->range.start);
    return mapping && mapping->inode == dependency->inode;
}

void hp_find_lost_dependencies(const hp_process *process, hp_record *record) {
    HP_EACH (dependency, &record->dependencies)
        if (dependency->cookie.address ? !hp_has_cookie(process, dependency->cookie)
                                       : !has_same_inode(process, dependency))
            lose(record, dependency);
}

/* `now` is a copy of the process, which gets its own mappings when they are first needed. */
static hp_error *is_still_loaded(const hp_program *program, hp_process *now,
                                 hp_dependency *dependency, bool *is_loaded) {
    *is_loaded = hp_has_cookie(now, dependency->cookie);
    if (*is_loaded)
        dependency->lacks_cookie = false;
    if (dependency->cookie.address && !dependency->lacks_cookie)
        return *is_loaded ? NULL : hp_process_check(now);
    if (!now->mappings.count)
        HP_TRY(hp_reload_mappings(now));
    const hp_module *module = hp_module_at(program, dependency->range.start);
    *is_loaded = dependency->lacks_cookie
                     ? module && hp_module_is_unchanged(program, module, &now->mappings)
                     : has_same_inode(now, dependency);
    return NULL;
}

hp_error *hp_recheck_dependencies(const hp_program *program, hp_record *record,
                                  const hp_dependency **newly_lost) {
    HP_SCRATCH(scratch);
    hp_process now = *program->process;
    now.arena = &scratch;
    now.mappings = (hp_mappings){0};
    HP_EACH (dependency, &record->dependencies) {
        bool is_loaded = true;
        if (!dependency->is_lost)
            HP_TRY(is_still_loaded(program, &now, dependency, &is_loaded));
        if (is_loaded)
            continue;
        hp_debug("%s, which %s relies on, has been unloaded or replaced", dependency->path.text,
                 record->header.name.text);
        lose(record, dependency);
        *newly_lost = dependency;
    }
    return NULL;
}

hp_error *hp_write_cookies(const hp_process *process, hp_record *record) {
    HP_EACH (dependency, &record->dependencies) {
        const hp_cookie *cookie = &dependency->cookie;
        if (!dependency->lacks_cookie || dependency->is_lost || !cookie->address)
            continue;
        HP_TRY(hp_write_verified(process, cookie->address, &cookie->value, sizeof cookie->value));
        dependency->lacks_cookie = false;
        hp_debug("gave %s a cookie at %#" PRIx64 ", to notice if it is unloaded",
                 dependency->path.text, cookie->address);
    }
    return NULL;
}

const hp_dependency *hp_lost_dependency(const hp_record *record, unsigned roles) {
    HP_EACH (dependency, &record->dependencies)
        if (dependency->is_lost && dependency->roles & roles)
            return dependency;
    return NULL;
}
