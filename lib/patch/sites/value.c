#include "patch/sites/value.h"

#include "patch/request/literal.h"
#include "patch/sites/instruction.h"
#include "patch/sites/real.h"
#include "program/landing.h"
#include "program/shape.h"

#include <inttypes.h>
#include <string.h>

static hp_error *not_an_integer(const hp_planned *planned, const char *text) {
    if (planned->type_name)
        return hp_refuse("%s has the type %s, and \"%s\" is not a whole number of 64 bits at most; "
                         "write 1000, -1 or 0x3e8",
                         planned->edit->place, planned->type_name, text);
    return hp_refuse("\"%s\" is not a whole number of 64 bits at most; write 1000, -1 or 0x3e8, "
                     "and a fraction to a slot named PLACE/float or PLACE/double",
                     text);
}

static hp_error *evaluate_text(hp_program *program, const hp_planned *planned, const char *text,
                               hp_value *value) {
    hp_literal literal = hp_parse_literal(text);
    bool is_decimal = literal.form == HP_LITERAL_DECIMAL;
    if (literal.form == HP_LITERAL_OTHER_NUMBER)
        return not_an_integer(planned, text);
    if (planned->meaning == HP_MEANS_NUMBER && literal.form != HP_LITERAL_PLACE) {
        *value = (hp_value){.number = (uint64_t)literal.number};
        /* A number near 2^64 has wrapped around, and would pass for a small negative one. */
        if (is_decimal && literal.number < 0 && *text != '-' && !hp_traits_of(planned)->is_code &&
            planned->site.size < sizeof literal.number)
            return hp_refuse("%s does not fit in the slot at %s", text, planned->edit->place);
        return NULL;
    }
    if (is_decimal)
        return hp_refuse("%s takes a place, not the number %s%s", planned->edit->place, text,
                         hp_is_entry(planned)
                             ? "; \"return N\" makes a function return a constant, and +0 names "
                               "its first instruction"
                             : "");
    hp_place place;
    HP_TRY(hp_resolve(program, text + (*text == '&'), &place));
    *value = (hp_value){.is_address = true, .number = place.address};
    return NULL;
}

static hp_value evaluate_pointer(const hp_link *link, hp_pointer pointer) {
    const hp_binding *binding = &link->symbols[pointer.symbol].binding;
    hp_value value = {.is_address = true, .pointer = pointer};
    /* These externs are reached through pads or data that the patch's own memory holds. */
    value.in_patch = binding->is_bound ? hp_lies_in_veneer(binding) || binding->is_own_control
                                       : link->object->symbols.items[pointer.symbol].section != 0;
    if (!value.in_patch)
        value.number = hp_link_address(link, pointer);
    return value;
}

static hp_error *evaluate_one(const hp_evaluator *evaluator, const hp_planned *planned,
                              const hp_operand *operand, hp_value *value) {
    if (operand->form == HP_TEXT_OPERAND)
        return evaluate_text(evaluator->program, planned, operand->text, value);
    if (operand->form == HP_NUMBER_OPERAND)
        *value = (hp_value){.number = (uint64_t)operand->number};
    else if (operand->form == HP_POINTER_OPERAND)
        *value = evaluate_pointer(evaluator->link, operand->pointer);
    return NULL;
}

static hp_error *evaluate(const hp_evaluator *evaluator, const hp_planned *planned,
                          const hp_operand operands[2], hp_values *values) {
    *values = (hp_values){0};
    if (planned->format == HP_FLOAT &&
        (operands[0].form == HP_TEXT_OPERAND || operands[0].form == HP_NUMBER_OPERAND))
        return hp_evaluate_real(evaluator->program, planned, &operands[0], values);
    HP_TRY(evaluate_one(evaluator, planned, &operands[0], &values->first));
    return evaluate_one(evaluator, planned, &operands[1], &values->second);
}

static hp_error *check_patch_function(const hp_object *object, const char *text,
                                      hp_pointer pointer) {
    uint32_t section = object->symbols.items[pointer.symbol].section;
    if (section && object->sections.items[section].role != HP_TEXT)
        return hp_refuse("%s is not a function; name the function itself, not a pointer to it",
                         text);
    return NULL;
}

static hp_error *check_destination(const hp_evaluator *evaluator, const hp_planned *planned,
                                   uint64_t address) {
    hp_program *program = evaluator->program;
    const char *text = planned->edit->value.text;
    bool is_called = planned->meaning == HP_MEANS_CALLEE;
    hp_function function;
    HP_TRY(hp_check_not_managed(program, evaluator->runtimes, text, address));
    if (hp_function_at(program, address, &function) &&
        (function.range.start == address ||
         (is_called && function.generated && hp_could_be_entry(program, function.range, address))))
        return NULL;
    hp_place place = {.text = text, .address = address, .base = address};
    hp_excerpt excerpt;
    HP_TRY(hp_find_instruction(program, &place, &excerpt));
    if (is_called && hp_size(excerpt.function.range) && !hp_plt_import(program, address))
        return hp_refuse("%s is not a function's entry: it is %s", text,
                         hp_describe(program, address));
    if (address == planned->site.address && !is_called)
        return hp_refuse("%s would jump to itself for ever", planned->edit->place);
    return NULL;
}

/* The program itself branches to what a slot or a far site holds, so no veneer can step in. */
static hp_error *check_landing(hp_program *program, const hp_planned *planned, hp_value value) {
    hp_holder holder = hp_traits_of(planned)->holder;
    hp_function function;
    if (!value.is_address || value.in_patch ||
        (holder != HP_IN_SLOT && planned->site.kind != HP_SITE_FAR) ||
        !hp_function_at(program, value.number, &function))
        return NULL;
    hp_indirect_branch branch = {planned->meaning != HP_MEANS_JUMP_TARGET,
                                 planned->instruction.loads_register};
    if (!hp_means_code(planned->meaning))
        branch.is_call = function.range.start == value.number;
    if (!hp_landing_faults(program, value.number, branch))
        return NULL;
    return hp_refuse("%s has no landing pad for an indirect %s, which the processor demands there; "
                     "lead %s to a function of a patch that calls it",
                     hp_describe(program, value.number), branch.is_call ? "call" : "jump",
                     planned->edit->place);
}

hp_error *hp_evaluate_values(const hp_evaluator *evaluator, const hp_planned *planned,
                             hp_values *values) {
    const hp_edit *edit = planned->edit;
    const hp_operand operands[2] = {edit->value, edit->second};
    HP_TRY(evaluate(evaluator, planned, operands, values));
    HP_TRY(check_landing(evaluator->program, planned, values->first));
    HP_TRY(check_landing(evaluator->program, planned, values->second));
    if (edit->value.form == HP_NO_OPERAND || !hp_means_code(planned->meaning))
        return NULL;
    if (values->first.in_patch)
        return check_patch_function(evaluator->link->object, edit->value.text,
                                    values->first.pointer);
    return check_destination(evaluator, planned, values->first.number);
}

/* Where the site really leads: past the pads of applied patches, and past the PLT. */
static uint64_t final_target(const hp_evaluator *evaluator, const hp_planned *planned,
                             uint64_t target) {
    hp_program *program = evaluator->program;
    uint64_t destination = 0;
    HP_EACH (record, evaluator->records)
        HP_EACH (site, &(*record)->sites)
            if ((*record)->is_on && site->address == planned->site.address)
                destination = site->destination;
    if (destination)
        return destination;
    const hp_import *import =
        hp_traits_of(planned)->is_code ? hp_plt_import(program, target) : planned->place.import;
    hp_module *module = hp_module_at(program, planned->site.address);
    hp_place place;
    if (!import || !module)
        return hp_is_entry(planned) ? planned->place.address : target;
    destination = hp_import_value(program, module, import);
    if (!destination && hp_succeeded(hp_resolve(program, import->name, &place)))
        destination = place.address;
    return destination;
}

typedef struct {
    uint64_t words[2];
    size_t width; /* of the first word, in bytes */
} content;

static hp_error *read_content(const hp_program *program, const hp_planned *planned,
                              content *found) {
    const hp_site *site = &planned->site;
    const hp_kind_traits *traits = hp_traits_of(planned);
    /* The commit checks that an unpatched site still holds `original`, so that is compared here. */
    uint8_t bytes[HP_SITE_MAX];
    HP_TRY(hp_read(program->process, site->address, bytes, site->size));
    if (!hp_is_patched(program, site->address))
        memcpy(bytes, site->original, site->size);
    *found =
        (content){{hp_site_value(program, site, &planned->instruction, bytes)}, sizeof(uint64_t)};
    if (traits->holder == HP_IN_IMMEDIATE && planned->meaning == HP_MEANS_NUMBER) {
        found->width = planned->instruction.operand_size;
    } else if (planned->format == HP_TABLE_OFFSET) {
        found->words[0] = planned->place.base + (uint64_t)hp_load_signed(bytes, site->size);
    } else if (traits->holder == HP_IN_SLOT) {
        memcpy(found->words, bytes, site->size);
        found->width = hp_min(site->size, sizeof(uint64_t));
    }
    return NULL;
}

static const char *show_content(hp_program *program, const hp_planned *planned,
                                const content *found, const hp_values *expected) {
    if (planned->format == HP_FLOAT)
        return hp_show_real(program->arena, found->words, planned->site.size);
    const char *first =
        planned->meaning != HP_MEANS_NUMBER || expected->first.is_address
            ? hp_describe(program, found->words[0])
            : hp_format(program->arena, "%" PRId64, hp_load_signed(found->words, found->width));
    return hp_traits_of(planned)->has_two_values
               ? hp_format(program->arena, "%s,%s", first, hp_describe(program, found->words[1]))
               : first;
}

hp_error *hp_check_expectation(const hp_evaluator *evaluator, const hp_planned *planned) {
    hp_program *program = evaluator->program;
    const hp_edit *edit = planned->edit;
    hp_operand operands[2];
    hp_values expected;
    content found;
    HP_TRY(hp_parse_expectation(program->arena, edit, planned->site.kind, operands));
    HP_TRY(evaluate(evaluator, planned, operands, &expected));
    HP_TRY(read_content(program, planned, &found));
    uint64_t wanted = expected.first.number;
    if (hp_means_code(hp_traits_of(planned)->meaning) && planned->meaning != HP_MEANS_NUMBER &&
        found.words[0] != wanted)
        found.words[0] = final_target(evaluator, planned, found.words[0]);
    if (hp_fits((int64_t)wanted, found.width) && found.words[1] == expected.second.number &&
        hp_load(found.words, found.width) == hp_load(&wanted, found.width))
        return NULL;
    return hp_refuse("%s holds %s, not the expected %s", edit->place,
                     show_content(program, planned, &found, &expected), edit->expect);
}
