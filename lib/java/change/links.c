/* The JVM resolves a class or a member only when the code first runs, and would throw then. */
#include "java/change/change.h"

#include "java/patch/needs.h"

#include <string.h>

enum {
    MAX_SHOWN = 100
};

/* One patch in one loader. */
typedef struct {
    hp_jvm *jvm;
    const hp_java_patch *patch;
    const char *obstacles; /* each on a new line */
    size_t obstacle_count;
} linking;

/* A refusal by the JVM is noted, so that all are found. */
static hp_error *note_failure(linking *self, const char *subject, hp_error *error) {
    if (!error || error->code != HOTPATCH_REFUSED)
        return error;
    const char *line = hp_format(self->jvm->arena, "\n%s: %s", subject, error->message);
    if (!strstr(self->obstacles, line) && self->obstacle_count++ < MAX_SHOWN)
        self->obstacles = hp_format(self->jvm->arena, "%s%s", self->obstacles, line);
    hotpatch_error_free(error);
    return NULL;
}

static hp_error *link_need(hp_jvm *jvm, uint32_t from, const hp_class *user,
                           const hp_java_reference *need) {
    const hp_java_member *member = &need->member;
    uint32_t owner = 0;
    HP_TRY(hp_jvm_resolve(jvm, from, member->class_name, HP_JAVA_LOAD, &owner));
    hp_error *error = hp_jvm_link(jvm, from, owner, need);
    /* A constructor may call its superclass's protected constructor, although the method handle
     * that we test with may not. */
    if (error && user && *member->name == '<' &&
        strcmp(member->class_name, user->supertypes.items[0]) == 0 &&
        strstr(error->message, "IllegalAccess")) {
        hotpatch_error_free(error);
        return hp_jvm_link(jvm, from, owner, &(hp_java_reference){.member = {"", "", ""}});
    }
    return error;
}

static hp_error *link_edit(linking *self, const hp_java_edit *edit, uint32_t handle) {
    hp_arena *arena = self->jvm->arena;
    hp_java_references needs = {0};
    hp_class user;
    if (edit->class_file.size)
        HP_TRY(
            hp_class_read(arena, edit->kind == HP_JAVA_ADD ? edit->class_file : edit->pin, &user));
    HP_TRY(hp_edit_needs(arena, edit, &needs));
    HP_EACH (need, &needs) {
        const hp_java_member shown = {need->member.class_name, need->member.name, ""};
        HP_TRY(note_failure(
            self,
            hp_format(arena, "%s uses %s", hp_java_dotted(arena, edit->from.class_name),
                      hp_java_place(arena, &shown) + strlen(HP_JAVA_PREFIX)),
            link_need(self->jvm, handle, edit->class_file.size ? &user : NULL, need)));
    }
    return NULL;
}

static hp_error *verify(hp_jvm *jvm, uint32_t handle, bool *is_initialised) {
    hp_agent_message message = {HP_AGENT_VERIFY, .subject = handle};
    HP_TRY(hp_agent_ask(jvm->agent, &message, (hp_bytes){0}, NULL));
    *is_initialised = message.other;
    return NULL;
}

/* A class is initialised now, so that an exception there is ours and not the program's. A companion
 * waits while its class has not been initialised, which is the program's to do. */
static hp_error *initialise(hp_jvm *jvm, uint32_t beside, const char *name) {
    const char *mark = strstr(name, HP_JAVA_ADDED_MARK);
    uint32_t handle = 0;
    bool is_due = true;
    if (mark && !strstr(mark, HP_JAVA_ACCESS_SUFFIX) &&
        hp_succeeded(hp_jvm_resolve(jvm, beside,
                                    hp_format(jvm->arena, "%.*s", (int)(mark - name), name),
                                    HP_JAVA_LOAD, &handle)))
        hp_ignore(verify(jvm, handle, &is_due));
    return is_due ? hp_jvm_resolve(jvm, beside, name, HP_JAVA_INITIALISE, &handle) : NULL;
}

static hp_error *link_added(linking *self, uint32_t beside) {
    hp_jvm *jvm = self->jvm;
    HP_EACH (edit, &self->patch->edits) {
        const char *name = edit->from.class_name;
        uint32_t handle = 0;
        if (edit->kind != HP_JAVA_ADD)
            continue;
        HP_TRY(hp_jvm_resolve(jvm, beside, name, HP_JAVA_LOAD, &handle));
        HP_TRY(
            note_failure(self, hp_java_dotted(jvm->arena, name), verify(jvm, handle, &(bool){0})));
        HP_TRY(link_edit(self, edit, handle));
    }
    return NULL;
}

static hp_error *initialise_all(linking *self, const hp_java_copy *copy) {
    HP_EACH (edit, &self->patch->edits) {
        bool is_destination = edit->kind == HP_JAVA_REDIRECT && edit->to.use &&
                              hp_edit_covers(edit, copy->name) &&
                              strcmp(edit->to.member.class_name, copy->name) != 0;
        const char *name = is_destination ? edit->to.member.class_name : edit->from.class_name;
        if (is_destination || edit->kind == HP_JAVA_ADD)
            HP_TRY(note_failure(self,
                                hp_format(self->jvm->arena, "the initialiser of %s",
                                          hp_java_dotted(self->jvm->arena, name)),
                                initialise(self->jvm, copy->handle, name)));
    }
    return NULL;
}

static bool is_first_of_loader(const hp_java_copies *copies, const hp_java_copy *copy) {
    for (const hp_java_copy *earlier = copies->items; earlier < copy; earlier++)
        if (hp_same_loader(earlier, copy))
            return false;
    return true;
}

hp_error *hp_link_patch(hp_jvm *jvm, const hp_java_patch *patch, const hp_java_copies *copies) {
    linking self = {jvm, patch, "", 0};
    HP_EACH (copy, copies) {
        HP_EACH (edit, &patch->edits)
            if (hp_edit_covers(edit, copy->name))
                HP_TRY(link_edit(&self, edit, copy->handle));
        if (is_first_of_loader(copies, copy))
            HP_TRY(link_added(&self, copy->handle));
    }
    bool is_linked = !self.obstacle_count;
    HP_EACH (copy, copies)
        if (!self.obstacle_count && !jvm->options->dry_run &&
            (patch->edits.items[0].kind == HP_JAVA_REDIRECT || is_first_of_loader(copies, copy)))
            HP_TRY(initialise_all(&self, copy));
    return self.obstacle_count
               ? hp_refuse("the running program cannot give the new code what it needs:%s%s",
                           self.obstacles,
                           is_linked ? "\nthe patch's static initialisers have run up to there, "
                                       "and what they did stays"
                                     : "")
               : NULL;
}
