/* What a patch's record says about the patch, for later requests. */
#include "elf/variables.h"
#include "patch/checks/names.h"
#include "patch/layout/layout.h"
#include "patch/request/relation.h"

#include <stdlib.h>
#include <string.h>

static hp_range range_of(const hp_link *link, uint32_t symbol) {
    return hp_span(hp_link_address(link, (hp_pointer){symbol, 0}),
                   link->object->symbols.items[symbol].size);
}

static hp_error *describe_code(const hp_blueprint *blueprint, hp_record *record) {
    hp_arena *arena = blueprint->program->arena;
    const hp_link *link = blueprint->link;
    for (uint32_t i = 0; i < link->object->symbols.count; i++) {
        const hp_object_symbol *symbol = &link->object->symbols.items[i];
        hp_range range = range_of(link, i);
        if (symbol->type == STT_FUNC && symbol->section)
            HP_PUSH(arena, &record->functions, (hp_label){range, symbol->name});
        if (link->symbols[i].binding.is_bound &&
            range.start == HP_CONTROL_FIELD(record, shadow_root))
            record->header.holds_shadow_root = true;
    }
    HP_SORT(&record->functions, hp_compare_starts);
    HP_EACH (hook, &blueprint->request->unload_hooks)
        HP_PUSH(arena, &record->unload_hooks, hp_link_address(link, *hook));
    return NULL;
}

static hp_error *describe_variables(const hp_blueprint *blueprint, hp_record *record) {
    hp_arena *arena = blueprint->program->arena;
    const hp_link *link = blueprint->link;
    for (uint32_t i = 0; i < link->object->symbols.count; i++) {
        const hp_object_symbol *symbol = &link->object->symbols.items[i];
        if (!hp_is_object_variable(link->object, symbol) || link->symbols[i].binding.is_bound)
            continue;
        HP_PUSH(arena, &record->facts,
                (hp_fact){HP_FACT_VARIABLE, .value = {symbol->name}, .range = range_of(link, i)});
        if (blueprint->types[i])
            HP_PUSH(arena, &record->facts, (hp_fact){HP_FACT_TYPE, .value = {blueprint->types[i]}});
    }
    return NULL;
}

/* One of the patch's functions, and the program's function whose place it takes. */
typedef struct {
    const char *name;
    uint64_t replaces;
} replacement;

typedef HP_VECTOR(replacement) replacements;

static int compare_replacements(const void *a, const void *b) {
    return strcmp(((const replacement *)a)->name, ((const replacement *)b)->name);
}

static hp_error *list_replacements(hp_arena *arena, const hp_blueprint *blueprint,
                                   replacements *all) {
    HP_EACH (planned, blueprint->sites) {
        const hp_object_symbol *function =
            hp_is_entry(planned) && planned->values.first.in_patch
                ? hp_object_pointee(blueprint->request->object, planned->values.first.pointer)
                : NULL;
        if (!function)
            continue;
        HP_PUSH(arena, all, (replacement){function->name, planned->function.range.start});
        const char *plain = function->is_global ? NULL : hp_unqualified_name(arena, function->name);
        if (plain)
            HP_PUSH(arena, all, (replacement){plain, planned->function.range.start});
    }
    HP_SORT(all, compare_replacements);
    return NULL;
}

static bool is_load_hook(const hp_blueprint *blueprint, uint64_t address) {
    HP_EACH (hook, &blueprint->request->load_hooks)
        if (hp_link_address(blueprint->link, *hook) == address)
            return true;
    return false;
}

/* A later patch must know these copies, and by then the patch file may be gone. */
static hp_error *add_inlined_copies(const hp_blueprint *blueprint, hp_record *record) {
    HP_SCRATCH(scratch);
    hp_arena *arena = blueprint->program->arena;
    replacements all = {0};
    if (!blueprint->inlining->is_complete)
        HP_PUSH(arena, &record->facts, (hp_fact){HP_FACT_NO_DEBUG_INFO, .value = {""}});
    if (blueprint->inlining->copies.count)
        HP_TRY(list_replacements(&scratch, blueprint, &all));
    HP_EACH (copy, &blueprint->inlining->copies) {
        hp_range host = range_of(blueprint->link, copy->host);
        const replacement *found = all.count
                                       ? bsearch(&(replacement){copy->name, 0}, all.items,
                                                 all.count, sizeof *found, compare_replacements)
                                       : NULL;
        if (!is_load_hook(blueprint, host.start))
            HP_PUSH(arena, &record->facts,
                    (hp_fact){HP_FACT_INLINED, .value = {copy->name}, .range = host,
                              .identity = found ? found->replaces : 0});
    }
    return NULL;
}

static hp_error *describe_constructors(const hp_blueprint *blueprint, hp_record *record) {
    const hp_request *request = blueprint->request;
    if (!request->object || !hp_is_update(&(hotpatch_patch){.marks = request->marks}))
        return NULL;
    HP_EACH (section, &request->object->sections) {
        for (size_t i = 0; section->holds_constructors && i < section->relocations.count; i++) {
            const hp_relocation *entry = &section->relocations.items[i];
            uint64_t address =
                hp_link_address(blueprint->link, (hp_pointer){entry->symbol, entry->addend});
            HP_PUSH(blueprint->program->arena, &record->facts,
                    (hp_fact){HP_FACT_CONSTRUCTOR, .value = {""}, .identity = address});
        }
    }
    return NULL;
}

static hp_error *describe_fixes(const hp_blueprint *blueprint, hp_record *record) {
    hp_arena *arena = blueprint->program->arena;
    const hp_request *request = blueprint->request;
    if (request->is_rebuilt)
        HP_PUSH(arena, &record->facts,
                (hp_fact){HP_FACT_REBUILT, .value = {request->marks ? request->marks : ""}});
    HP_EACH (fix, &request->fixes)
        HP_PUSH(arena, &record->facts, (hp_fact){HP_FACT_FIX, .value = {*fix}});
    HP_EACH (fix, &request->open_fixes)
        HP_PUSH(arena, &record->facts, (hp_fact){HP_FACT_OPEN_FIX, .value = {*fix}});
    HP_EACH (export, &request->exports)
        HP_PUSH(arena, &record->facts,
                (hp_fact){HP_FACT_EXPORT, .value = {export->name},
                          .identity = hp_link_address(blueprint->link, export->pointer)});
    return describe_constructors(blueprint, record);
}

hp_error *hp_describe_patch(const hp_blueprint *blueprint, hp_record *record) {
    hp_arena *arena = blueprint->program->arena;
    const hp_request *request = blueprint->request;
    if (request->build_id) {
        HP_PUSH(arena, &record->facts, (hp_fact){HP_FACT_MODULE, .value = {request->module}});
        HP_PUSH(arena, &record->facts, (hp_fact){HP_FACT_BUILD_ID, .value = {request->build_id}});
    }
    HP_EACH (cve, &request->cves)
        HP_PUSH(arena, &record->facts, (hp_fact){HP_FACT_CVE, .value = {*cve}});
    HP_EACH (fact, blueprint->facts)
        HP_PUSH(arena, &record->facts, *fact);
    HP_EACH (text, &blueprint->program->standing_notices)
        HP_PUSH(arena, &record->facts, (hp_fact){HP_FACT_NOTED, .value = {*text}});
    if (!request->object)
        return NULL;
    HP_TRY(describe_variables(blueprint, record));
    HP_TRY(describe_fixes(blueprint, record));
    HP_TRY(describe_code(blueprint, record));
    return add_inlined_copies(blueprint, record);
}
