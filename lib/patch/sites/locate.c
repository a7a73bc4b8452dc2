#include "patch/sites/locate.h"

#include "base/debug.h"
#include "patch/sites/instruction.h"
#include "program/generated.h"
#include "program/patch_variables.h"
#include "program/shape.h"
#include "runtime/go.h"

#include <inttypes.h>
#include <string.h>

static bool suits(const hp_edit *edit, hp_site_kind kind, const hp_instruction *instruction) {
    const hp_kind_traits *traits = hp_traits(kind);
    if ((edit->kind && edit->kind != kind && edit->kind != traits->also_asked_as) ||
        !hp_kind_takes(kind, edit->action))
        return false;
    /* A patch file gives a pointer for a PC-relative operand, and a number for any other. */
    if (traits->holder == HP_IN_DISPLACEMENT && edit->value.form != HP_TEXT_OPERAND)
        return instruction->pc_relative == (edit->value.form == HP_POINTER_OPERAND);
    return !edit->is_redirect || hp_means_code(traits->meaning);
}

static hp_error *choose_kind(hp_program *program, const hp_edit *edit, const hp_excerpt *excerpt,
                             hp_site_kind *kind) {
    const hp_instruction *instruction = &excerpt->body.items[excerpt->index];
    hp_site_kind kinds[2];
    size_t count = hp_site_kinds_of(program, instruction, hp_excerpt_rest(excerpt), kinds);
    bool first = count > 0 && suits(edit, kinds[0], instruction);
    bool second = count > 1 && suits(edit, kinds[1], instruction);
    int64_t number = 0;
    /* A number is then meant for the immediate, and a place for the PC-relative operand. */
    if (first && second && instruction->pc_relative) {
        first = hp_parse_integer(edit->value.text, &number);
        second = !first;
    }
    if (first && second)
        return hp_refuse("%s has both an immediate and a displacement; write %s/immediate or "
                         "%s/displacement:%s",
                         edit->place, edit->place, edit->place, hp_show_excerpt(program, excerpt));
    if (first || second) {
        *kind = kinds[second];
        return NULL;
    }
    const char *is = count
                         ? hp_format(program->arena, "a site of kind %s", hp_traits(kinds[0])->name)
                     : instruction->is_part ? "only one part of a value"
                                            : "no kind of site";
    return hp_refuse("%s is %s, and cannot take %s%s\"%s\":%s", edit->place, is,
                     edit->kind ? hp_traits(edit->kind)->name : "", edit->kind ? " " : "",
                     hp_edit_value(program->arena, edit), hp_show_excerpt(program, excerpt));
}

static void set_kind(hp_planned *planned, hp_site_kind kind) {
    const hp_kind_traits *traits = hp_traits(kind);
    planned->site.kind = (uint8_t)kind;
    planned->gate = traits->gate;
    planned->meaning = traits->meaning;
    if (planned->edit->action == HP_RETURN)
        planned->meaning = HP_MEANS_NUMBER;
    else if (planned->edit->action == HP_CALL_TO)
        planned->meaning = HP_MEANS_CALLEE;
    else if (traits->holder == HP_IN_DISPLACEMENT && planned->instruction.pc_relative)
        planned->meaning = HP_MEANS_DATA_ADDRESS;
}

/* A far site loads a register, and a later instruction calls or jumps through that. */
static hp_error *follow_far_site(hp_locator *locator, const hp_instruction *transfer,
                                 hp_planned *planned) {
    if (transfer->flow != HP_FLOW_INDIRECT_CALL) {
        planned->gate = HP_NO_GATE;
        planned->meaning = HP_MEANS_JUMP_TARGET;
    }
    /* A thread between the two instructions already holds the old target. */
    hp_zone loaded = {{hp_next_address(&planned->instruction), transfer->address + 1},
                      HP_ZONE_APPLY | HP_ZONE_REVERT};
    HP_PUSH(locator->program->arena, locator->zones, loaded);
    return NULL;
}

static hp_error *locate_instruction(hp_locator *locator, hp_planned *planned) {
    hp_program *program = locator->program;
    const hp_edit *edit = planned->edit;
    hp_excerpt excerpt;
    hp_site_kind kind = HP_SITE_ANY;
    HP_TRY(hp_find_instruction(program, &planned->place, &excerpt));
    HP_TRY(choose_kind(program, edit, &excerpt, &kind));
    const hp_instruction *instruction = &excerpt.body.items[excerpt.index];
    planned->function = excerpt.function;
    if (hp_traits(kind)->holder == HP_IN_SLOT) {
        hp_notice(program, "%s calls through a GOT slot, which the whole module shares",
                  edit->place);
        planned->place.address = instruction->target;
        planned->place.import = hp_import_at(program, instruction->target);
        return hp_locate_slot(locator, planned);
    }
    if (!hp_size(planned->function.range) && !planned->place.symbol && !planned->place.has_offset)
        hp_notice(program,
                  "no function is known around %s, so it is taken on trust that an "
                  "instruction starts there",
                  edit->place);
    if (hp_is_call(instruction) && edit->action == HP_SKIP &&
        hp_next_address(instruction) == planned->function.range.end)
        return hp_refuse("the call at %s never returns, and no code follows it", edit->place);
    planned->instruction = *instruction;
    planned->site.address = instruction->address;
    planned->site.size = hp_site_size(instruction);
    planned->site.flags |= instruction->span ? HP_SITE_SPLIT : 0;
    memcpy(planned->site.original, instruction->bytes, planned->site.size);
    if (instruction->span && hp_is_go_code(program, instruction->address))
        return hp_refuse("a preempted goroutine, which no stack shows, could be between the "
                         "instructions of %s",
                         edit->place);
    set_kind(planned, kind);
    const hp_instruction *transfer = hp_far_transfer(instruction, hp_excerpt_rest(&excerpt));
    return transfer ? follow_far_site(locator, transfer, planned) : NULL;
}

static bool names_entry(hp_program *program, const hp_edit *edit, const hp_place *place) {
    hp_function function;
    hp_instruction first;
    if (edit->kind || place->has_offset)
        return edit->kind == HP_SITE_ENTRY;
    if (hp_function_at(program, place->address, &function))
        return function.range.start == place->address;
    /* No symbol or unwind table describes this code, so only the action tells what is meant. */
    return edit->action == HP_RETURN || edit->action == HP_TRAP ||
           (edit->is_redirect &&
            !(hp_instruction_at(program, place->address, &first) && first.flow == HP_FLOW_CALL));
}

static hp_error *locate_entry(hp_program *program, hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    uint64_t address = planned->place.address;
    bool is_known = hp_function_at(program, address, &planned->function);
    if (planned->function.generated && hp_could_be_entry(program, planned->function.range, address))
        planned->function.range.start = address;
    if (is_known && planned->function.range.start != address)
        return hp_refuse("%s is not a function's entry: it is %s", edit->place,
                         hp_describe(program, address));
    if (!hp_kind_takes(HP_SITE_ENTRY, edit->action))
        return hp_refuse("%s is a function, and cannot take \"%s\"; %s+0 is its first instruction",
                         edit->place, hp_edit_value(program->arena, edit), edit->place);
    set_kind(planned, HP_SITE_ENTRY);
    planned->site.address = address;
    return NULL;
}

static hp_error *check_may_be_written(hp_locator *locator, const char *text, const hp_place *place,
                                      const hp_mapping *mapping) {
    HP_TRY(hp_check_private(locator->program, text, mapping));
    if (place->module && place->module->is_vdso)
        return hp_refuse("%s is the kernel's code, in the vDSO; rebind MODULE:SYMBOL@got instead",
                         text);
    const hp_patch_variable *variable = hp_patch_variable_at(locator->program, place->address);
    if (variable)
        return variable->is_constant
                   ? hp_refuse("%s is a constant of the patch %s; change the patch instead", text,
                               variable->patch)
                   : NULL;
    HP_EACH (addition, &locator->program->additions)
        if (hp_contains(addition->range, place->address))
            return hp_refuse("%s lies in the memory of the patch %s", text, addition->name);
    return hp_check_not_managed(locator->program, locator->runtimes, text, place->address);
}

static hp_error *locate(hp_locator *locator, hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    const hp_place *place = &planned->place;
    const hp_kind_traits *asked = hp_traits(edit->kind);
    const hp_generated *generated = hp_generated_at(locator->program, place->address);
    bool is_code = hp_holds_code(locator->program, place->address) &&
                   !(generated && generated->is_data) &&
                   !(place->symbol && place->symbol->type == STT_OBJECT);
    /* A kind of slot that has a matcher can also be named by an instruction that uses it. */
    if (!asked->is_code && !(is_code && asked->matches))
        return hp_locate_slot(locator, planned);
    if (!is_code && (edit->kind || (edit->is_redirect && !place->import)))
        return hp_refuse("%s is data, not code; `set` changes data", edit->place);
    if (!is_code)
        return hp_locate_slot(locator, planned);
    return names_entry(locator->program, edit, place) ? locate_entry(locator->program, planned)
                                                      : locate_instruction(locator, planned);
}

hp_error *hp_locate_site(hp_locator *locator, const hp_edit *edit, hp_planned *planned) {
    hp_program *program = locator->program;
    *planned = (hp_planned){.edit = edit, .format = edit->format};
    HP_TRY(hp_check_not_java(edit->place));
    HP_TRY(hp_resolve(program, hp_edit_full_place(program->arena, edit), &planned->place));
    const hp_mapping *mapping = hp_mapping_at(program->process, planned->place.address);
    HP_ASSERT(mapping);
    HP_TRY(check_may_be_written(locator, edit->place, &planned->place, mapping));
    planned->site.inode = mapping->inode;
    HP_TRY(locate(locator, planned));
    hp_debug("%s is a site of kind %s at %#" PRIx64, edit->place, hp_traits_of(planned)->name,
             planned->site.address);
    return NULL;
}
