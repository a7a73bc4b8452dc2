#include "commit/outline.h"

#include <string.h>

static hp_error *add_row(hp_arena *arena, hotpatch_site ***tail, hotpatch_site row) {
    HP_NEW(arena, **tail, 1);
    ***tail = row;
    *tail = &(**tail)->next;
    return NULL;
}

#define ADD_ROW(where, what, text)                                                                 \
    HP_TRY(add_row(arena, tail, (hotpatch_site){.place = (where), .kind = (what), .value = (text)}))

static hp_error *list_table(hp_arena *arena, const hp_request *request, hotpatch_site ***tail) {
    const hp_object *object = request->object;
    HP_EACH (edit, &request->edits)
        ADD_ROW(edit->place, hp_site_kind_name(edit->kind), hp_edit_value(arena, edit));
    if (!object)
        return NULL;
    HP_EACH (function, &request->off_stack)
        ADD_ROW(*function, "off-stack", "");
    HP_EACH (symbol, &object->symbols)
        if (symbol->bound_to)
            ADD_ROW(symbol->bound_to, "bind", symbol->name);
    HP_EACH (export, &request->exports)
        ADD_ROW(request->module, "export", export->name);
    HP_EACH (hook, &request->load_hooks)
        ADD_ROW("", "load hook", hp_pointer_name(arena, object, *hook));
    HP_EACH (hook, &request->unload_hooks)
        ADD_ROW("", "unload hook", hp_pointer_name(arena, object, *hook));
    return NULL;
}

static bool has_text(const hp_strings *list, const char *text) {
    HP_EACH (known, list)
        if (strcmp(*known, text) == 0)
            return true;
    return false;
}

static hp_error *add_new(hp_arena *arena, hp_strings *all, const hp_strings *more) {
    const hp_strings earlier = *all;
    HP_EACH (text, more)
        if (!has_text(&(hp_strings){all->items, earlier.count, 0}, *text))
            HP_PUSH(arena, all, *text);
    return NULL;
}

static hp_error *sum_up(hp_arena *arena, const hp_bundle *bundle, hotpatch_patch *patch) {
    const hp_request *first = bundle->items;
    hp_strings cves = {0};
    hp_strings open_fixes = {0};
    hp_strings fixes = {0};
    hp_strings imports = {0};
    hotpatch_site **sites = &patch->sites;
    *patch = (hotpatch_patch){.name = first->name,
                              .description = first->description,
                              .hash = hp_hex(arena, first->hash, sizeof first->hash, ""),
                              .module = first->module,
                              .build_id = first->build_id,
                              .is_rebuilt = first->is_rebuilt,
                              .marks = bundle->count == 1 ? first->marks : NULL};
    HP_EACH (request, bundle) {
        HP_TRY(add_new(arena, &cves, &request->cves));
        HP_TRY(add_new(arena, &open_fixes, &request->open_fixes));
        HP_TRY(add_new(arena, &fixes, &request->fixes));
        HP_TRY(list_table(arena, request, &sites));
        if (!request->object)
            continue;
        HP_EACH (symbol, &request->object->symbols)
            if (hp_is_wanted_by_name(symbol))
                HP_PUSH(arena, &imports, symbol->name);
    }
    HP_TRY(hp_link_texts(arena, &cves, &patch->cves));
    HP_TRY(hp_link_texts(arena, &open_fixes, &patch->open_fixes));
    HP_TRY(hp_link_texts(arena, &fixes, &patch->fixes));
    return hp_link_texts(arena, &imports, &patch->imports);
}

hp_error *hp_outline_request(hp_arena *arena, const hp_request *request, hotpatch_patch *patch) {
    hp_request only = *request;
    return sum_up(arena, &(hp_bundle){&only, 1, 0}, patch);
}

hp_error *hp_outline_bundle(hp_arena *arena, const hp_bundle *bundle, hotpatch_patch *patch) {
    HP_TRY(sum_up(arena, bundle, patch));
    hotpatch_patch **tail = &patch->modules;
    for (size_t i = 0; bundle->count > 1 && i < bundle->count; i++) {
        HP_NEW(arena, *tail, 1);
        HP_TRY(hp_outline_request(arena, &bundle->items[i], *tail));
        tail = &(*tail)->next;
    }
    return NULL;
}

hotpatch_site hp_outline_site(const hp_site *site) {
    return (hotpatch_site){.place = site->place.text,
                           .kind = hp_site_kind_name(site->kind),
                           .address = site->address,
                           .value = site->value.text};
}

const char *hp_fact_text(const hp_record *record, hp_fact_kind kind) {
    HP_EACH (fact, &record->facts)
        if (fact->kind == kind)
            return fact->value.text;
    return NULL;
}

static hp_error *link_facts(hp_arena *arena, const hp_record *record, hp_fact_kind kind,
                            hotpatch_text **list) {
    hp_strings texts = {0};
    HP_EACH (fact, &record->facts)
        if (fact->kind == kind)
            HP_PUSH(arena, &texts, fact->value.text);
    return hp_link_texts(arena, &texts, list);
}

hp_error *hp_outline_record(hp_arena *arena, const hp_record *record, hotpatch_patch *patch) {
    const hp_header *header = &record->header;
    const char *marks = hp_fact_text(record, HP_FACT_REBUILT);
    /* Before version 3, a record does not say how its patch was made. */
    bool may_be_rebuilt = header->version && header->version < 3;
    hotpatch_site **sites = &patch->sites;
    *patch = (hotpatch_patch){.name = header->name.text,
                              .description = header->description.text,
                              .hash = hp_hex(arena, header->hash, sizeof header->hash, ""),
                              .applied_at = header->status.applied_at,
                              .module = hp_fact_text(record, HP_FACT_MODULE),
                              .build_id = hp_fact_text(record, HP_FACT_BUILD_ID),
                              .is_rebuilt = marks || may_be_rebuilt,
                              .marks = marks && *marks ? marks : NULL};
    HP_EACH (site, &record->sites)
        HP_TRY(add_row(arena, &sites, hp_outline_site(site)));
    HP_TRY(link_facts(arena, record, HP_FACT_CVE, &patch->cves));
    HP_TRY(link_facts(arena, record, HP_FACT_OPEN_FIX, &patch->open_fixes));
    return link_facts(arena, record, HP_FACT_FIX, &patch->fixes);
}
