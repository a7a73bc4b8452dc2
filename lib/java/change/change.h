/* Applying, reverting and listing Java patches. The JVM makes each change atomically, at a safe
 * point of its own. `jvm` is connected unless a function says otherwise. */
#pragma once

#include "java/change/request.h"
#include "java/jvm/classes.h"

/* apply.c. `released` has the ledger of an agent of version 1, and is not connected. */
hp_error *hp_java_apply(hp_jvm *jvm, hp_jvm *released, hp_java_request *request,
                        hotpatch_report *report);
/* NULL reverts all. */
hp_error *hp_java_revert(hp_jvm *jvm, const char *name, hotpatch_report *report);
/* Marks the patches that a revert takes off, and names them in the report. False if there is none.
 */
bool hp_choose_reverted(hp_jvm *jvm, const char *name, hotpatch_report *report);
/* Sends the ledger as it is to be. A dry run only has the JVM check it. */
hp_error *hp_java_commit(hp_jvm *jvm, uint32_t retried_serial, hotpatch_report *report);
hp_error *hp_explain_rejection(hp_error *error);

/* describe.c */

/* Describes a patch by itself, so `state` and `differences` stay NULL. */
hp_error *hp_java_inspect(hp_arena *arena, const hp_java_request *request,
                          hotpatch_patch *description);
/* Describes a patch that a JVM holds. Its sites are those of `copies`, and those that wait. */
hp_error *hp_java_describe(const hp_jvm *jvm, const hp_java_patch *patch,
                           const hp_java_copies *copies, hotpatch_patch *description);
/* Adds the sites of a patch that comes or goes to a report. */
hp_error *hp_java_report(const hp_jvm *jvm, const hp_java_patch *patch,
                         const hp_java_copies *copies, hotpatch_report *report);
hp_error *hp_java_list(hp_jvm *jvm, hotpatch_patch **tail);
/* A method to which `later` gives other code than `earlier` does, or NULL. */
const hp_java_member *hp_hidden_method(hp_arena *arena, const hp_java_patch *earlier,
                                       const hp_java_patch *later);
/* It needs no connection. */
bool hp_java_is_hidden(const hp_jvm *jvm, const hp_java_patch *patch);

/* series.c: how a fix stands to an earlier one. These need no connection. */

bool hp_may_share_loader(const hp_java_patch *one, const hp_java_patch *other);
/* A patch in force whose result `patch` was made against, or NULL. A pin is compared with the class
 * as it is without patches, so `patch` misses the copies that have that one. */
const hp_java_patch *hp_java_predecessor(const hp_jvm *jvm, const hp_java_patch *patch,
                                         bool meets_other_version);
const char *hp_explain_predecessor(hp_arena *arena, const hp_java_patch *predecessor);
/* A method of `running` that the edit replaces and `later` does not, or NULL. */
const hp_java_member *hp_outlasting_method(hp_arena *arena, const hp_java_edit *edit,
                                           const hp_class *running, const hp_java_patch *later);
/* CLASS.FIELD for a static field with state that both add, each in a class of its own; or NULL. */
const char *hp_restarted_field(hp_arena *arena, const hp_java_patch *earlier,
                               const hp_java_patch *later);

/* redirect.c */

/* Checks a redirect against a loaded copy of its source, and fills in its descriptors and its kind
 * of call. Without such a copy, that is left to the agent. */
hp_error *hp_resolve_redirect(hp_jvm *jvm, const hp_java_patch *patch, hp_java_edit *edit);
/* Refuses redirects whose calls would come back to where they began. */
hp_error *hp_check_cycles(const hp_jvm *jvm, const hp_java_patch *patch);

/* recompiled.c: makes the edits of a patch by comparing its classes with those that run. */
hp_error *hp_compare_with_running(hp_jvm *jvm, uint32_t release, hp_java_request *request);

/* links.c: has the JVM link all that the patch's code needs, in each loader of these copies. Unless
 * this is a dry run, it also runs the initialisers that the first call would. */
hp_error *hp_link_patch(hp_jvm *jvm, const hp_java_patch *patch, const hp_java_copies *copies);

/* released.c: the patches that an agent of version 1 holds. They can be listed and reverted. */
hp_error *hp_released_list(hp_jvm *jvm, hotpatch_patch **tail);
hp_error *hp_released_revert(hp_jvm *jvm, const char *name, hotpatch_report *report);
