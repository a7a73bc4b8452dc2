/* The marks by which `apply` tells how two patches stand to each other. Each replaced function is
 * one fix. So a later update supersedes an earlier one if it has all of its code. */
#include "client/builder/from_binaries/update.h"

#include "client/builder/support/files.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    hp_arena *arena;
    hp_strings *marks;
} mark_list;

static hp_error *mark_function(Dwarf_Die *die, void *context) {
    const mark_list *list = context;
    const char *name = hp_die_string(die, DW_AT_name);
    const char *file = dwarf_decl_file(die);
    if (name &&
        (dwarf_tag(die) == DW_TAG_subprogram || dwarf_tag(die) == DW_TAG_inlined_subroutine))
        HP_PUSH(list->arena, list->marks,
                mark_of(list->arena,
                        hp_format(list->arena, "%s %s", file ? basename(file) : "", name)));
    return NULL;
}

static void hash_part(SHA2_CTX *hash, const hp_atom *part) {
    const uint8_t *bytes = part->section->bytes;
    uint64_t end = part->range.end;
    while (bytes && end > part->range.start && !bytes[end - 1])
        end--;
    if (bytes)
        SHA256Update(hash, bytes + part->range.start, end - part->range.start);
    HP_EACH (edge, &part->edges) {
        const char *name = edge->atom ? edge->atom->name : edge->symbol->name;
        SHA256Update(hash, (const uint8_t *)name, hp_family_length(name));
        SHA256Update(hash, (const uint8_t *)&edge->addend, sizeof edge->addend);
    }
}

static hp_error *mark_code(hp_update *update, const hp_atom *whole, hp_strings *marks) {
    HP_SCRATCH(scratch);
    hp_pieces parts = {0};
    SHA2_CTX hash;
    HP_TRY(hp_list_parts(update, &scratch, whole, &parts));
    SHA256Init(&hash);
    hash_text(&hash, hp_format(&scratch, "%" PRIx64, whole->own_address));
    HP_EACH (part, &parts)
        if ((*part)->atom.kind != HP_ATOM_FRAME)
            hash_part(&hash, &(*part)->atom);
    HP_PUSH(update->arena, marks, mark_of(update->arena, hash_finish(&scratch, &hash)));
    return NULL;
}

hp_error *hp_mark_replaced_functions(hp_update *update, hp_strings sets[HP_MARK_SETS]) {
    HP_EACH (atom, &update->diff.carried) {
        const hp_piece *piece = hp_piece_of(*atom);
        bool is_complete = true;
        if ((*atom)->is_part || !piece->debug)
            continue;
        Dwarf_Die die = piece->debug->die;
        HP_TRY(mark_function(&die, &(mark_list){update->arena, &sets[HP_MARKS_OF_EDITED]}));
        HP_TRY(hp_walk_dies(&die, mark_function,
                            &(mark_list){update->arena, &sets[HP_MARKS_OF_COPIED]}, &is_complete));
    }
    return NULL;
}

static const char *describe_member(hp_arena *arena, const hp_type_member *member) {
    return hp_format(arena, "%s %s %" PRIx64 " %" PRIx64, member->name, member->type,
                     member->offset, member->size);
}

/* An enumeration may grow, so each enumerator stands by itself. */
static hp_error *list_types(hp_arena *arena, const hp_source_file *source, hp_strings *types) {
    hp_declarations declarations = {0};
    if (!source || !source->die.addr)
        return NULL;
    HP_TRY(hp_read_linked_declarations(arena, &source->die, &declarations));
    HP_EACH (layout, &declarations.layouts) {
        SHA2_CTX hash;
        SHA256Init(&hash);
        hash_text(&hash, hp_format(arena, "%s %" PRIx64, layout->name, layout->size));
        HP_EACH (member, &layout->members) {
            if (layout->kind == HP_ENUMERATION)
                HP_PUSH(arena, types, describe_member(arena, member));
            else
                hash_text(&hash, describe_member(arena, member));
        }
        if (layout->kind == HP_RECORD)
            HP_PUSH(arena, types, hash_finish(arena, &hash));
    }
    HP_SORT(types, hp_compare_texts);
    return hp_arena_check(arena);
}

static hp_error *mark_new_types(hp_arena *arena, const hp_atom *atom, hp_strings *marks) {
    const hp_source_pair *pair = hp_piece_of(atom)->source->pair;
    /* A file that has been renamed has no pair. */
    const hp_source_file *former =
        !pair->old && atom->twin ? hp_piece_of(atom->twin)->source : pair->old;
    HP_SCRATCH(scratch);
    hp_strings old = {0};
    hp_strings new = {0};
    HP_TRY(list_types(&scratch, former, &old));
    HP_TRY(list_types(&scratch, pair->new, &new));
    HP_EACH (type, &new)
        if (!hp_is_among(&old, *type))
            HP_PUSH(arena, marks, mark_of(arena, *type));
    return NULL;
}

/* The compiler's words for the unwinder are writable, but only the dynamic linker writes them. */
static bool holds_state(const hp_atom *atom) {
    return atom->kind == HP_ATOM_DATA && hp_atom_is_writable(atom) &&
           !has_prefix(atom->name, "DW.ref.");
}

/* What a later update must agree with, although the mapped build does not have it. */
static hp_error *mark_state(hp_update *update, hp_strings sets[HP_MARK_SETS]) {
    hp_source_pairs seen = {0};
    HP_EACH (atom, &update->diff.carried) {
        if ((*atom)->is_part)
            continue;
        hp_source_pair *pair = hp_piece_of(*atom)->source->pair;
        bool is_seen = false;
        if (holds_state(*atom))
            HP_PUSH(update->arena, &sets[HP_MARKS_OF_VARIABLES],
                    mark_of(update->arena, (*atom)->name));
        if ((*atom)->is_constructor && !(*atom)->is_running)
            HP_TRY(mark_code(update, *atom, &sets[HP_MARKS_OF_CONSTRUCTORS]));
        for (size_t i = seen.count; i > 0 && !is_seen; i--)
            is_seen = seen.items[i - 1] == pair;
        if (is_seen)
            continue;
        HP_PUSH(update->arena, &seen, pair);
        HP_TRY(mark_new_types(update->arena, *atom, &sets[HP_MARKS_OF_TYPES]));
    }
    return NULL;
}

hp_error *hp_mark_update(hp_update *update, const char **marks) {
    hp_strings sets[HP_MARK_SETS] = {{0}};
    HP_EACH (atom, &update->diff.carried)
        if (!(*atom)->is_part)
            HP_TRY(mark_code(update, *atom, &sets[HP_MARKS_OF_FIXES]));
    HP_TRY(hp_mark_replaced_functions(update, sets));
    HP_TRY(mark_state(update, sets));
    if (*update->diff.after->image->build_id)
        HP_PUSH(update->arena, &sets[HP_MARKS_OF_UPDATE], update->diff.after->image->build_id);
    *marks = hp_join_marks(update->arena, sets);
    return hp_arena_check(update->arena);
}
