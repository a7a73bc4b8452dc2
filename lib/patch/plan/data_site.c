/* Variables, table entries, GOT slots and pairs. */
#include "patch/plan/plan.h"
#include "program/shape.h"

#include <inttypes.h>
#include <sys/mman.h>

static hp_error *choose_width(hp_plan *plan, const hp_planned *planned, uint8_t *width) {
    const hp_edit *edit = planned->edit;
    const hp_place *place = &planned->place;
    uint64_t size = place->symbol && place->address == place->base ? place->symbol->size : 0;
    int64_t number = 0;
    bool is_number =
        edit->value.form == HP_NUMBER_OPERAND ||
        (edit->value.form == HP_TEXT_OPERAND && hp_parse_integer(edit->value.text, &number));
    uint64_t held = 0;
    if (edit->width)
        *width = edit->width;
    else if (size == 1 || size == 2 || size == 4 || size == 8)
        *width = (uint8_t)size;
    else if (place->address % sizeof held == 0 &&
             (!is_number ||
              (hp_succeeded(hp_read_original(plan->program, place->address, &held, sizeof held)) &&
               hp_module_at(plan->program, held) && held > UINT32_MAX)))
        *width = sizeof held; /* a pointer goes in, or is there */
    else
        return hp_refuse(
            "the width of the slot at %s is not known; write it in bits, as %s/8, /16, "
            "/32 or /64, or as /float, /double or /relative",
            edit->place, edit->place);
    return NULL;
}

/* The dynamic linker would overwrite the slot if it were binding it at this moment. */
static hp_error *keep_out_of_resolver(hp_plan *plan, const hp_planned *planned) {
    hp_program *program = plan->program;
    hp_module *module = hp_module_at(program, planned->place.address);
    if (!module || hp_import_value(program, module, planned->place.import))
        return NULL;
    const uint64_t when = HP_ZONE_APPLY | HP_ZONE_ALWAYS;
    hp_range plt = hp_image_section(module->image, ".plt");
    HP_PUSH(plan->arena, &plan->zones,
            (hp_zone){hp_span(module->bias + plt.start, hp_size(plt)), when});
    /* The third reserved slot holds the resolver, whose frame lies beneath all that it calls. */
    uint64_t slot = module->bias + hp_image_section(module->image, ".got.plt").start + 16;
    uint64_t address = 0;
    hp_function resolver;
    if (hp_read_some(program->process, slot, &address, sizeof address) == sizeof address &&
        hp_function_at(program, address, &resolver))
        HP_PUSH(plan->arena, &plan->zones, (hp_zone){resolver.range, when});
    return NULL;
}

/* Runtimes keep constants and caches among their code, and perf maps do not tell them apart. */
static hp_error *is_generated_data(hp_plan *plan, const hp_function *function, hp_range slot,
                                   bool *is_data) {
    hp_references references = {0};
    hp_range whole = function->range;
    uint64_t end = 0;
    *is_data = hp_follow_code(plan->program, function->range, &end) && end <= slot.start;
    if (!*is_data)
        HP_TRY(
            hp_find_references(plan->program, NULL, &(hp_ranges){&whole, 1, 0}, true, &references));
    HP_EACH (one, &references) {
        hp_instruction user;
        *is_data = *is_data || (one->is_certain && one->target <= slot.start &&
                                hp_instruction_at(plan->program, one->from, &user) &&
                                user.pc_relative && !hp_takes_address(&user));
    }
    return NULL;
}

static hp_error *check_bounds(hp_plan *plan, const hp_planned *planned) {
    const hp_place *place = &planned->place;
    hp_range slot = hp_span(place->address, planned->site.size);
    hp_function function;
    if (slot.start / HP_PAGE != (slot.end - 1) / HP_PAGE)
        return hp_refuse("the slot at %s lies across two pages, and cannot be written at once",
                         place->text);
    bool is_data = !hp_function_at(plan->program, slot.start, &function);
    if (!is_data && function.generated)
        HP_TRY(is_generated_data(plan, &function, slot, &is_data));
    if (!is_data)
        return hp_refuse("%s is code, not a data slot: it is %s", place->text,
                         hp_describe(plan->program, slot.start));
    /* The halves of a pair may be two variables. */
    if (place->symbol && place->symbol->size && planned->site.kind == HP_SITE_DATA &&
        slot.end > place->base + place->symbol->size)
        return hp_refuse("%u bytes at %s would reach past the end of %s", planned->site.size,
                         place->text, place->symbol->name);
    return NULL;
}

hp_error *hp_locate_data(hp_plan *plan, hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    hp_place *place = &planned->place;
    hp_site *site = &planned->site;
    if (edit->action != HP_SET)
        return hp_refuse("%s is data, and cannot take \"%s\"", edit->place,
                         hp_edit_value(plan->arena, edit));
    if (!place->import)
        place->import = hp_import_at(plan->program, place->address);
    site->address = place->address;
    if (edit->kind == HP_SITE_PAIR) {
        site->kind = HP_SITE_PAIR;
        site->size = 2 * sizeof(uint64_t);
        if (plan->request.off_stack.count == 0)
            return hp_refuse("name the functions that read the pair at %s, with --reader or "
                             "HOTPATCH_OFF_STACK",
                             edit->place);
    } else if (place->import) {
        site->kind = HP_SITE_IMPORT;
        site->size = sizeof(uint64_t);
        HP_TRY(keep_out_of_resolver(plan, planned));
    } else if (edit->kind == HP_SITE_IMPORT) {
        return hp_refuse("%s is not a GOT slot", edit->place);
    } else {
        site->kind = HP_SITE_DATA;
        HP_TRY(choose_width(plan, planned, &site->size));
    }
    HP_TRY(check_bounds(plan, planned));
    const hp_mapping *mapping = hp_mapping_at(plan->program->process, site->address);
    site->inode = mapping ? mapping->inode : 0;
    if (mapping && mapping->protection & PROT_WRITE)
        site->flags |= HP_SITE_VOLATILE;
    return hp_read_original(plan->program, site->address, site->original, site->size);
}
