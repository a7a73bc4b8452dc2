#include "java/change/change.h"

#include "java/classfile/spelling.h"

#include <string.h>

typedef struct {
    hp_arena *arena;
    hotpatch_site **tail;
} site_list;

static hp_error *add_site(site_list *sites, const char *place, const char *kind, const char *value,
                          const char *loader) {
    HP_NEW(sites->arena, *sites->tail, 1);
    **sites->tail = (hotpatch_site){.place = place, .kind = kind, .value = value, .loader = loader};
    sites->tail = &(*sites->tail)->next;
    return NULL;
}

static const char *value_of(hp_arena *arena, const hp_java_edit *edit) {
    return edit->kind == HP_JAVA_SET        ? edit->value
           : edit->kind == HP_JAVA_REDIRECT ? hp_java_place(arena, &edit->to.member)
                                            : "recompiled";
}

static const char *class_place(hp_arena *arena, const char *name) {
    return hp_java_place(arena, &(hp_java_member){name, "", ""});
}

static hp_error *add_edit(site_list *sites, const hp_java_edit *edit, const char *loader) {
    hp_arena *arena = sites->arena;
    hp_class donor;
    if (edit->kind == HP_JAVA_NO_OVERRIDE)
        return NULL;
    if (edit->kind != HP_JAVA_REPLACE)
        return add_site(sites, hp_java_place(arena, &edit->from),
                        *edit->from.name ? "method" : "class",
                        edit->kind == HP_JAVA_ADD ? "added" : value_of(arena, edit), loader);
    HP_TRY(hp_class_read(arena, edit->class_file, &donor));
    HP_EACH (method, &donor.methods)
        HP_TRY(add_site(sites, hp_java_place(arena, &method->id), "method", value_of(arena, edit),
                        loader));
    return NULL;
}

static hp_error *describe_head(hp_arena *arena, const hp_java_patch *patch,
                               hotpatch_patch *description) {
    *description = (hotpatch_patch){.name = patch->name,
                                    .description = patch->description,
                                    .hash = hp_hex(arena, patch->hash, sizeof patch->hash, ""),
                                    .applied_at = patch->applied_at};
    return hp_link_texts(arena, &patch->cves, &description->cves);
}

hp_error *hp_java_inspect(hp_arena *arena, const hp_java_request *request,
                          hotpatch_patch *description) {
    site_list sites = {arena, &description->sites};
    HP_TRY(describe_head(arena, &request->patch, description));
    if (request->is_pinned)
        description->module = description->build_id = HOTPATCH_JAVA_BUILD;
    HP_EACH (edit, &request->patch.edits)
        HP_TRY(
            add_edit(&sites, edit,
                     edit->release ? hp_format(arena, "Java %u and later", edit->release) : NULL));
    HP_EACH (class, &request->recompiled.classes)
        HP_TRY(add_site(&sites, class_place(arena, class->name), "class", "recompiled", NULL));
    return NULL;
}

/* The copy's detail has a line for each method that the patch has changed. */
static hp_error *add_methods(site_list *sites, const hp_java_patch *patch,
                             const hp_java_copy *copy) {
    hp_arena *arena = sites->arena;
    for (const char *line = copy->detail, *end = NULL; (end = strchr(line, '\n')); line = end + 1) {
        int name_length = (int)strcspn(line, "(\n");
        hp_java_member method = {
            copy->name, hp_format(arena, "%.*s", name_length, line),
            hp_format(arena, "%.*s", (int)(end - line) - name_length, line + name_length)};
        const char *value = "recompiled";
        HP_EACH (edit, &patch->edits)
            if (edit->kind <= HP_JAVA_SET && hp_edit_covers(edit, copy->name) &&
                strcmp(edit->from.name, method.name) == 0 &&
                hp_java_descriptor_matches(edit->from.descriptor, method.descriptor))
                value = value_of(arena, edit);
        HP_TRY(add_site(sites, hp_java_place(arena, &method), "method", value, copy->loader));
    }
    return NULL;
}

static bool has_reached(const hp_java_patch *patch, const hp_java_edit *edit,
                        const hp_java_copies *copies) {
    HP_EACH (copy, copies)
        if (copy->serial == patch->serial && copy->state <= HP_COPY_PATCHED &&
            hp_edit_covers(edit, copy->name))
            return true;
    return false;
}

static hp_error *add_sites(site_list *sites, const hp_java_patch *patch,
                           const hp_java_copies *copies) {
    static const char *const left_alone[] = {"not patched", "not patched", NULL,
                                             "left alone: another version",
                                             "left alone: another loader"};
    HP_EACH (copy, copies)
        if (copy->serial == patch->serial && copy->state == HP_COPY_PATCHED)
            HP_TRY(add_methods(sites, patch, copy));
    HP_EACH (edit, &patch->edits)
        if (edit->kind != HP_JAVA_ADD && !has_reached(patch, edit, copies))
            HP_TRY(add_edit(sites, edit, patch->serial ? "when it is loaded" : NULL));
    HP_EACH (copy, copies)
        if (copy->serial == patch->serial && copy->state != HP_COPY_PATCHED)
            HP_TRY(add_site(sites, class_place(sites->arena, copy->name), "copy",
                            left_alone[copy->state], copy->loader));
    return NULL;
}

const hp_java_member *hp_hidden_method(hp_arena *arena, const hp_java_patch *earlier,
                                       const hp_java_patch *later) {
    HP_EACH (old, &earlier->edits) {
        HP_EACH (new, &later->edits) {
            hp_class classes[4];
            const hp_bytes files[] = {old->pin, new->pin, old->class_file, new->class_file};
            bool may_hide =
                old->kind == HP_JAVA_REPLACE &&
                new->kind == HP_JAVA_REPLACE &&strcmp(old->from.class_name, new->from.class_name) ==
                    0 &&
                hp_may_share_loader(earlier, later);
            for (size_t i = 0; may_hide && i < HP_COUNT(files); i++)
                may_hide = hp_succeeded(hp_class_read(arena, files[i], &classes[i]));
            if (!may_hide || !hp_same_class(&classes[0], &classes[1]))
                continue;
            HP_EACH (method, &classes[2].methods)
                if (hp_class_find(&classes[3].methods, &method->id) &&
                    !hp_same_method(&classes[2], method, &classes[3]))
                    return &method->id;
        }
    }
    return NULL;
}

bool hp_java_is_hidden(const hp_jvm *jvm, const hp_java_patch *patch) {
    HP_SCRATCH(scratch);
    HP_EACH (later, &jvm->ledger.patches)
        if (later > patch && hp_hidden_method(&scratch, patch, later))
            return true;
    return false;
}

hp_error *hp_java_describe(const hp_jvm *jvm, const hp_java_patch *patch,
                           const hp_java_copies *copies, hotpatch_patch *description) {
    hp_arena *arena = jvm->arena;
    hotpatch_difference **tail = &description->differences;
    bool is_in_force = !patch->edits.count;
    const hp_java_patch *predecessor =
        hp_java_predecessor(jvm, patch, patch->copies[HP_COPY_OTHER_VERSION]);
    HP_TRY(describe_head(arena, patch, description));
    HP_TRY(add_sites(&(site_list){arena, &description->sites}, patch, copies));
    HP_EACH (copy, copies) {
        is_in_force =
            is_in_force || (copy->serial == patch->serial && copy->state == HP_COPY_PATCHED);
        if (copy->serial != patch->serial || !hp_is_lapse(copy->state))
            continue;
        HP_NEW(arena, *tail, 1);
        **tail = (hotpatch_difference){
            NULL, class_place(arena, copy->name), 0,
            hp_format(arena, "the patch's code in %.*s", (int)strcspn(copy->loader, " "),
                      copy->loader),
            hp_format(arena, "%.*s", (int)strcspn(copy->detail, "\n"), copy->detail)};
        tail = &(*tail)->next;
    }
    if (predecessor) {
        HP_NEW(arena, *tail, 1);
        **tail = (hotpatch_difference){
            NULL, class_place(arena, patch->edits.items[0].from.class_name), 0, "the patch's code",
            hp_explain_predecessor(arena, predecessor)};
    }
    description->state = description->differences        ? "drifted"
                         : hp_java_is_hidden(jvm, patch) ? "hidden"
                         : is_in_force                   ? "applied"
                                                         : "waiting";
    return NULL;
}

hp_error *hp_java_report(const hp_jvm *jvm, const hp_java_patch *patch,
                         const hp_java_copies *copies, hotpatch_report *report) {
    hotpatch_site **first = &report->sites;
    while (*first)
        first = &(*first)->next;
    HP_TRY(add_sites(&(site_list){jvm->arena, first}, patch, copies));
    for (hotpatch_site *site = *first; site; site = site->next) {
        site->sequence = "redefinition";
        site->after = patch->is_wanted ? site->value : "as before";
    }
    return NULL;
}

hp_error *hp_java_list(hp_jvm *jvm, hotpatch_patch **tail) {
    hp_java_copies copies = {0};
    HP_TRY(hp_jvm_ask_for_copies(jvm, &(hp_agent_message){.code = HP_AGENT_COPIES}, (hp_bytes){0},
                                 &copies));
    HP_EACH (patch, &jvm->ledger.patches) {
        HP_NEW(jvm->arena, *tail, 1);
        HP_TRY(hp_java_describe(jvm, patch, &copies, *tail));
        tail = &(*tail)->next;
    }
    return NULL;
}
