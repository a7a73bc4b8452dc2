/* Sites in data: variables, table entries, GOT slots and pairs. */
#include "base/debug.h"
#include "patch/sites/instruction.h"
#include "patch/sites/locate.h"
#include "program/patch_variables.h"
#include "program/shape.h"

#include <sys/mman.h>

/* The dynamic linker would overwrite a lazy slot if it were binding it during the change. */
static hp_error *keep_out_of_resolver(hp_locator *locator, const hp_place *place) {
    hp_program *program = locator->program;
    hp_module *module = hp_module_at(program, place->address);
    if (!module || hp_import_value(program, module, place->import))
        return NULL;
    hp_debug("%s is not bound yet, so no thread may be in the dynamic linker's resolver",
             place->text);
    const uint64_t when = HP_ZONE_APPLY | HP_ZONE_ALWAYS;
    hp_range plt = hp_image_section(module->image, ".plt");
    HP_PUSH(program->arena, locator->zones,
            (hp_zone){hp_span(module->bias + plt.start, hp_size(plt)), when});
    /* The resolver has a frame on the stack for as long as a binding takes. */
    uint64_t slot =
        module->bias + hp_image_section(module->image, ".got.plt").start + HP_GOT_RESOLVER_OFFSET;
    uint64_t address = 0;
    hp_function resolver;
    if (hp_read_some(program->process, slot, &address, sizeof address) == sizeof address &&
        hp_function_at(program, address, &resolver))
        HP_PUSH(program->arena, locator->zones, (hp_zone){resolver.range, when});
    return NULL;
}

/* Runtimes keep constants and caches among their code, and perf maps do not tell them apart. */
static hp_error *is_generated_data(hp_program *program, const hp_function *function, hp_range slot,
                                   bool *is_data) {
    hp_references references = {0};
    hp_range whole = function->range;
    uint64_t end = 0;
    *is_data = hp_follow_code(program, function->range, &end) && end <= slot.start;
    if (!*is_data)
        HP_TRY(hp_find_references(program, NULL, &(hp_ranges){&whole, 1, 0}, HP_FIND_OPERANDS_TOO,
                                  &references));
    HP_EACH (one, &references) {
        hp_instruction user;
        *is_data = *is_data || (one->is_certain && one->target <= slot.start &&
                                hp_instruction_at(program, one->from, &user) && user.pc_relative &&
                                !user.takes_address);
    }
    return NULL;
}

/* Whether the function loads just these bytes, as a constant that lies among its code. */
static hp_error *is_literal(hp_program *program, const hp_function *function, hp_range slot,
                            bool *is_data) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    HP_TRY(hp_decode_range(program, &scratch, function->range, &body, NULL));
    HP_EACH (one, &body)
        *is_data = *is_data ||
                   (one->pc_relative && hp_covers(hp_span(one->target, one->access_size), slot));
    return NULL;
}

static hp_error *check_bounds(hp_program *program, const hp_planned *planned) {
    const hp_place *place = &planned->place;
    hp_range slot = hp_span(place->address, planned->site.size);
    hp_function function;
    if (slot.start / hp_page_size() != (slot.end - 1) / hp_page_size())
        return hp_refuse("the slot at %s lies across two pages, and cannot be written at once",
                         place->text);
    bool is_data = !hp_function_at(program, slot.start, &function);
    if (!is_data && HP_HAS_LITERAL_POOLS)
        HP_TRY(is_literal(program, &function, slot, &is_data));
    if (!is_data && function.generated)
        HP_TRY(is_generated_data(program, &function, slot, &is_data));
    if (!is_data)
        return hp_refuse("%s is code, not a data slot: it is %s", place->text,
                         hp_describe(program, slot.start));
    const hp_patch_variable *own = hp_patch_variable_at(program, slot.start);
    if (own && slot.end > own->symbol.address + own->symbol.size)
        return hp_refuse("%u bytes at %s would reach past the end of %s", planned->site.size,
                         place->text, own->symbol.name);
    /* The halves of a pair may be two variables. */
    if (place->symbol && place->symbol->size && planned->site.kind == HP_SITE_DATA &&
        slot.end > place->base + place->symbol->size)
        return hp_refuse("%u bytes at %s would reach past the end of %s", planned->site.size,
                         place->text, place->symbol->name);
    return NULL;
}

static hp_error *choose_kind_and_size(hp_locator *locator, hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    hp_site *site = &planned->site;
    if (hp_traits(edit->kind)->has_two_values) {
        site->kind = (uint8_t)edit->kind;
        site->size = 2 * sizeof(uint64_t);
        return locator->names_readers
                   ? NULL
                   : hp_refuse("name the functions that read the pair at %s, with --reader or "
                               "HOTPATCH_OFF_STACK",
                               edit->place);
    }
    if (planned->place.import) {
        site->kind = HP_SITE_IMPORT;
        site->size = sizeof(uint64_t);
        return keep_out_of_resolver(locator, &planned->place);
    }
    if (edit->kind == HP_SITE_IMPORT)
        return hp_refuse("%s is not a GOT slot", edit->place);
    site->kind = HP_SITE_DATA;
    return hp_choose_slot_type(locator, planned);
}

static hp_meaning meaning_of(const hp_program *program, const hp_planned *planned) {
    const hp_import *import = planned->place.import;
    hp_meaning meaning = hp_traits_of(planned)->meaning;
    if (meaning == HP_MEANS_NUMBER && planned->format == HP_TABLE_OFFSET)
        return HP_MEANS_JUMP_TARGET;
    if (meaning != HP_MEANS_CALLEE || !import || import->kind != HP_DYNAMIC_ADDRESS_SLOT)
        return meaning;
    /* Such a GOT slot may hold the address of a function or of a variable. */
    uint64_t held = hp_load(planned->site.original, sizeof held);
    return hp_holds_code(program, held) ? meaning : HP_MEANS_DATA_ADDRESS;
}

static bool is_named_constant(const hp_planned *planned) {
    const hp_symbol *symbol = planned->place.symbol;
    return planned->meaning == HP_MEANS_NUMBER && !(planned->site.flags & HP_SITE_VOLATILE) &&
           symbol && symbol->size == planned->site.size;
}

hp_error *hp_locate_slot(hp_locator *locator, hp_planned *planned) {
    hp_program *program = locator->program;
    const hp_edit *edit = planned->edit;
    hp_place *place = &planned->place;
    hp_site *site = &planned->site;
    if (!hp_kind_takes(HP_SITE_DATA, edit->action))
        return hp_refuse("%s is data, and cannot take \"%s\"", edit->place,
                         hp_edit_value(program->arena, edit));
    if (!place->import)
        place->import = hp_import_at(program, place->address);
    site->address = place->address;
    HP_TRY(choose_kind_and_size(locator, planned));
    HP_TRY(check_bounds(program, planned));
    const hp_mapping *mapping = hp_mapping_at(program->process, site->address);
    site->inode = mapping ? mapping->inode : 0;
    if (mapping && mapping->protection & PROT_WRITE)
        site->flags |= HP_SITE_VOLATILE;
    if (planned->format == HP_FLOAT)
        site->flags |= HP_SITE_REAL;
    HP_TRY(hp_read_original(program, site->address, site->original, site->size));
    planned->meaning = meaning_of(program, planned);
    if (is_named_constant(planned))
        hp_notice(program,
                  "%s is a constant, so code that the compiler gave its value keeps the old one; "
                  "`sites` lists the numbers in a function",
                  edit->place);
    return NULL;
}
