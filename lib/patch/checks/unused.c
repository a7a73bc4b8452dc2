/* A site can be written as asked and still change nothing, because the process runs other code. */
#include "patch/checks/effect.h"
#include "program/interposition.h"

static hp_error *note_interposed(hp_program *program, const hp_planned *planned) {
    hp_match own = {planned->place.module, planned->place.symbol};
    hp_match used = {0};
    if (own.symbol && own.module)
        HP_TRY(hp_find_interposer(program, own, &used));
    if (used.symbol)
        hp_notice(program,
                  "the process uses %s for that name, so %s acts only on code that is bound "
                  "directly to the one in %s",
                  hp_spell(program, used), planned->edit->place, own.module->name);
    return NULL;
}

static hp_error *note_buried(const hp_checked *checked) {
    HP_SCRATCH(scratch);
    hp_program *program = checked->program;
    hp_ranges dead = {0};
    HP_EACH (planned, checked->sites) {
        hp_ranges pieces = {0};
        if (!hp_is_entry(planned) || planned->edit->action == HP_WRAP)
            continue;
        HP_TRY(hp_function_pieces(program, &planned->function, &pieces));
        HP_EACH (piece, &pieces)
            HP_PUSH(&scratch, &dead, *piece);
    }
    hp_ranges_merge(&dead);
    HP_EACH (record, checked->records)
        HP_EACH (site, &(*record)->sites)
            if ((*record)->is_on && (*record)->is_wanted && site->kind != HP_SITE_ENTRY &&
                site->kind != HP_SITE_HOP && hp_ranges_contain(&dead, site->address) &&
                hp_site_is_mapped(program->process, site))
                hp_notice(program,
                          "the patch %s has changed %s, which is in the code that this one "
                          "replaces; that change no longer acts",
                          (*record)->header.name.text, site->place.text);
    return NULL;
}

hp_error *hp_note_unused_sites(const hp_checked *checked) {
    HP_EACH (planned, checked->sites)
        HP_TRY(note_interposed(checked->program, planned));
    return checked->records->count ? note_buried(checked) : NULL;
}
