/* Runs the steps of comparing two linked files in order. */
#include "client/builder/from_binaries/update.h"

#include <string.h>

hp_error *hp_list_parts(hp_update *update, hp_arena *arena, const hp_atom *whole,
                        hp_pieces *parts) {
    uint64_t visit = ++update->diff.comparisons;
    size_t first = parts->count;
    HP_PUSH(arena, parts, hp_piece_of(whole));
    for (size_t i = first; i < parts->count; i++) {
        const hp_atom *user = &parts->items[i]->atom;
        for (size_t j = 0; j < user->edges.count + user->frames.count; j++) {
            hp_atom *part = j < user->edges.count ? user->edges.items[j].atom
                                                  : user->frames.items[j - user->edges.count];
            if (!part || !part->is_part || part->compared_in == visit)
                continue;
            part->compared_in = visit;
            HP_PUSH(arena, parts, hp_piece_of(part));
        }
    }
    return NULL;
}

static hp_error *recover(hp_update *update, hp_binary binary, hp_linked *linked) {
    hp_error *error =
        hp_recover(update->arena, update->diff.decoder, binary.file, binary.debug, linked);
    return error ? hp_explain(error, "%s cannot be compared", binary.path) : NULL;
}

static void mark_running(const hp_piece_index *pieces) {
    HP_EACH (one, pieces) {
        one->piece->atom.is_running = !one->piece->atom.is_part;
        one->piece->atom.own_address = one->address;
    }
}

hp_error *hp_compare_binaries(hp_update *update, hp_binary old, hp_binary new) {
    hp_diff *diff = &update->diff;
    diff->arena = update->arena;
    diff->before = old.file;
    diff->after = new.file;
    diff->excuse = hp_excuse_incidental;
    diff->excuse_context = update;
    HP_TRY(hp_decoder_new(update->arena, &diff->decoder));
    HP_TRY(recover(update, old, &update->old));
    HP_TRY(recover(update, new, &update->new));
    mark_running(&update->old.named);
    mark_running(&update->old.thread_locals);
    HP_TRY(hp_pair_sources(update));
    HP_EACH (pair, &diff->pairs)
        HP_TRY(hp_match_numbered_statics(update, *pair));
    HP_TRY(hp_find_differences(diff));
    HP_ASSERT(!diff->must_repeat);
    HP_TRY(hp_check_statics(update));
    HP_TRY(hp_check_aliases(update));
    HP_TRY(hp_find_groups(update));
    HP_TRY(hp_judge_groups(update));
    return hp_warn_of_linkage(update);
}
