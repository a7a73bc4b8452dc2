/* The compiler may have copied a function's code elsewhere, or given it to other functions too.
 * Either way a jump at its entry would not do what the patch says. */
#include "patch/plan/plan.h"

#include <string.h>

enum {
    MAX_NAMED = 12
};

typedef struct {
    const char *text;
    size_t count;
} findings;

static void add_finding(hp_arena *arena, findings *list, const char *text) {
    const char *line = hp_format(arena, "\n%s\n", text);
    if (strstr(hp_format(arena, "%s\n", list->text), line))
        return;
    if (++list->count <= MAX_NAMED + 1)
        list->text = hp_format(arena, "%s\n%s", list->text, list->count > MAX_NAMED ? "..." : text);
}

static const char *family_name(hp_arena *arena, const hp_symbol *symbol) {
    return hp_format(arena, "%.*s", (int)(hp_symbol_suffix(symbol) - symbol->name), symbol->name);
}

bool hp_is_clone_of(const hp_symbol *clone, const hp_symbol *original) {
    const char *suffix = hp_symbol_suffix(clone);
    return clone->address != original->address && hp_symbol_is_code(clone) && *suffix &&
           !hp_symbol_is_renamed(clone) && !strstr(suffix, ".cold") &&
           (!clone->file || !original->file || strcmp(clone->file, original->file) == 0);
}

static const hp_symbol *symbol_of(const hp_planned *planned) {
    const hp_symbol *named = planned->place.symbol;
    return named && named->type != STT_GNU_IFUNC ? named : planned->function.symbol;
}

/* A clone of another file's static of the same name is not ours. */
static bool belongs_to_namesake(hp_symtab *table, const hp_symbol *clone,
                                const hp_symbol *original) {
    for (const hp_symbol *other = NULL; (other = hp_symtab_family(table, original->name, other));)
        if (other->address != original->address && !*hp_symbol_suffix(other) && other->file &&
            clone->file && strcmp(other->file, clone->file) == 0)
            return true;
    return false;
}

/* Clones that only replaced code calls are replaced with it. */
static hp_error *check_clones(hp_plan *plan, const hp_planned *planned, bool adopt,
                              findings *kept) {
    hp_module *module = planned->function.module;
    const hp_symbol *symbol = symbol_of(planned);
    hp_symtab *table = hp_module_symtab(plan->program, module);
    for (const hp_symbol *clone = NULL; (clone = hp_symtab_family(table, symbol->name, clone));) {
        hp_function piece;
        if (!hp_is_clone_of(clone, symbol) || belongs_to_namesake(table, clone, symbol) ||
            !hp_function_at(plan->program, module->bias + clone->address, &piece) ||
            hp_ranges_contain(&plan->replaced, piece.range.start))
            continue;
        hp_references references =
            hp_references_into(&plan->references, hp_span(piece.range.start, 1));
        uint64_t caller = 0;
        HP_EACH (reference, &references)
            if (!hp_ranges_contain(&plan->replaced, reference->from) &&
                !hp_contains(piece.range, reference->from))
                caller = reference->from;
        if (adopt && !caller) {
            HP_TRY(hp_add_zones(plan, &piece, HP_ZONE_APPLY));
            HP_TRY(hp_function_pieces(plan->program, &piece, &plan->replaced));
            hp_ranges_merge(&plan->replaced);
        } else if (!adopt && caller) {
            add_finding(plan->arena, kept,
                        hp_format(plan->arena, "the clone %s, called from %s", clone->name,
                                  hp_describe(plan->program, caller)));
        }
    }
    return NULL;
}

static bool same_source(const hp_instance *a, const hp_instance *b) {
    return a->line == b->line && strcmp(a->file, b->file) == 0;
}

static hp_error *check_inlining(hp_plan *plan, hp_planned *planned, const hp_instances *all,
                                findings *kept) {
    hp_program *program = plan->program;
    hp_module *module = planned->function.module;
    hp_instances named = hp_instances_named(all, family_name(plan->arena, symbol_of(planned)));
    const hp_instance *own = NULL;
    HP_EACH (instance, &named)
        if (!instance->is_inlined && instance->address &&
            hp_contains(planned->function.range, module->bias + instance->address))
            own = instance;
    if (own && own->has_private_convention && planned->edit->action <= HP_WRAP)
        return hp_refuse(
            "the compiler may have changed how %s is called, so a replacement would misread its "
            "arguments; replace its callers instead",
            planned->edit->place);
    if (!own && module->image->has_clang_code && symbol_of(planned)->is_local &&
        planned->edit->action <= HP_WRAP)
        hp_notice(
            program,
            "%s is static, and clang may have changed its parameters; debug information would tell",
            planned->edit->place);
    if (own && !*hp_symbol_suffix(symbol_of(planned)))
        planned->returns = own->returns;
    HP_EACH (instance, &named) {
        hp_function host;
        uint64_t address = module->bias + instance->address;
        if (instance->is_inlined && (!own || same_source(own, instance)) &&
            !hp_ranges_contain(&plan->replaced, address) && hp_function_at(program, address, &host))
            add_finding(plan->arena, kept,
                        hp_format(plan->arena, "a copy inlined in %s",
                                  hp_describe(program, host.range.start)));
    }
    return NULL;
}

static bool is_covered_by_plan(const hp_plan *plan, const hp_record *record, uint64_t function) {
    HP_EACH (site, &record->sites)
        HP_EACH (planned, &plan->sites)
            if (site->destination == function && site->address == planned->site.address)
                return true;
    return false;
}

/* An earlier patch that calls its own replacement directly would never reach the new one. */
static hp_error *check_earlier_patch(hp_plan *plan, const hp_record *record, uint64_t replacement,
                                     findings *kept) {
    HP_EACH (function, &record->functions) {
        HP_SCRATCH(scratch);
        hp_instructions body = {0};
        HP_TRY(hp_decode_range(plan->program, &scratch, function->range, &body, NULL));
        HP_EACH (one, &body)
            if (one->relative.size && one->target == replacement &&
                !strstr(function->name, ".cold") &&
                !is_covered_by_plan(plan, record, function->range.start))
                add_finding(plan->arena, kept,
                            hp_format(plan->arena, "%s, called directly from %s",
                                      hp_describe(plan->program, replacement),
                                      hp_describe(plan->program, one->address)));
    }
    return NULL;
}

static hp_error *check_earlier_patches(hp_plan *plan, const hp_planned *planned, findings *kept) {
    if (plan->options->replace || !hp_is_patched(plan->program, planned->site.address))
        return NULL;
    HP_EACH (record, plan->records)
        HP_EACH (site, &(*record)->sites)
            if ((*record)->is_on && site->address == planned->site.address &&
                hp_contains((*record)->header.region, site->destination))
                HP_TRY(check_earlier_patch(plan, *record, site->destination, kept));
    return NULL;
}

static bool is_named_by_plan(const hp_plan *plan, const hp_symbol *symbol) {
    HP_EACH (named, &plan->named)
        if (*named == symbol)
            return true;
    return false;
}

/* An alias is one function under two names. Folding makes one of two that merely compiled alike. */
static bool is_folded(hp_arena *arena, const hp_symbol *symbol, const hp_symbol *other,
                      const hp_instances *all, bool has_dwarf) {
    const char *name = family_name(arena, symbol);
    const char *other_name = family_name(arena, other);
    const char *plain = hp_demangle(arena, name, true);
    const char *other_plain = hp_demangle(arena, other_name, true);
    if (strcmp(plain ? plain : name, other_plain ? other_plain : other_name) == 0)
        return false;
    /* An assembler describes every name as a function of its own, but gives none a line. */
    hp_instances own = hp_instances_named(all, name);
    if (has_dwarf && (!own.count || own.items[0].line))
        return own.count && hp_instances_named(all, other_name).count;
    /* A versioned export is usually defined under a longer, local name. */
    if (symbol->version && other->is_local && strstr(other_name, name))
        return false;
    bool is_internal = (name[0] == '_' && !plain) || (other_name[0] == '_' && !other_plain);
    return !is_internal && ((plain && other_plain) || (!symbol->is_weak && !other->is_weak));
}

static const hp_symbol_entry *names_at(hp_program *program, const hp_function *function,
                                       size_t *count) {
    return hp_symtab_within(hp_module_symtab(program, function->module),
                            hp_span(function->range.start - function->module->bias, 1), count);
}

static hp_error *check_sharing(hp_plan *plan, const hp_planned *planned, const hp_instances *all,
                               bool has_dwarf) {
    const hp_symbol *symbol = planned->place.symbol;
    hp_module *module = planned->function.module;
    findings folded = {"", 0};
    const char *aliases = "";
    size_t count = 0;
    const hp_symbol_entry *names =
        symbol ? names_at(plan->program, &planned->function, &count) : NULL;
    for (size_t i = 0; i < count && symbol->type != STT_GNU_IFUNC; i++) {
        const hp_symbol *other = names[i].symbol;
        if (!hp_symbol_is_code(other) || strcmp(other->name, symbol->name) == 0 ||
            is_named_by_plan(plan, other))
            continue;
        if (is_folded(plan->arena, symbol, other, all, has_dwarf))
            add_finding(plan->arena, &folded, hp_spell(plan->program, (hp_match){module, other}));
        else if (!*hp_symbol_suffix(other) && other->name[0] != '_')
            aliases = hp_format(plan->arena, "%s %s", aliases, other->name);
    }
    HP_EACH (other, &hp_module_symtab(plan->program, module)->symbols) {
        if (!symbol || symbol->type != STT_GNU_IFUNC)
            break;
        hp_match match = {module, other};
        if (other->type == STT_GNU_IFUNC && other->address != symbol->address &&
            other->name[0] != '_' && !is_named_by_plan(plan, other) &&
            hp_ifunc_choice(plan->program, match) == planned->place.address)
            add_finding(plan->arena, &folded, hp_spell(plan->program, match));
    }
    if (*aliases)
        hp_notice(plan->program, "%s has other names, which change with it:%s",
                  planned->edit->place, aliases);
    if (folded.count && !plan->options->allow_folded)
        return hp_refuse(
            "%s shares its code with other functions, which would change too:%s\nRedirect "
            "its call sites instead, or accept that with --allow-folded.",
            planned->edit->place, folded.text);
    if (folded.count)
        hp_notice(plan->program, "these share the code of %s, and change with it:%s",
                  planned->edit->place, folded.text);
    return NULL;
}

static bool is_entry_in(const hp_planned *planned, const hp_module *module) {
    return planned->site.kind == HP_SITE_ENTRY && planned->function.module == module;
}

static hp_error *find_compilers_copies(hp_plan *plan, hp_planned *planned, const hp_instances *all,
                                       findings *kept) {
    const char *name = planned->edit->place;
    const hp_symbol *symbol = symbol_of(planned);
    if (strstr(hp_symbol_suffix(symbol), ".cold"))
        return hp_refuse("%s is a piece of another function, and is never called", name);
    if (*hp_symbol_suffix(symbol) && !hp_symbol_is_renamed(symbol))
        hp_notice(plan->program,
                  "%s is the compiler's clone: its arguments may differ from the source's", name);
    HP_TRY(check_clones(plan, planned, false, kept));
    HP_TRY(check_inlining(plan, planned, all, kept));
    return NULL;
}

static hp_error *check_entry(hp_plan *plan, hp_planned *planned, const hp_instances *all,
                             bool has_dwarf) {
    const char *name = planned->edit->place;
    findings kept = {"", 0};
    HP_TRY(check_sharing(plan, planned, all, has_dwarf));
    HP_TRY(check_earlier_patches(plan, planned, &kept));
    if (symbol_of(planned))
        HP_TRY(find_compilers_copies(plan, planned, all, &kept));
    if (planned->edit->action == HP_RETURN && planned->returns > HP_RETURNS_INTEGER)
        return hp_refuse("%s does not return an integer or a pointer; replace it with a function",
                         name);
    if (kept.count && !plan->options->allow_copies)
        return hp_refuse(
            "the old code of %s would go on running in:%s\nReplace those callers too, or "
            "accept that with --allow-copies.",
            name, kept.text);
    if (kept.count)
        hp_notice(plan->program, "the old code of %s goes on running in:%s", name, kept.text);
    return NULL;
}

static hp_error *check_module(hp_plan *plan, hp_module *module) {
    hp_strings names = {0};
    bool has_entries = false;
    HP_EACH (planned, &plan->sites) {
        if (!is_entry_in(planned, module))
            continue;
        has_entries = true;
        size_t count = 0;
        const hp_symbol_entry *here = names_at(plan->program, &planned->function, &count);
        for (size_t i = 0; i < count; i++)
            HP_PUSH(plan->arena, &names, family_name(plan->arena, here[i].symbol));
        if (symbol_of(planned))
            HP_TRY(check_clones(plan, planned, true, NULL));
    }
    if (!has_entries)
        return NULL;
    const hp_image *debug = hp_module_debug(plan->program, module);
    hp_instances instances = {0};
    bool complete = false;
    if (debug && debug->has_dwarf)
        HP_TRY(hp_find_instances(debug, &names, &instances, &complete));
    else
        hp_note_missing_debug_info(plan->program, module);
    HP_EACH (planned, &plan->sites) {
        if (!is_entry_in(planned, module))
            continue;
        /* A module may be built with debug information for only some of its files. */
        bool described = false;
        size_t count = 0;
        const hp_symbol_entry *here = names_at(plan->program, &planned->function, &count);
        for (size_t i = 0; complete && i < count; i++)
            described =
                described ||
                hp_instances_named(&instances, family_name(plan->arena, here[i].symbol)).count;
        if (!described)
            hp_notice(plan->program,
                      "inlining could not be checked: %s has no debug information%s%s",
                      module->name, complete ? " for " : "", complete ? planned->edit->place : "");
        HP_TRY(check_entry(plan, planned, &instances, described));
    }
    return NULL;
}

static hp_error *check_rebuilt(hp_plan *plan) {
    HP_EACH (planned, &plan->sites) {
        findings kept = {"", 0};
        planned->returns = planned->edit->returns;
        HP_TRY(check_earlier_patches(plan, planned, &kept));
        if (kept.count)
            return hp_refuse("an earlier patch would go on running its own %s:%s\nBuild one patch "
                             "from both diffs, and apply it with --replace.",
                             planned->edit->place, kept.text);
    }
    return NULL;
}

hp_error *hp_check_copies(hp_plan *plan) {
    if (plan->request.is_rebuilt)
        return check_rebuilt(plan);
    HP_EACH (module, &plan->program->modules)
        HP_TRY(check_module(plan, module));
    return NULL;
}
