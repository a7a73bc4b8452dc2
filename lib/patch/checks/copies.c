/* A compiler may have copied a function's code into clones, or inlined it into callers. A jump at
 * the function's entry does not reach those copies. */
#include "base/debug.h"
#include "patch/checks/earlier.h"
#include "patch/checks/folding.h"
#include "patch/checks/names.h"
#include "patch/sites/zones.h"

#include <string.h>

typedef struct {
    const hp_checked *checked;
    hp_program *program;
    hp_copy_search *search;
    hp_earlier_copies earlier;
    hp_ranges edited; /* the functions in which an instruction changes; merged */
} checker;

/* Whether the clone comes from a static function of the same name in another source file. */
static bool belongs_to_namesake(hp_symtab *table, const hp_symbol *clone,
                                const hp_symbol *original) {
    for (const hp_symbol *other = NULL; (other = hp_symtab_family(table, original->name, other));)
        if (other->address != original->address && !*hp_symbol_suffix(other) && other->file &&
            other->file == clone->file)
            return true;
    return false;
}

typedef struct {
    const hp_symbol *symbol; /* NULL before the first */
    hp_function function;
    uint64_t caller; /* a call from code that the patch does not replace, or 0 */
} live_clone;

/* Steps to the entry's next clone that the patch does not replace. */
static bool next_clone(const checker *self, const hp_planned *planned, live_clone *clone) {
    const hp_ranges *replaced = &self->search->replaced;
    hp_module *module = planned->function.module;
    const hp_symbol *original = hp_entry_symbol(planned);
    hp_symtab *table = hp_module_symtab(self->program, module);
    while (original && (clone->symbol = hp_symtab_family(table, original->name, clone->symbol))) {
        if (!hp_symbol_is_clone_of(clone->symbol, original) ||
            belongs_to_namesake(table, clone->symbol, original) ||
            !hp_function_at(self->program, module->bias + clone->symbol->address,
                            &clone->function) ||
            hp_ranges_contain(replaced, clone->function.range.start))
            continue;
        hp_references references =
            hp_references_into(self->search->references, hp_span(clone->function.range.start, 1));
        clone->caller = 0;
        HP_EACH (reference, &references)
            if (!hp_ranges_contain(replaced, reference->from) &&
                !hp_contains(clone->function.range, reference->from))
                clone->caller = reference->from;
        return true;
    }
    return false;
}

/* A clone that only replaced code calls counts as replaced too. */
static hp_error *adopt_clones(const checker *self, const hp_planned *planned) {
    hp_copy_search *search = self->search;
    for (live_clone clone = {0}; next_clone(self, planned, &clone);) {
        if (clone.caller)
            continue;
        hp_debug("only replaced code calls the clone %s", clone.symbol->name);
        HP_TRY(hp_add_function_zones(self->program, &clone.function, HP_ZONE_APPLY, search->zones));
        HP_TRY(hp_function_pieces(self->program, &clone.function, &search->replaced));
        hp_ranges_merge(&search->replaced);
    }
    return NULL;
}

static void find_clones(const checker *self, const hp_planned *planned, hp_findings *copies) {
    hp_arena *arena = self->program->arena;
    for (live_clone clone = {0}; next_clone(self, planned, &clone);)
        if (clone.caller)
            hp_add_finding(arena, copies,
                           hp_format(arena, "the clone %s, called from %s", clone.symbol->name,
                                     hp_describe(self->program, clone.caller)));
}

/* The description of the code at the entry, among those of its name; or NULL. */
static const hp_instance *own_instance(const hp_planned *planned, const hp_instances *named) {
    const hp_instance *own = NULL;
    HP_EACH (instance, named)
        if (!instance->is_inlined && instance->address &&
            hp_contains(planned->function.range,
                        planned->function.module->bias + instance->address))
            own = instance;
    return own;
}

/* Leaves out the copies in replaced code, and those in `ignored`. */
static void find_inlined(const checker *self, const hp_module *module, const hp_instance *own,
                         const hp_instances *named, const hp_ranges *ignored, hp_findings *copies) {
    hp_program *program = self->program;
    HP_EACH (instance, named) {
        hp_function host;
        uint64_t address = module->bias + instance->address;
        bool is_same_source =
            !own || (own->line == instance->line && strcmp(own->file, instance->file) == 0);
        if (instance->is_inlined && is_same_source && !hp_ranges_contain(ignored, address) &&
            !hp_ranges_contain(&self->search->replaced, address) &&
            hp_function_at(program, address, &host))
            hp_add_finding(program->arena, copies,
                           hp_format(program->arena, "a copy inlined in %s",
                                     hp_describe(program, host.range.start)));
    }
}

static hp_error *check_convention(hp_program *program, const hp_planned *planned,
                                  const hp_instance *own) {
    const hp_symbol *symbol = hp_entry_symbol(planned);
    const char *name = planned->edit->place;
    if (strstr(hp_symbol_suffix(symbol), ".cold"))
        return hp_refuse("%s is a piece of another function, and is never called", name);
    if (*hp_symbol_suffix(symbol) && !hp_symbol_is_renamed(symbol))
        hp_notice(program, "%s is the compiler's clone: its arguments may differ from the source's",
                  name);
    if (!hp_sets_code(planned->edit->action))
        return NULL;
    if (own && own->has_private_convention)
        return hp_refuse(
            "the compiler may have changed how %s is called, so a replacement would misread its "
            "arguments; replace its callers instead",
            name);
    if (!own && planned->function.module->image->has_clang_code && symbol->is_local)
        hp_notice(
            program,
            "%s is static, and clang may have changed its parameters; debug information would tell",
            name);
    return NULL;
}

static hp_error *find_compilers_copies(const checker *self, const hp_planned *planned,
                                       const hp_instances *all, hp_findings *copies) {
    const hp_symbol *symbol = hp_entry_symbol(planned);
    hp_instances named = hp_instances_named(all, hp_source_name(self->program->arena, symbol));
    const hp_instance *own = own_instance(planned, &named);
    HP_TRY(check_convention(self->program, planned, own));
    /* A clone may return something else than its source does. */
    if (own && (!*hp_symbol_suffix(symbol) || hp_symbol_is_renamed(symbol)))
        self->search->returns[planned - self->checked->sites->items] = own->returns;
    find_clones(self, planned, copies);
    find_inlined(self, planned->function.module, own, &named, &(hp_ranges){0}, copies);
    return NULL;
}

typedef struct {
    hp_instances instances;
    bool is_complete;
} module_debug_info;

/* A module may have debug information for only some of its source files. */
static bool is_described(hp_program *program, const hp_planned *planned,
                         const module_debug_info *info) {
    size_t count = 0;
    const hp_symbol_entry *names = hp_names_of(program, &planned->function, &count);
    for (size_t i = 0; info->is_complete && i < count; i++)
        if (hp_instances_named(&info->instances, hp_source_name(program->arena, names[i].symbol))
                .count)
            return true;
    hp_standing_notice(program,
                       hp_format(program->arena,
                                 "inlining could not be checked: %s has no debug information%s%s",
                                 planned->function.module->name, info->is_complete ? " for " : "",
                                 info->is_complete ? planned->edit->place : ""));
    return false;
}

static hp_error *check_entry(const checker *self, const hp_planned *planned,
                             const module_debug_info *info) {
    const hp_checked *checked = self->checked;
    const char *name = planned->edit->place;
    hp_findings copies = {0};
    HP_TRY(hp_check_folding(checked, planned, self->search->also_named,
                            is_described(self->program, planned, info) ? &info->instances : NULL));
    HP_TRY(hp_find_earlier_copies(checked, &self->earlier, planned, &copies));
    if (hp_entry_symbol(planned))
        HP_TRY(find_compilers_copies(self, planned, &info->instances, &copies));
    hp_debug("%zu copies of %s were found that the patch does not reach", copies.count, name);
    if (copies.count && !checked->options->allow_copies)
        return hp_refuse(
            "the old code of %s would go on running in:%s\nReplace those callers too, or "
            "accept that with --allow-copies.",
            name, copies.text);
    if (copies.count)
        hp_notice(self->program, "the old code of %s goes on running in:%s", name, copies.text);
    return NULL;
}

/* An instruction is one place in one copy, and its edit may be meant for that alone. So the other
 * copies get a note, unless the patch edits them too. */
static void note_unedited_copies(const checker *self, const hp_planned *planned,
                                 const hp_instances *all) {
    hp_program *program = self->program;
    hp_module *module = planned->function.module;
    const hp_symbol *symbol = planned->function.symbol;
    hp_symtab *table = hp_module_symtab(program, module);
    hp_instances named = hp_instances_named(all, hp_source_name(program->arena, symbol));
    hp_findings copies = {0};
    for (const hp_symbol *other = NULL; (other = hp_symtab_family(table, symbol->name, other));)
        if (hp_symbol_is_clone_of(other, symbol) && !belongs_to_namesake(table, other, symbol) &&
            !hp_ranges_contain(&self->edited, module->bias + other->address))
            hp_add_finding(program->arena, &copies,
                           hp_format(program->arena, "the clone %s", other->name));
    find_inlined(self, module, own_instance(planned, &named), &named, &self->edited, &copies);
    if (copies.count)
        hp_notice(program, "%s changes only one copy of %s; these stay as they are:%s",
                  planned->edit->place, hp_describe(program, planned->function.range.start),
                  copies.text);
}

static bool is_instruction(const hp_planned *planned) {
    return !hp_is_entry(planned) && hp_traits_of(planned)->is_code && planned->function.symbol;
}

static bool is_code_in(const hp_planned *planned, const hp_module *module) {
    return (hp_is_entry(planned) || is_instruction(planned)) && planned->function.module == module;
}

static hp_error *check_module(const checker *self, hp_module *module) {
    hp_program *program = self->program;
    hp_strings names = {0};
    bool has_code = false;
    HP_EACH (planned, self->checked->sites) {
        if (!is_code_in(planned, module))
            continue;
        has_code = true;
        size_t count = 0;
        const hp_symbol_entry *here = hp_names_of(program, &planned->function, &count);
        for (size_t i = 0; i < count; i++)
            HP_PUSH(program->arena, &names, hp_source_name(program->arena, here[i].symbol));
        if (hp_is_entry(planned))
            HP_TRY(adopt_clones(self, planned));
    }
    const hp_image *debug = has_code ? hp_module_dwarf(program, module) : NULL;
    module_debug_info info = {0};
    if (debug)
        HP_TRY(hp_find_instances(debug, &names, &info.instances, &info.is_complete));
    HP_EACH (planned, self->checked->sites) {
        if (!is_code_in(planned, module))
            continue;
        if (hp_is_entry(planned))
            HP_TRY(check_entry(self, planned, &info));
        else
            note_unedited_copies(self, planned, &info.instances);
    }
    return NULL;
}

/* The comparison of two builds has found the program's own copies, but knew of no other patch. */
static hp_error *check_rebuilt(const checker *self) {
    const hp_planned_list *sites = self->checked->sites;
    HP_EACH (planned, sites) {
        hp_findings copies = {0};
        self->search->returns[planned - sites->items] = planned->edit->returns;
        HP_TRY(hp_find_earlier_copies(self->checked, &self->earlier, planned, &copies));
        if (copies.count)
            return hp_refuse("an earlier patch would go on running its own %s:%s\nBuild one patch "
                             "from both diffs, and apply it with --replace.",
                             planned->edit->place, copies.text);
    }
    return NULL;
}

hp_error *hp_check_copies(const hp_checked *checked, hp_copy_search *search) {
    checker self = {.checked = checked, .program = checked->program, .search = search};
    HP_TRY(hp_index_earlier_copies(checked, &self.earlier));
    if (checked->request->is_rebuilt)
        return check_rebuilt(&self);
    HP_EACH (planned, checked->sites)
        if (is_instruction(planned))
            HP_PUSH(self.program->arena, &self.edited, planned->function.range);
    hp_ranges_merge(&self.edited);
    HP_EACH (module, &checked->program->modules)
        HP_TRY(check_module(&self, module));
    return NULL;
}
