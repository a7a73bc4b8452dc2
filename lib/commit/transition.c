#include "commit/transition.h"

#include "commit/watch.h"
#include "patch/record/dependencies.h"

#include <string.h>

hp_error *hp_collect_layers(hp_session *session, hp_arena *arena, hp_layers *layers) {
    HP_EACH (record, &session->records) {
        if (!(*record)->is_on && !hp_is_involved(*record))
            continue;
        HP_EACH (site, &(*record)->sites)
            if (hp_site_is_mapped(&session->process, site))
                HP_PUSH(arena, layers, (hp_layer){site->address, *record, .site = site});
    }
    hp_sort_layers(layers);
    return NULL;
}

static hp_error *read_stack(hp_page_copies *copies, const hp_layers *stack) {
    uint8_t found[HP_SITE_MAX] = {0};
    uint64_t address = stack->items[0].address;
    size_t size = stack->items[0].site->size;
    /* The second read is for its message. */
    if (hp_read_some_copied(copies, address, found, size) != size)
        HP_TRY(hp_read(copies->process, address, found, size));
    HP_EACH (layer, stack) {
        /* A patch that is not loaded yet has no links to read. These are what it will start with.
         */
        uint64_t links[] = {layer->site->fallback, layer->site->fallback};
        if (layer->site->gate)
            hp_read_some_copied(copies, layer->site->links, links, sizeof links);
        memcpy(layer->found, found, sizeof found);
        layer->gate_link = links[0];
        layer->wrapper_link = links[1];
    }
    return NULL;
}

static hp_error *take_snapshot(hp_session *session, hp_arena *arena, hp_snapshot *snapshot) {
    hp_layers *layers = &snapshot->layers;
    *snapshot =
        (hp_snapshot){session->arena, &session->records, .is_immediate = session->options.immediate,
                      .keeps_drifted = session->options.keep_drifted};
    HP_TRY(hp_recheck_libraries(session));
    HP_TRY(hp_collect_layers(session, arena, layers));
    HP_SCRATCH(scratch);
    hp_page_copies copies = {&session->process, .arena = &scratch};
    for (size_t at = 0; at < layers->count;) {
        hp_layers stack = hp_stack_at(layers, &layers->items[at]);
        if (hp_stack_is_involved(&stack))
            HP_TRY(read_stack(&copies, &stack));
        at += stack.count;
    }
    return NULL;
}

/* A patch that leads into an unloaded library is harmless only while another one covers it. */
static hp_error *check_uncovered(const hp_layers *layers) {
    for (size_t at = 0; at < layers->count;) {
        hp_layers stack = hp_stack_at(layers, &layers->items[at]);
        const hp_layer *before = hp_top_layer(&stack, HP_APPLIED);
        const hp_layer *after = hp_top_layer(&stack, HP_WANTED);
        const hp_dependency *lost =
            before && after && before != after
                ? hp_lost_dependency(after->record, HP_HOLDS_DESTINATION | HP_HOLDS_IMPORT)
                : NULL;
        if (lost)
            return hp_refuse("that would bring back %s, which relies on %s, and that library has "
                             "been unloaded or replaced; revert %s first",
                             after->record->header.name.text, lost->path.text,
                             after->record->header.name.text);
        at += stack.count;
    }
    return NULL;
}

/* Any running thread can unload a library. So threads are stopped to write to one that can be
 * unloaded, whether for a site or for its cookie. */
static void heed_libraries(hp_session *session, const hp_record *record,
                           hp_transition *transition) {
    HP_EACH (dependency, &record->dependencies) {
        bool holds_site = dependency->roles & HP_HOLDS_SITE;
        if (record->is_wanted && !holds_site)
            hp_notice(
                &session->program,
                "%s leads into %s, which the process can unload; revert it before that happens",
                record->header.name.text, dependency->path.text);
        if (dependency->is_lost && holds_site)
            hp_notice(&session->program,
                      "nothing is written where %s was: it has been unloaded or replaced",
                      dependency->path.text);
        else if (!dependency->is_lost && (holds_site || dependency->lacks_cookie))
            transition->why_stop = hp_format(session->arena, "%s could be unloaded meanwhile",
                                             basename(dependency->path.text));
    }
}

hp_error *hp_plan_transition(hp_session *session, hp_transition *transition) {
    HP_SCRATCH(scratch);
    hp_snapshot snapshot;
    if (transition->purpose == HP_SWEEPING)
        return NULL;
    HP_TRY(take_snapshot(session, &scratch, &snapshot));
    if (transition->purpose == HP_CHANGING) {
        HP_TRY(hp_require_libraries(session));
        HP_TRY(check_uncovered(&snapshot.layers));
    }
    HP_TRY(hp_compute_transition(&snapshot, transition));
    HP_EACH (notice, &transition->notices)
        hp_notice(&session->program, "%s", *notice);
    HP_EACH (record, &session->records)
        if ((*record)->is_on != (*record)->is_wanted)
            heed_libraries(session, *record, transition);
    return NULL;
}

hp_error *hp_plan_settlement(hp_session *session) {
    HP_SCRATCH(scratch);
    hp_snapshot snapshot;
    HP_TRY(take_snapshot(session, &scratch, &snapshot));
    hp_compute_settlement(&snapshot);
    return NULL;
}
