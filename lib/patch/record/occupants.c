#include "patch/record/occupants.h"

#include "program/shape.h"

#include <string.h>

hp_fact hp_occupant_fact(hp_program *program, hp_fact_kind kind, const hp_generated *code,
                         bool with_shape) {
    return (hp_fact){.kind = (uint16_t)kind,
                     .is_registered = code->is_registered,
                     .has_shape = with_shape,
                     .shape = with_shape ? hp_shape_of(program, code->range) : 0,
                     .value = {hp_format(program->arena, "%s", code->name)},
                     .range = code->range,
                     .identity = code->identity};
}

bool hp_has_occupants(const hp_record *record) {
    HP_EACH (fact, &record->facts)
        if (hp_is_occupant(fact))
            return true;
    return false;
}

static bool is_same(const hp_fact *fact, const hp_generated *code) {
    return code->range.start == fact->range.start && code->range.end == fact->range.end &&
           strcmp(code->name, fact->value.text) == 0;
}

/* The code itself if it is still published; else something that lies there now, or NULL. */
static const hp_generated *occupant_of(hp_program *program, const hp_fact *fact) {
    const hp_publications *live = &hp_generated_code(program)->live;
    const hp_generated *other = hp_generated_at(program, fact->range.start);
    for (size_t i = HP_RANK(live, fact->range.start - 1); i < HP_RANK(live, fact->range.end - 1);
         i++) {
        other = &live->items[i];
        if (is_same(fact, other))
            break;
    }
    return other;
}

const char *hp_occupant_fate(hp_program *program, const hp_fact *fact) {
    const hp_generated *now = occupant_of(program, fact);
    if (now && !is_same(fact, now))
        return hp_format(program->arena, "evicted: " HP_JIT_PREFIX "%s lies there now", now->name);
    /* A forked child has no perf map of its own, and still has the code. */
    if (!now && (fact->is_registered || !hp_mapping_at(program->process, fact->range.start)))
        return "evicted: the runtime has freed it";
    if (fact->has_shape && hp_shape_of(program, fact->range) != fact->shape)
        return "rewritten by the runtime";
    return NULL;
}

const hp_generated *hp_later_copy(hp_program *program, const hp_record *record,
                                  const hp_fact *fact) {
    hp_generated_list copies = {0};
    hp_ignore(hp_generated_named(program, fact->value.text, &copies));
    HP_EACH (copy, &copies) {
        bool is_known = (*copy)->is_superseded || (*copy)->is_data;
        HP_EACH (other, &record->facts)
            is_known = is_known || (other->kind == HP_FACT_METHOD &&
                                    other->range.start == (*copy)->range.start);
        if (!is_known)
            return *copy;
    }
    return NULL;
}

/* Whether the site's bytes prove that it is still ours. A jump or call to our destination does; a
 * constant could be equal by chance. */
static bool is_unmistakable(const hp_process *process, const hp_site *site) {
    uint8_t found[HP_SITE_MAX];
    return (site->gate || site->destination) && hp_is_code_kind(site->kind) &&
           hp_read_some(process, site->address, found, site->size) == site->size &&
           (memcmp(found, site->patched, site->size) == 0 ||
            (site->gate && memcmp(found, site->gated, site->size) == 0));
}

void hp_mark_evicted(hp_program *program, hp_record *record) {
    HP_EACH (fact, &record->facts) {
        const hp_generated *now = fact->kind == HP_FACT_HOST ? occupant_of(program, fact) : NULL;
        bool is_taken = now && !is_same(fact, now);
        if (fact->kind != HP_FACT_HOST ||
            !((now && now->identity != fact->identity) || hp_occupant_fate(program, fact)))
            continue;
        HP_EACH (site, &record->sites)
            if (hp_contains(fact->range, site->address) &&
                (is_taken || !is_unmistakable(program->process, site)))
                site->flags |= HP_SITE_EVICTED;
    }
}
