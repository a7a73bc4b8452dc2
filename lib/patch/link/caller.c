#include "patch/link/caller.h"

#include "arch/convention.h"
#include "arch/entry.h"
#include "base/debug.h"
#include "program/code.h"
#include "program/resolve.h"

#include <string.h>

enum {
    /* How many functions are searched for a return that unwinds well, once any has been found. */
    MAX_FUNCTIONS = 512
};

typedef struct {
    uint64_t address;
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

/* An unwinder applies the rule for the byte before a return address. If the frame is empty there, a
 * backtrace goes on into the patch. */
static bool unwinds_as_return_address(hp_module *module, uint64_t address) {
    hp_frame_rule rule;
    hp_module_frames(module);
    return hp_frame_rule_at(module->rules, address - 1 - module->bias, &rule) && rule.is_plain &&
           !rule.frame_pointer_at &&
           hp_frame_is_empty((hp_frame_address){.base = rule.base, .offset = rule.offset});
}

/* No patch ever changes a return, unless the jump at its function's entry covers it. */
static hp_error *search_function(hp_program *program, const hp_function *function,
                                 return_search *search) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    HP_TRY(hp_decode_range(program, &scratch, function->range, &body, NULL));
    HP_EACH (one, &body) {
        if (!hp_is_plain_return(one) ||
            one->address < hp_entry_bytes(hp_entry_address(body.items)).end)
            continue;
        search->address = one->address;
        search->unwinds = unwinds_as_return_address(function->module, one->address);
        if (search->unwinds)
            break;
    }
    search->functions += search->address != 0;
    return NULL;
}

static hp_error *find_return(hp_program *program, hp_module *module, uint64_t *address) {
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
    *address = search.address;
    return NULL;
}

static hp_error *choose_return(hp_program *program, const hp_module_list *patched, const char *name,
                               uint64_t *address) {
    hp_module *module = patched->items[0];
    if (program->process->has_shadow_stack)
        return hp_refuse("the patch calls %s, which must see a return address in %s, and the "
                         "process's shadow stack forbids that; call it through a function of %s",
                         name, module->name, module->name);
    HP_TRY(find_return(program, module, address));
    if (!*address)
        return hp_refuse("the patch calls %s, which must see a return address in %s, and no "
                         "function there has a return instruction to lend",
                         name, module->name);
    if (patched->count > 1)
        hp_notice(program,
                  "the patch changes several modules; its calls of %s act as calls from %s", name,
                  module->name);
    hp_debug("the patch's calls of %s return through %s", name, hp_describe(program, *address));
    return NULL;
}

hp_error *hp_keep_calling_module(hp_program *program, const hp_module_list *patched,
                                 hp_link *link) {
    uint64_t address = 0;
    for (size_t i = 0; patched->count && i < link->object->symbols.count; i++) {
        const char *name = link->object->symbols.items[i].name;
        hp_binding *binding = &link->symbols[i].binding;
        if (!binding->is_bound || !binding->address || binding->is_resolver ||
            !asks_for_calling_module(name))
            continue;
        if (!address)
            HP_TRY(choose_return(program, patched, name, &address));
        binding->return_through = address;
    }
    return NULL;
}
