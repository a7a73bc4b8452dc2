/* The back end for machine code and data. */
#include "base/debug.h"
#include "commit/backend.h"
#include "commit/change.h"
#include "commit/commit.h"
#include "commit/covering.h"
#include "commit/outline.h"
#include "commit/profilers.h"
#include "commit/report.h"
#include "elf/machine.h"
#include "patch/record/counters.h"
#include "patch/sites/listing.h"
#include "process/loaded.h"
#include "program/resolve.h"

#include <string.h>

static hp_error *parse(hp_arena *arena, const hp_patch_input *input, hp_parsed_patch *patch) {
    hp_bundle *bundle = NULL;
    HP_NEW(arena, bundle, 1);
    if (input->origin == HP_FROM_FILE) {
        HP_TRY(hp_bundle_read(arena, input->name, input->file, input->file_size, bundle));
    } else {
        HP_PUSH(arena, bundle, (hp_request){0});
        HP_TRY(hp_request_from_edits(arena, input->name, input->edits, input->edit_count,
                                     input->origin == HP_FROM_REDIRECT, bundle->items));
    }
    if (input->build_id) {
        bundle->items[0].module = input->module;
        bundle->items[0].build_id = input->build_id;
        hp_hash(input->file, input->file_size, bundle->items[0].hash);
    }
    *patch = (hp_parsed_patch){bundle->items[0].name, bundle};
    return NULL;
}

static hp_error *pin_site(hp_program *program, const char *site, hp_patch_input *input) {
    hp_place place;
    HP_TRY(hp_resolve(program, site, &place));
    if (!place.module || place.is_generated || strncasecmp(site, "0x", 2) == 0 ||
        !*place.module->image->build_id)
        return hp_refuse("%s cannot be found again in another process; name a symbol of a module "
                         "that has a build ID",
                         site);
    if (input->build_id && strcmp(input->build_id, place.module->image->build_id) != 0)
        return hp_refuse("the sites lie in both %s and %s; install those of each by themselves",
                         input->module, place.module->name);
    input->module = place.module->name;
    input->build_id = place.module->image->build_id;
    return NULL;
}

/* The edits are tried as a dry run too, so that none is stored that cannot work. */
static hp_error *pin(hp_session *session, pid_t pid, const hp_parsed_patch *patch,
                     hp_patch_input *input) {
    const hp_bundle *bundle = patch->contents;
    if (!pid)
        return hp_refuse("native edits are pinned to no build, so nothing tells which processes "
                         "they are for; give a PID with --install, or use --unit or --exe without");
    HP_TRY(hp_session_open_locked(session, pid));
    HP_TRY(hp_session_load_modules(session));
    HP_EACH (edit, &bundle->items[0].edits)
        HP_TRY(pin_site(&session->program, edit->place, input));
    HP_EACH (record, &session->records)
        if ((*record)->is_on && strcmp((*record)->header.name.text, patch->name) == 0)
            return NULL;
    session->options.dry_run = true;
    return hp_apply(session, bundle);
}

static hp_error *inspect(hp_arena *arena, const hp_parsed_patch *patch, hotpatch_patch *contents) {
    return hp_outline_bundle(arena, patch->contents, contents);
}

/* Applying it again for the counters' sake would run its hooks, and start its variables afresh. */
static void note_if_uncounted(hp_session *session, const char *name) {
    HP_EACH (record, &session->records)
        if ((*record)->is_on && strcmp((*record)->header.name.text, name) == 0 &&
            hp_size(hp_counter_memory(*record)))
            return;
    hp_notice(&session->program, "%s counts no calls; for that, revert it and apply it again",
              name);
}

static hp_error *apply(hp_session *session, const hp_parsed_patch *patch) {
    const hp_bundle *bundle = patch->contents;
    const hp_request *first = bundle->items;
    HP_TRY(hp_refuse_foreign(first->object));
    HP_TRY(hp_apply(session, bundle));
    hp_announce_to_profilers(session);
    if (session->options.count && !session->report.changed)
        note_if_uncounted(session, first->name);
    HP_EACH (open, &first->open_fixes)
        if (session->report.changed)
            hp_notice(&session->program, "%s leaves %s open", first->name, *open);
    return NULL;
}

static hp_error *list(hp_session *session, const hotpatch_patch **patches) {
    hp_error *error = session->options.dry_run ? NULL : hp_settle(session);
    if (error) {
        hp_notice(&session->program, "%s", error->message);
        hp_ignore(error);
        HP_TRY(hp_session_refresh(session));
    }
    HP_TRY(hp_report_patches(session, patches));
    hp_announce_to_profilers(session); /* a child of a fork has no map yet */
    for (const hotpatch_patch *patch = *patches; patch; patch = patch->next)
        hp_debug("compared %s with its record: it is %s", patch->name, patch->state);
    return NULL;
}

static hp_error *symbols(hp_session *session, const char *pattern, const hotpatch_symbol **found) {
    return hp_list_symbols(&session->program, pattern, found);
}

static bool is_held(const hp_record *record) {
    return record->is_on || record->header.status.intent;
}

static const char *hash_of(hp_arena *arena, const hp_record *record) {
    return hp_hex(arena, record->header.hash, sizeof record->header.hash, "");
}

static hp_error *read_held(hp_session *session, hp_held_patches *patches) {
    HP_EACH (record, &session->records)
        if (is_held(*record))
            HP_PUSH(session->arena, patches,
                    (hp_held_patch){(*record)->header.name.text, hash_of(session->arena, *record),
                                    .is_applied = (*record)->is_on});
    return hp_arena_check(session->arena);
}

/* The patches of a bundle share a hash, and differ in their build. */
static bool is_for_build(const hp_record *record, const char *build_id) {
    const char *own = hp_fact_text(record, HP_FACT_BUILD_ID);
    return !own || strcmp(own, build_id) == 0;
}

/* A patch leaves a record each time it is applied. This is the one in force, or else the newest. */
static const hp_record *find_record(hp_session *session, const char *build_id, const char *hash) {
    const hp_record *found = NULL;
    HP_EACH (record, &session->records)
        if (strcmp(hash_of(session->arena, *record), hash) == 0 &&
            is_for_build(*record, build_id) && (!found || !is_held(found) || is_held(*record)))
            found = *record;
    return found;
}

static hotpatch_standing kind_of_drift(const hp_process *process, const hotpatch_patch *patch) {
    for (const hotpatch_difference *one = patch->differences; one; one = one->next) {
        const hp_mapping *mapping = hp_mapping_at(process, one->address);
        if (mapping && mapping->inode && hp_is_file_page(process, one->address))
            return HOTPATCH_RELOADED;
    }
    return HOTPATCH_DRIFTED;
}

static hp_error *read_standing(hp_session *session, const char *build_id, const char *hash,
                               hotpatch_standing *standing) {
    const hp_record *record = find_record(session, build_id, hash);
    hp_layers layers = {0};
    hotpatch_patch patch;
    HP_TRY(hp_arena_check(session->arena));
    if (!record || !is_held(record)) {
        *standing =
            record && record->header.status.was_reverted ? HOTPATCH_REVERTED : HOTPATCH_UNPATCHED;
        return NULL;
    }
    HP_TRY(hp_collect_layers(session, session->arena, &layers));
    HP_TRY(hp_report_patch(session, &layers, record, &patch));
    if (strcmp(patch.state, "applied") == 0)
        *standing = hp_find_cover(&layers, record) ? HOTPATCH_HIDDEN : HOTPATCH_PATCHED;
    else if (strcmp(patch.state, "hidden") == 0)
        *standing = HOTPATCH_HIDDEN;
    else if (strcmp(patch.state, "drifted") == 0)
        *standing = kind_of_drift(&session->process, &patch);
    else
        *standing = strcmp(patch.state, "unloaded") == 0 ? HOTPATCH_UNPATCHED : HOTPATCH_CHANGING;
    return NULL;
}

const hp_backend hp_native_backend = {
    .name = "native",
    .pins_to_builds = true,
    .parse = parse,
    .inspect = inspect,
    .pin = pin,
    .apply = apply,
    .revert = hp_revert,
    .list = list,
    .symbols = symbols,
    .read_held = read_held,
    .standing = read_standing,
};
