/* A function such as setjmp or vfork returns a second time into the frame that called it. A
 * wrapper's frame is gone by then, so a wrapper may only jump to such a function. */
#include "patch/checks/effect.h"
#include "patch/checks/names.h"

static bool returns_twice(hp_program *program, const hp_function *function) {
    static const char *const known[] = {"setjmp", "sigsetjmp", "savectx", "vfork", "getcontext"};
    size_t count = 0;
    const hp_symbol_entry *names = hp_names_of(program, function, &count);
    for (size_t i = 0; i < count; i++) {
        const char *name = names[i].symbol->name;
        for (size_t k = 0; k < HP_COUNT(known); k++)
            if (strcmp(name + strspn(name, "_"), known[k]) == 0)
                return true;
    }
    return false;
}

static bool calls_through_pointer(const hp_checked *checked, hp_pointer wrapper) {
    const hp_object *object = checked->request->object;
    const hp_object_symbol *function = hp_object_pointee(object, wrapper);
    const hp_section *section = function ? &object->sections.items[function->section] : NULL;
    if (!section || !section->bytes)
        return false;
    uint64_t end = hp_min(hp_span(function->value, function->size).end, section->size);
    hp_instruction one;
    for (uint64_t at = function->value;
         at < end && hp_decode(checked->program->decoder, section->bytes + at, end - at, at, &one);
         at += one.size)
        if (one.flow == HP_FLOW_INDIRECT_CALL)
            return true;
    return false;
}

hp_error *hp_check_returning_twice(const hp_checked *checked) {
    HP_EACH (planned, checked->sites) {
        const char *name = planned->edit->place;
        if (planned->edit->action != HP_WRAP || !planned->function.module ||
            !returns_twice(checked->program, &planned->function))
            continue;
        if (calls_through_pointer(checked, planned->values.first.pointer))
            return hp_refuse("%s returns twice, and the second time its wrapper's frame would be "
                             "gone\nWrap its caller instead, or end the wrapper in a tail call.",
                             name);
        hp_notice(checked->program,
                  "%s returns twice, so its wrapper must reach the old code by a tail call", name);
    }
    return NULL;
}
