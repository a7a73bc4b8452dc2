#include "commit/admission.h"

#include "base/debug.h"
#include "commit/earlier_updates.h"
#include "commit/outline.h"
#include "commit/patch_code.h"
#include "commit/report.h"
#include "patch/checks/checks.h"
#include "patch/request/relation.h"

#include <string.h>

static bool has_build(const hp_program *program, const hp_request *request) {
    HP_EACH (module, &program->modules)
        if (!request->build_id || strcmp(module->image->build_id, request->build_id) == 0)
            return true;
    return !request->build_id;
}

static bool has_module_named(const hp_program *program, const char *name) {
    HP_EACH (module, &program->modules)
        if (hp_module_is_called(module, name))
            return true;
    return false;
}

hp_error *hp_choose_modules(hp_session *session, hp_bundle *bundle) {
    hp_program *program = &session->program;
    const hp_request *nearest = bundle->items;
    hp_bundle chosen = {0};
    HP_EACH (request, bundle) {
        if (has_build(program, request)) {
            HP_PUSH(session->arena, &chosen, *request);
        } else if (has_module_named(program, request->module)) {
            nearest = request;
        } else {
            hp_debug("the process has not loaded %s", request->module);
        }
    }
    if (!chosen.count)
        return hp_check_pin(program, nearest);
    HP_EACH (request, bundle)
        if (!has_build(program, request) && has_module_named(program, request->module))
            hp_notice(program, "%s stays unpatched: the process runs another build of it than %s",
                      request->module, request->build_id);
    *bundle = chosen;
    return NULL;
}

static bool is_from_same_file(const hp_record *record, const uint8_t *hash) {
    return memcmp(record->header.hash, hash, HP_HASH_SIZE) == 0;
}

/* A patch that is applied, as it is found in the target. */
typedef struct {
    hp_record *record;
    hotpatch_patch found;
} applied_patch;

typedef HP_VECTOR(applied_patch) applied_patches;

/* Only namesakes and rebuilt patches can matter, so the others are not compared with the target. */
static hp_error *list_applied(hp_session *session, const hp_bundle *bundle, applied_patches *all) {
    hp_layers layers = {0};
    bool is_rebuilt = false;
    HP_EACH (request, bundle)
        is_rebuilt = is_rebuilt || request->is_rebuilt;
    HP_EACH (record, &session->records) {
        applied_patch one = {*record, {0}};
        if (!one.record->is_on ||
            (strcmp(one.record->header.name.text, bundle->items[0].name) != 0 &&
             !(is_rebuilt && hp_fact_text(one.record, HP_FACT_BUILD_ID))))
            continue;
        if (!all->count)
            HP_TRY(hp_collect_layers(session, session->arena, &layers));
        HP_TRY(hp_report_patch(session, &layers, one.record, &one.found));
        hp_debug("the process holds a patch called %s, with %s hash; it is %s", one.found.name,
                 is_from_same_file(one.record, bundle->items[0].hash) ? "the same" : "another",
                 one.found.state);
        HP_PUSH(session->arena, all, one);
    }
    return NULL;
}

static bool is_unloaded(const applied_patch *patch) {
    return strcmp(patch->found.state, "unloaded") == 0;
}

/* Sets `is_applied` if the process has this very patch. It fails unless that is intact. */
static hp_error *find_itself(const applied_patches *all, const hp_request *request,
                             bool *is_applied) {
    HP_EACH (other, all) {
        const hotpatch_patch *found = &other->found;
        if (strcmp(found->name, request->name) != 0 ||
            !is_from_same_file(other->record, request->hash) ||
            (found->build_id && request->build_id &&
             strcmp(found->build_id, request->build_id) != 0))
            continue;
        other->record->is_wanted = !is_unloaded(other);
        *is_applied = *is_applied || other->record->is_wanted;
        if (other->record->is_wanted && found->differences)
            return hp_fail(HOTPATCH_DRIFT,
                           "it was applied before, but %s now holds %s, not %s; revert it, then "
                           "apply it again",
                           found->differences->place, found->differences->found,
                           found->differences->expected);
    }
    return NULL;
}

static const applied_patch *find_container(const applied_patches *all,
                                           const hotpatch_patch *newer) {
    HP_EACH (other, all)
        if (other->record->is_wanted && !is_unloaded(other) &&
            hp_relate(newer, &other->found) == HP_IS_CONTAINED)
            return other;
    return NULL;
}

/* Nothing leads from a function of the older patch to the newer one's version of it. */
static hp_error *check_callbacks(hp_session *session, const hotpatch_patch *newer,
                                 const applied_patch *other) {
    bool is_same = newer->marks && hp_marks_contain(other->found.marks, newer->marks);
    const char *callback =
        is_same || is_unloaded(other) ? NULL : hp_added_callback(session, other->record);
    if (!callback)
        return NULL;
    const char *danger = hp_format(session->arena,
                                   "the process may hold pointers to %s, which %s has added; calls "
                                   "through them would lack the later fixes of %s",
                                   callback, other->found.name, newer->name);
    if (!session->options.allow_hiding)
        return hp_refuse("%s\nIf those fixes do not concern it, pass --allow-hiding.", danger);
    hp_notice(&session->program, "%s", danger);
    return NULL;
}

static hp_error *make_way(hp_session *session, const hp_request *request,
                          const hotpatch_patch *newer, const applied_patch *other) {
    const hotpatch_patch *older = &other->found;
    hp_relation relation = other->record->is_wanted ? hp_relate(newer, older) : HP_INDEPENDENT;
    if (relation == HP_SUPERSEDES) {
        other->record->is_wanted = false;
        /* No flag overrides this refusal, so it comes first. */
        HP_TRY(hp_check_earlier_updates(session, request));
        HP_TRY(check_callbacks(session, newer, other));
        if (hp_is_upgrade(newer) && hp_is_upgrade(older))
            hp_notice(&session->program, "this update of %s takes the place of the earlier one",
                      newer->module);
        else
            hp_notice(&session->program, "%s supersedes %s in %s, since it has all of its fixes",
                      newer->name, older->name, newer->module);
    }
    if (relation != HP_HIDES || is_unloaded(other))
        return NULL;
    /* A patch without marks may well contain the other, and its release did not refuse it. */
    if (newer->marks && !session->options.allow_hiding)
        return hp_refuse("%s", hp_explain_hiding(session->arena, newer, older));
    hp_notice(&session->program, "%s hides the fix of %s, which now counts as exposed", newer->name,
              older->name);
    return NULL;
}

static hp_error *admit_one(hp_session *session, const applied_patches *all,
                           const hp_request *request, hp_bundle *lacking) {
    hotpatch_patch newer;
    bool is_applied = false;
    HP_TRY(find_itself(all, request, &is_applied));
    if (is_applied)
        return NULL;
    HP_TRY(hp_outline_request(session->arena, request, &newer));
    const applied_patch *container = find_container(all, &newer);
    if (container && container->found.differences)
        return hp_fail(HOTPATCH_DRIFT, "%s has all of its fixes, but is %s; revert that first",
                       container->found.name, container->found.state);
    if (container) {
        hp_notice(&session->program, "%s has all fixes of %s for %s already", container->found.name,
                  newer.name, newer.module);
        return NULL;
    }
    HP_EACH (other, all)
        HP_TRY(make_way(session, request, &newer, other));
    HP_TRY(hp_check_earlier_updates(session, request));
    HP_PUSH(session->arena, lacking, *request);
    return NULL;
}

static hp_error *check_name(const applied_patches *all, const hp_request *request) {
    HP_EACH (other, all) {
        if (!other->record->is_wanted || strcmp(other->found.name, request->name) != 0 ||
            is_from_same_file(other->record, request->hash))
            continue;
        if (!is_unloaded(other))
            return hp_name_is_taken(request->name, request->object ? "rename this one"
                                                                   : "choose another with --name");
        other->record->is_wanted = false;
    }
    return NULL;
}

/* The other patches of a bundle may call into one that exports, so it cannot leave without them. */
static hp_error *check_exporters(const applied_patches *all) {
    HP_EACH (leaving, all) {
        if (leaving->record->is_wanted || is_unloaded(leaving) ||
            !hp_fact_text(leaving->record, HP_FACT_EXPORT))
            continue;
        HP_EACH (staying, all)
            if (staying->record->is_wanted &&
                is_from_same_file(staying->record, leaving->record->header.hash))
                return hp_refuse("it supersedes %s in %s, where that exports %s to its patch for "
                                 "%s; build the new patch with a --target for both",
                                 leaving->found.name, leaving->found.module,
                                 hp_fact_text(leaving->record, HP_FACT_EXPORT),
                                 staying->found.module);
    }
    return NULL;
}

hp_error *hp_admit(hp_session *session, hp_bundle *bundle) {
    applied_patches all = {0};
    hp_bundle lacking = {0};
    HP_TRY(list_applied(session, bundle, &all));
    HP_EACH (record, &session->records)
        (*record)->is_wanted = (*record)->is_on && !session->options.replace;
    HP_EACH (request, bundle)
        HP_TRY(admit_one(session, &all, request, &lacking));
    if (lacking.count)
        HP_TRY(check_name(&all, lacking.items));
    *bundle = lacking;
    return check_exporters(&all);
}

static void bind_export(const hp_request *request, const hp_fact *export) {
    HP_EACH (symbol, &request->object->symbols)
        if (hp_is_wanted_by_name(symbol) && strcmp(symbol->name, export->value.text) == 0)
            symbol->provided_at = export->identity;
}

void hp_bind_exports(const hp_session *session, const hp_request *request) {
    HP_EACH (record, &session->records)
        HP_EACH (fact, &(*record)->facts)
            if (fact->kind == HP_FACT_EXPORT && request->object && (*record)->is_wanted &&
                is_from_same_file(*record, request->hash))
                bind_export(request, fact);
}

hp_error *hp_find_hider(hp_session *session, const hp_record *record, const hp_record **hider) {
    HP_SCRATCH(scratch);
    hotpatch_patch older = {0};
    *hider = NULL;
    HP_EACH (other, &session->records) {
        hotpatch_patch newer;
        if (!(*other)->is_on || (*other)->header.status.order <= record->header.status.order ||
            !hp_fact_text(*other, HP_FACT_REBUILT))
            continue;
        if (!older.name)
            HP_TRY(hp_outline_record(&scratch, record, &older));
        HP_TRY(hp_outline_record(&scratch, *other, &newer));
        if (hp_relate(&newer, &older) == HP_HIDES)
            *hider = *other;
    }
    return NULL;
}
