#include "patch/link/caller.h"

#include "arch/compiled.h"
#include "arch/convention.h"
#include "arch/entry.h"
#include "base/debug.h"
#include "program/code.h"
#include "program/resolve.h"

#include <string.h>

enum {
    /* How many functions are searched for a return that unwinds well, once any has been found. */
    MAX_FUNCTIONS = 512,
    /* Longer functions are not searched for a jump to dlsym, which keeps linking quick. */
    MAX_WRAPPER_SIZE = 128
};

typedef struct {
    uint64_t address;
    uint32_t form;
    bool unwinds;
    size_t functions;
} return_search;

static bool asks_for_calling_module(const char *name) {
    static const char *const names[] = {"dlsym", "dlvsym", "dlopen", "dlmopen"};
    size_t length = strcspn(name, "@");
    for (size_t i = 0; i < HP_COUNT(names); i++)
        if (strlen(names[i]) == length && strncmp(name, names[i], length) == 0)
            return true;
    return false;
}

typedef struct {
    const char *callee;     /* dlsym or one of its kin, if the function ends by jumping there */
    bool may_use_the_stack; /* for arguments, which a second return address would shift */
} wrapper;

static hp_error *examine_wrapper(hp_program *program, uint64_t address, wrapper *found) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    hp_function function;
    if (!hp_function_at(program, address, &function) || function.range.start != address ||
        !function.module || hp_size(function.range) > MAX_WRAPPER_SIZE)
        return NULL;
    HP_TRY(hp_decode_range(program, &scratch, function.range, &body, NULL));
    HP_EACH (one, &body) {
        bool is_indirect = one->flow == HP_FLOW_INDIRECT_JUMP;
        bool is_direct = one->flow == HP_FLOW_JUMP || one->flow == HP_FLOW_BRANCH;
        found->may_use_the_stack |= one->is_frame_access;
        if (!is_indirect && (!is_direct || hp_contains(function.range, one->target)))
            continue;
        const hp_import *import =
            is_direct ? hp_plt_import(program, one->target) : hp_import_at(program, one->target);
        if (import && asks_for_calling_module(import->name))
            found->callee = import->name;
        else
            found->may_use_the_stack = true;
    }
    return NULL;
}

/* A pointer to the function must stay equal to those that the process has. */
static bool is_only_called(const hp_object *object, size_t symbol) {
    HP_EACH (section, &object->sections)
        HP_EACH (use, &section->relocations)
            if (use->symbol == symbol && section->role != HP_NOT_LOADED &&
                (section->role != HP_TEXT || !section->bytes ||
                 !hp_field_is_destination(section->bytes, use->offset)))
                return false;
    return true;
}

/* `return dlopen(...)` compiles to a jump, so dlopen sees the return address of its wrapper. */
static hp_error *passes_on_its_caller(hp_program *program, const hp_link *link, size_t symbol,
                                      bool *does) {
    wrapper found = {0};
    uint64_t address = link->symbols[symbol].binding.address;
    HP_TRY(examine_wrapper(program, address, &found));
    *does = found.callee && !found.may_use_the_stack && !program->process->has_shadow_stack &&
            is_only_called(link->object, symbol);
    if (found.callee && !*does)
        hp_notice(program,
                  "%s ends by jumping to %s; called from the patch, that finds no calling module, "
                  "so RTLD_NEXT and the module's RUNPATH fail",
                  hp_describe(program, address), found.callee);
    return NULL;
}

/* An unwinder applies the rule for the byte before a return address. If that fits the frame, a
 * backtrace goes on into the patch. */
static bool unwinds_as_return_address(hp_module *module, uint64_t address, uint32_t form) {
    hp_frame_rule rule;
    hp_module_frames(module);
    return hp_frame_rule_at(module->rules, address - 1 - module->bias, &rule) && rule.is_plain &&
           hp_lent_return_unwinds(form, (hp_frame_origin){.base = rule.base, .offset = rule.offset},
                                  rule.frame_pointer_at);
}

/* No patch ever changes a return, unless the jump at its function's entry covers it. */
static hp_error *search_function(hp_program *program, const hp_function *function,
                                 return_search *search) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    HP_TRY(hp_decode_range(program, &scratch, function->range, &body, NULL));
    HP_EACH (one, &body) {
        uint32_t form = hp_lendable_return(one, body.count - (size_t)(one - body.items) - 1);
        if (!form || one->address < hp_entry_bytes(hp_entry_address(body.items)).end)
            continue;
        search->address = one->address;
        search->form = form;
        search->unwinds = unwinds_as_return_address(function->module, one->address, form);
        if (search->unwinds)
            break;
    }
    search->functions += search->address != 0;
    return NULL;
}

static hp_error *find_return(hp_program *program, hp_module *module, return_search *found) {
    hp_ranges sections = {0};
    return_search search = {0};
    HP_TRY(hp_image_code(module->image, &sections));
    HP_EACH (section, &sections) {
        uint64_t at = module->bias + section->start;
        while (at < module->bias + section->end && !search.unwinds &&
               search.functions < MAX_FUNCTIONS) {
            hp_function function = {.range.end = at + 1};
            if (hp_function_at(program, at, &function) ||
                hp_sizeless_function_at(program, at, &function))
                HP_TRY(search_function(program, &function, &search));
            at = hp_max(at + 1, function.range.end);
        }
    }
    *found = search;
    return NULL;
}

static hp_error *choose_return(hp_program *program, const hp_module_list *patched, const char *name,
                               return_search *found) {
    hp_module *module = patched->items[0];
    if (program->process->has_shadow_stack)
        return hp_refuse("the patch calls %s, which must see a return address in %s, and the "
                         "process's shadow stack forbids that; call it through a function of %s",
                         name, module->name, module->name);
    HP_TRY(find_return(program, module, found));
    if (!found->address)
        return hp_refuse("the patch calls %s, which must see a return address in %s, and no "
                         "function there has a return instruction to lend",
                         name, module->name);
    if (patched->count > 1)
        hp_notice(program,
                  "the patch changes several modules; its calls of %s act as calls from %s", name,
                  module->name);
    hp_debug("the patch's calls of %s return through %s", name,
             hp_describe(program, found->address));
    return NULL;
}

hp_error *hp_keep_calling_module(hp_program *program, const hp_module_list *patched,
                                 hp_link *link) {
    return_search found = {0};
    for (size_t i = 0; patched->count && i < link->object->symbols.count; i++) {
        const char *name = link->object->symbols.items[i].name;
        hp_binding *binding = &link->symbols[i].binding;
        if (!binding->is_bound || !binding->address || binding->is_resolver)
            continue;
        bool asks = asks_for_calling_module(name);
        if (!asks)
            HP_TRY(passes_on_its_caller(program, link, i, &asks));
        if (!asks)
            continue;
        if (!found.address)
            HP_TRY(choose_return(program, patched, name, &found));
        binding->return_through = found.address;
        binding->return_form = found.form;
    }
    return NULL;
}
