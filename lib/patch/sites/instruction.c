#include "patch/sites/instruction.h"

#include "patch/sites/kind.h"

#include <sys/mman.h>

enum {
    CONTEXT_LINES = 2
};

const char *hp_show_excerpt(hp_program *program, const hp_excerpt *excerpt) {
    const hp_instructions *body = &excerpt->body;
    size_t index = excerpt->index;
    const char *text = "";
    for (size_t i = index - hp_min(index, CONTEXT_LINES);
         i < body->count && i <= index + CONTEXT_LINES; i++)
        text = hp_format(program->arena, "%s\n%s %-24s %s", text, i == index ? ">" : " ",
                         hp_describe(program, body->items[i].address),
                         hp_instruction_text(program->arena, &body->items[i], NULL));
    return text;
}

bool hp_holds_code(const hp_program *program, uint64_t address) {
    const hp_mapping *mapping = hp_mapping_at(program->process, address);
    const hp_module *module = hp_module_at(program, address);
    hp_ranges sections = {0};
    if (!mapping || !(mapping->protection & PROT_EXEC))
        return false;
    if (!module || !hp_succeeded(hp_image_code(module->image, &sections)))
        return true;
    HP_EACH (section, &sections)
        if (hp_contains(*section, address - module->bias))
            return true;
    HP_EACH (segment, &module->image->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            hp_contains(hp_span(module->bias + segment->p_vaddr, segment->p_memsz), address))
            return false;
    return true;
}

hp_error *hp_find_instruction(hp_program *program, const hp_place *place, hp_excerpt *excerpt) {
    const hp_mapping *mapping = hp_mapping_at(program->process, place->address);
    *excerpt = (hp_excerpt){0};
    if (!mapping || !hp_holds_code(program, place->address))
        return hp_refuse("%s is not code", place->text);
    uint64_t ahead = (uint64_t)(HP_FAR_LOOKAHEAD + 1) * HP_INSTRUCTION_MAX;
    hp_range range = {place->base, place->address + ahead};
    if (hp_function_at(program, place->address, &excerpt->function))
        range = hp_intersect(excerpt->function.range,
                             (hp_range){0, HP_SITES_HAVE_PARTS ? UINT64_MAX : range.end});
    else if (!hp_mapping_at(program->process, range.end))
        range.end = mapping->range.end;
    uint64_t end = 0;
    HP_TRY(hp_decode_range(program, program->arena, range, &excerpt->body, &end));
    excerpt->index = HP_RANK(&excerpt->body, place->address);
    if (end <= place->address || excerpt->index == 0)
        return hp_refuse("capstone cannot decode the instruction at %s, so %s cannot be checked%s",
                         hp_describe(program, end), place->text, hp_show_excerpt(program, excerpt));
    if (excerpt->body.items[--excerpt->index].address != place->address)
        return hp_refuse("%s is not an instruction boundary:%s", place->text,
                         hp_show_excerpt(program, excerpt));
    return NULL;
}
