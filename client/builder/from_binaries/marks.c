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

hp_error *hp_mark_update(hp_update *update, const char **marks) {
    hp_strings sets[HP_MARK_SETS] = {{0}};
    HP_EACH (atom, &update->diff.carried)
        if (!(*atom)->is_part)
            HP_TRY(mark_code(update, *atom, &sets[HP_MARKS_OF_FIXES]));
    HP_TRY(hp_mark_replaced_functions(update, sets));
    if (*update->diff.after->image->build_id)
        HP_PUSH(update->arena, &sets[HP_MARKS_OF_UPDATE], update->diff.after->image->build_id);
    *marks = hp_join_marks(update->arena, sets);
    return hp_arena_check(update->arena);
}
