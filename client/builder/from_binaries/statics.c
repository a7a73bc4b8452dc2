/* Statics that look like others, or like none, once the source is gone. */
#include "client/builder/from_binaries/update.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* A static whose name has a number, which a macro may have taken from __COUNTER__ or __LINE__. */
typedef struct {
    const char *family; /* its name without that number */
    bool is_new;
    uint64_t number;
    hp_piece *piece;
} numbered;

typedef HP_VECTOR(numbered) numbered_list;

static int compare_numbered(const void *left, const void *right) {
    const numbered *a = left;
    const numbered *b = right;
    int order = strcmp(a->family, b->family);
    return order                    ? order
           : a->is_new != b->is_new ? a->is_new - b->is_new
                                    : hp_compare(a->number, b->number);
}

static uint64_t line_of(const hp_piece *piece) {
    Dwarf_Die die = piece->debug->die;
    return hp_die_number(&die, DW_AT_decl_line);
}

static bool is_about(uint64_t number, uint64_t line) {
    const uint64_t longest_macro_call = 12;
    return number + longest_macro_call >= line && number <= line + longest_macro_call;
}

static hp_error *list_numbered(hp_arena *arena, const hp_unit *unit, bool is_new,
                               numbered_list *all) {
    HP_EACH (atom, &unit->atoms) {
        hp_piece *piece = hp_piece_of(*atom);
        Dwarf_Die die = piece->debug ? piece->debug->die : (Dwarf_Die){0};
        bool matters = !(*atom)->is_part && !hp_atom_is_global(*atom) && piece->debug &&
                       !hp_is_clone(*atom) &&
                       (hp_atom_is_writable(*atom) || hp_atom_is_in_table(*atom) ||
                        (*atom)->kind == HP_ATOM_CODE);
        const char *name = matters ? hp_die_string(&die, DW_AT_name) : NULL;
        const char *end = name ? name + strlen(name) : NULL;
        while (end > name && !isdigit((unsigned char)end[-1]))
            end--;
        const char *start = end;
        while (start > name && isdigit((unsigned char)start[-1]))
            start--;
        if (start != end)
            HP_PUSH(arena, all,
                    (numbered){hp_format(arena, "%.*s#%s", (int)(start - name), name, end), is_new,
                               strtoull(start, NULL, 10), piece});
    }
    return NULL;
}

/* Those that are named after their lines keep their order when the lines shift. */
static void match_family(hp_arena *arena, const numbered *all, size_t old_count, size_t count) {
    bool has_same_count = 2 * old_count == count;
    bool has_same_numbers = has_same_count;
    bool has_line_numbers = has_same_count;
    for (size_t i = 0; has_same_count && i < count; i++) {
        has_same_numbers &= all[i].number == all[i % old_count].number;
        has_line_numbers &= is_about(all[i].number, line_of(all[i].piece)) &&
                            all[i].piece->atom.symbols.count == 1 &&
                            all[i].number - line_of(all[i].piece) ==
                                all[i % old_count].number - line_of(all[i % old_count].piece);
    }
    for (size_t i = old_count; old_count && !has_same_numbers && i < count; i++) {
        hp_atom *new = &all[i].piece->atom;
        if (has_line_numbers)
            new->name = new->symbols.items[0]->name = all[i - old_count].piece->atom.name;
        else
            all[i].piece->doubt =
                hp_format(arena,
                          "%s has %zu statics called %s, and then %zu%s; a macro may "
                          "number them, so none can be told from the others",
                          new->unit->source, old_count, all->family, count - old_count,
                          has_same_count ? " with other numbers" : "");
    }
}

hp_error *hp_match_numbered_statics(hp_update *update, const hp_unit_pair *pair) {
    HP_SCRATCH(scratch);
    numbered_list all = {0};
    HP_TRY(list_numbered(&scratch, &pair->before, false, &all));
    HP_TRY(list_numbered(&scratch, &pair->after, true, &all));
    HP_SORT(&all, compare_numbered);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        size_t old_count = 0;
        for (; end < all.count && strcmp(all.items[end].family, all.items[first].family) == 0;
             end++)
            old_count += !all.items[end].is_new;
        match_family(update->arena, all.items + first, old_count, end - first);
    }
    return hp_arena_check(&scratch);
}

typedef struct {
    const char *name;
    bool is_dropped;
} declaration_search;

static hp_error *note_declaration(Dwarf_Die *die, void *context) {
    declaration_search *search = context;
    const char *name = dwarf_diename(die);
    if (dwarf_tag(die) == DW_TAG_variable && name && strcmp(name, search->name) == 0)
        search->is_dropped |= !dwarf_hasattr(die, DW_AT_location) &&
                              !dwarf_hasattr(die, DW_AT_const_value) &&
                              !dwarf_hasattr(die, DW_AT_declaration);
    return NULL;
}

/* Whether the source declares the variable, though the compiler has given it no memory. */
static hp_error *is_dropped_from(const hp_source_file *source, const hp_piece *variable,
                                 bool *is_dropped) {
    Dwarf_Die die = variable->debug->die;
    Dwarf_Die child;
    const char *function = variable->debug->function;
    declaration_search search = {.name = hp_die_string(&die, DW_AT_name)};
    bool is_complete = true;
    die = source->die;
    for (int status = search.name && die.addr ? dwarf_child(&die, &child) : 1; status == 0;
         status = dwarf_siblingof(&child, &child)) {
        const char *name = dwarf_tag(&child) == DW_TAG_subprogram ? dwarf_diename(&child) : NULL;
        if (function
                ? name && strcmp(name, function) == 0
                : dwarf_tag(&child) == DW_TAG_variable || dwarf_tag(&child) == DW_TAG_namespace)
            HP_TRY(hp_walk_dies(&child, note_declaration, &search, &is_complete));
    }
    *is_dropped = search.is_dropped;
    return NULL;
}

/* A compiler drops a static that nothing reads, along with all stores to it. */
static hp_error *check_dropped(hp_update *update, hp_atom *atom, bool is_old) {
    hp_piece *piece = hp_piece_of(atom);
    const hp_source_pair *pair = piece->source->pair;
    const hp_source_file *other = is_old ? pair->new : pair->old;
    bool is_dropped = false;
    if (atom->twin || atom->parted_from || !hp_atom_is_writable(atom) || !piece->debug || !other)
        return NULL;
    HP_TRY(is_dropped_from(other, piece, &is_dropped));
    const char *label = hp_atom_label(update->arena, atom);
    if (is_dropped && is_old)
        piece->refusal =
            hp_format(update->arena,
                      "the update removes the last reader of %s, so the compiler drops "
                      "its stores, and after a revert it would be out of date",
                      label);
    else if (is_dropped)
        piece->refusal =
            hp_format(update->arena,
                      "the update begins to read %s, which the running code never reads, "
                      "so the compiler has dropped it and its value is lost",
                      label);
    return NULL;
}

/* A function's identity matters only if the process may hold a pointer to it. */
hp_error *hp_check_statics(hp_update *update) {
    HP_EACH (atom, &update->diff.old_atoms)
        HP_TRY(check_dropped(update, *atom, true));
    HP_EACH (atom, &update->diff.new_atoms) {
        hp_piece *piece = hp_piece_of(*atom);
        HP_TRY(check_dropped(update, *atom, false));
        if (piece->doubt && (*atom)->twin &&
            ((*atom)->kind == HP_ATOM_DATA ||
             ((*atom)->is_changed && hp_atom_is_pointed_to((*atom)->twin))))
            piece->refusal = piece->doubt;
    }
    return NULL;
}
