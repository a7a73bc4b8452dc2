/* Compares the types of two builds. Objects in the process keep their old layout, so new code must
 * agree with it. */
#include "client/builder/compare/diff.h"

#include <inttypes.h>
#include <string.h>

static const hp_type_member *member_named(const hp_layout *layout, const hp_type_member *like,
                                          size_t hint) {
    for (size_t i = 0; i < layout->members.count; i++) {
        const hp_type_member *member = &layout->members.items[(hint + i) % layout->members.count];
        if (strcmp(member->name, like->name) == 0)
            return member;
    }
    return NULL;
}

static bool is_stored_alike(const hp_type_member *a, const hp_type_member *b) {
    return a->offset == b->offset && a->size == b->size && strcmp(a->type, b->type) == 0;
}

static bool is_renamed(const hp_layout *old, const hp_layout *new, const hp_type_member *member) {
    HP_EACH (other, &old->members)
        if (is_stored_alike(other, member) && !member_named(new, other, 0))
            return true;
    return false;
}

/* A new member counts even where it fills padding: nothing has initialised it. */
static const char *first_difference(hp_arena *arena, const hp_layout *old, const hp_layout *new) {
    for (size_t i = 0; i < new->members.count; i++) {
        const hp_type_member *member = &new->members.items[i];
        const hp_type_member *was = member_named(old, member, i);
        if (!was && new->kind != HP_ENUMERATION && !is_renamed(old, new, member))
            return hp_format(arena, "the member %s is new", member->name);
        if (!was || is_stored_alike(was, member))
            continue;
        if (strcmp(was->type, member->type) != 0)
            return hp_format(arena, "%s goes from %s to %s", *member->name ? member->name : "it",
                             was->type, member->type);
        if (new->kind == HP_ENUMERATION)
            return hp_format(arena, "%s goes from %" PRId64 " to %" PRId64, member->name,
                             (int64_t)was->offset, (int64_t)member->offset);
        return hp_format(arena, "the member %s %s", member->name,
                         was->size == member->size ? "moves" : "changes its size");
    }
    return old->size == new->size
               ? NULL
               : hp_format(arena, "it goes from %" PRIu64 " to %" PRIu64 " bytes", old->size,
                           new->size);
}

static hp_error *advise_on_new_members(hp_diff *diff, const hp_layout *old, const hp_layout *new) {
    hp_strings members = {0};
    if (strstr(new->name, "unnamed"))
        return NULL;
    HP_EACH (member, &new->members)
        if (!member_named(old, member, 0) && !is_renamed(old, new, member))
            APPEND(diff->arena, &members, member->name);
    return hp_advise_shadow_field(diff, new->name, &members);
}

static bool share_a_member(const hp_layout *old, const hp_layout *new) {
    HP_EACH (member, &new->members)
        if (member_named(old, member, 0))
            return true;
    return false;
}

hp_error *hp_compare_layout(hp_diff *diff, const hp_layout *old, const hp_layout *new) {
    const char *how = first_difference(diff->arena, old, new);
    if (!how)
        return NULL;
    if (new->kind != HP_ENUMERATION) {
        const char *reason = hp_format(diff->arena, "the layout of %s changes: %s", new->name, how);
        hp_add_refusal(diff, reason);
        HP_PUSH(diff->arena, &diff->changed_types, (hp_changed_type){old, new, reason});
        return advise_on_new_members(diff, old, new);
    }
    /* Enums without a name are the same one only if they have an enumerator in common. */
    if (!share_a_member(old, new) && strstr(new->name, "(unnamed)"))
        return NULL;
    const char *warning =
        hp_format(diff->arena, "in %s, %s; values that the process has stored keep the old numbers",
                  new->name, how);
    HP_PUSH(diff->arena, &diff->changed_types, (hp_changed_type){old, new, warning});
    return strings_add_once(diff->arena, &diff->summary->warnings, warning);
}

static size_t namesakes(const hp_declarations *all, size_t first) {
    size_t end = first;
    while (end < all->layouts.count &&
           strcmp(all->layouts.items[end].name, all->layouts.items[first].name) == 0)
        end++;
    return end - first;
}

/* Compares types that share a name. If their number changes, each on the shorter side must have an
 * equal on the other. */
static hp_error *compare_namesakes(hp_diff *diff, const hp_layout *old, size_t old_count,
                                   const hp_layout *new, size_t new_count) {
    /* Enumerators have names of their own, so any two lists of them can be compared. */
    for (size_t i = 0; old->kind == HP_ENUMERATION && i < old_count * new_count; i++)
        HP_TRY(hp_compare_layout(diff, &old[i / new_count], &new[i % new_count]));
    for (size_t i = 0; old->kind != HP_ENUMERATION && i < hp_min(old_count, new_count); i++) {
        bool found = false;
        for (size_t j = 0; old_count != new_count && j < hp_max(old_count, new_count) && !found;
             j++)
            found = old_count < new_count ? !first_difference(diff->arena, &old[i], &new[j])
                                          : !first_difference(diff->arena, &old[j], &new[i]);
        if (!found)
            HP_TRY(hp_compare_layout(diff, &old[i], &new[i]));
    }
    return NULL;
}

typedef HP_VECTOR(const hp_layout *) records;

/* A struct may get another name as it changes, as when it needs a tag to point to its own kind. */
static hp_error *compare_renamed(hp_diff *diff, const records *gone, const records *come) {
    HP_EACH (old, gone) {
        const hp_layout *nearest = NULL;
        size_t most = (*old)->members.count / 2;
        HP_EACH (new, come) {
            size_t shared = 0;
            HP_EACH (member, &(*old)->members)
                shared += member_named(*new, member, 0) != NULL;
            if (shared > most || (nearest && !first_difference(diff->arena, *old, *new))) {
                nearest = *new;
                most = shared;
            }
        }
        if (nearest)
            HP_TRY(hp_compare_layout(diff, *old, nearest));
    }
    return NULL;
}

hp_error *hp_compare_layouts(hp_diff *diff, const hp_unit_pair *pair) {
    const hp_declarations *old = &pair->before.declarations;
    const hp_declarations *new = &pair->after.declarations;
    records gone = {0};
    records come = {0};
    for (size_t i = 0, j = 0; i < old->layouts.count || j < new->layouts.count;) {
        int order = (i == old->layouts.count) - (j == new->layouts.count);
        order = order ? order : strcmp(old->layouts.items[i].name, new->layouts.items[j].name);
        size_t old_count = order <= 0 ? namesakes(old, i) : 0;
        size_t new_count = order >= 0 ? namesakes(new, j) : 0;
        const hp_layout *first = order < 0 ? &old->layouts.items[i] : &new->layouts.items[j];
        if (!order)
            HP_TRY(compare_namesakes(diff, &old->layouts.items[i], old_count, first, new_count));
        else if (first->kind == HP_RECORD)
            HP_PUSH(diff->arena, order < 0 ? &gone : &come, first);
        i += old_count;
        j += new_count;
    }
    return compare_renamed(diff, &gone, &come);
}
