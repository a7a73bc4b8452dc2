/* What an edit's value means at its site, and whether the site can hold it. */
#include "patch/plan/plan.h"
#include "program/shape.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

uint64_t hp_value_of(const hp_plan *plan, hp_value value) {
    return value.in_patch ? hp_link_address(&plan->link, value.pointer) : value.number;
}

static bool wants_address(const hp_planned *planned) {
    hp_site_kind kind = planned->site.kind;
    if (kind == HP_SITE_DISPLACEMENT)
        return planned->instruction.pc_relative;
    if (kind == HP_SITE_DATA)
        return planned->edit->format == HP_TABLE_OFFSET;
    return kind != HP_SITE_IMMEDIATE && kind != HP_SITE_PAIR && planned->edit->action != HP_RETURN;
}

static hp_error *evaluate_float(const hp_planned *planned, const hp_operand *operand,
                                hp_value *value) {
    char *end = NULL;
    double wide = strtod(operand->text, &end);
    float narrow = (float)wide;
    if (end == operand->text || *end)
        return hp_refuse("\"%s\" is not a number; write it as 2.5", operand->text);
    if (planned->site.size == sizeof narrow && isinf(narrow) && !isinf(wide))
        return hp_refuse("%s does not fit in a float", operand->text);
    *value =
        (hp_value){.number = planned->site.size == sizeof narrow ? hp_load(&narrow, sizeof narrow)
                                                                 : hp_load(&wide, sizeof wide)};
    return NULL;
}

static hp_error *evaluate_text(hp_plan *plan, const hp_planned *planned, const char *text,
                               hp_value *value) {
    int64_t number = 0;
    bool is_number = hp_parse_integer(text, &number);
    bool is_hex = strncasecmp(text, "0x", 2) == 0;
    if (!wants_address(planned) &&
        (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0 ||
         strcasecmp(text, "null") == 0)) {
        *value = (hp_value){.number = strcasecmp(text, "true") == 0};
        return NULL;
    }
    if (is_number && !wants_address(planned)) {
        *value = (hp_value){.number = (uint64_t)number};
        /* As a bit pattern it would pass for a small negative number. */
        if (number < 0 && *text != '-' && !is_hex && planned->site.kind == HP_SITE_DATA &&
            planned->site.size < 8)
            return hp_refuse("%s does not fit in the slot at %s", text, planned->edit->place);
        return NULL;
    }
    if (is_number && !is_hex)
        return hp_refuse("%s takes a place, not the number %s%s", planned->edit->place, text,
                         planned->site.kind == HP_SITE_ENTRY
                             ? "; \"return N\" makes a function return a constant, and +0 names "
                               "its first instruction"
                             : "");
    if (!is_hex && (isdigit((unsigned char)*text) || *text == '-' || *text == '+') &&
        !strchr(text, ':'))
        return hp_refuse(
            "\"%s\" is not a whole number of 64 bits at most; write 1000, -1 or 0x3e8, "
            "and a fraction to a slot named PLACE/float or PLACE/double",
            text);
    hp_place place;
    HP_TRY(hp_resolve(plan->program, text + (*text == '&'), &place));
    *value = (hp_value){.is_address = true, .number = place.address};
    return NULL;
}

static hp_error *evaluate(hp_plan *plan, const hp_planned *planned, const hp_operand *operand,
                          hp_value *value) {
    if (operand->form == HP_NO_OPERAND)
        return NULL;
    if (planned->edit->format == HP_FLOAT && operand->form != HP_POINTER_OPERAND)
        return evaluate_float(planned, operand, value);
    if (operand->form == HP_TEXT_OPERAND)
        return evaluate_text(plan, planned, operand->text, value);
    if (operand->form == HP_NUMBER_OPERAND) {
        *value = (hp_value){.number = (uint64_t)operand->number};
        return NULL;
    }
    const hp_binding *binding = &plan->link.symbols[operand->pointer.symbol].binding;
    *value = (hp_value){.is_address = true, .pointer = operand->pointer};
    value->in_patch =
        binding->is_bound
            ? binding->is_resolver || binding->is_tls_lookup || binding->is_own_control
            : plan->request.object->symbols.items[operand->pointer.symbol].section != 0;
    if (!value->in_patch)
        value->number = hp_link_address(&plan->link, operand->pointer);
    return NULL;
}

static hp_error *check_destination(hp_plan *plan, const hp_planned *planned, bool is_called) {
    hp_program *program = plan->program;
    const char *text = planned->edit->value.text;
    if (planned->value.in_patch) {
        const hp_object *object = plan->request.object;
        uint32_t section = object->symbols.items[planned->value.pointer.symbol].section;
        return !section || object->sections.items[section].role == HP_TEXT
                   ? NULL
                   : hp_refuse(
                         "%s is not a function; name the function itself, not a pointer to it",
                         text);
    }
    hp_place place = {
        .text = text, .address = planned->value.number, .base = planned->value.number};
    hp_function function;
    hp_instructions body = {0};
    size_t index = 0;
    HP_TRY(hp_check_not_managed(plan, text, place.address));
    if (hp_function_at(program, place.address, &function) &&
        (function.range.start == place.address ||
         (is_called && function.generated &&
          hp_could_be_entry(program, function.range, place.address))))
        return NULL;
    HP_TRY(hp_find_instruction(program, &place, &function, &body, &index));
    if (is_called && hp_size(function.range) && !hp_plt_import(program, place.address))
        return hp_refuse("%s is not a function's entry: it is %s", text,
                         hp_describe(program, place.address));
    if (place.address == planned->site.address && !is_called)
        return hp_refuse("%s would jump to itself for ever", planned->edit->place);
    return NULL;
}

hp_error *hp_evaluate_values(hp_plan *plan, hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    hp_site_kind kind = planned->site.kind;
    HP_TRY(evaluate(plan, planned, &edit->value, &planned->value));
    HP_TRY(evaluate(plan, planned, &edit->second, &planned->second));
    if (edit->value.form == HP_NO_OPERAND || !wants_address(planned) ||
        kind == HP_SITE_DISPLACEMENT)
        return NULL;
    if (kind == HP_SITE_IMPORT && planned->place.import->kind == HP_DYNAMIC_ADDRESS_SLOT) {
        const hp_mapping *held =
            hp_mapping_at(plan->program->process, hp_load(planned->site.original, 8));
        if (!held || !(held->protection & PROT_EXEC)) /* the slot of a variable */
            return NULL;
    }
    bool is_called = kind == HP_SITE_ENTRY || kind == HP_SITE_CALL || kind == HP_SITE_IMPORT ||
                     edit->action == HP_CALL_TO || (kind == HP_SITE_FAR && planned->has_gate);
    return check_destination(plan, planned, is_called);
}

uint64_t hp_site_value(const hp_program *program, const hp_site *site, const uint8_t *bytes) {
    hp_instruction now;
    if (!hp_is_code_kind(site->kind))
        return hp_load(bytes, hp_min(site->size, sizeof(uint64_t)));
    if (!hp_decode(program->decoder, bytes, site->size, site->address, &now))
        return 0;
    if (site->kind == HP_SITE_IMMEDIATE || site->kind == HP_SITE_FAR)
        return (uint64_t)now.immediate.value;
    return site->kind == HP_SITE_DISPLACEMENT && !now.pc_relative ? (uint64_t)now.displacement.value
                                                                  : now.target;
}

/* Where a call really leads: past our own veneers, and the PLT. */
static uint64_t final_target(hp_plan *plan, const hp_planned *planned, uint64_t target) {
    uint64_t destination = 0;
    HP_EACH (record, plan->records)
        HP_EACH (site, &(*record)->sites)
            if ((*record)->is_on && site->address == planned->site.address)
                destination = site->destination;
    if (destination)
        return destination;
    const hp_import *import = planned->site.kind == HP_SITE_IMPORT
                                  ? planned->place.import
                                  : hp_plt_import(plan->program, target);
    hp_module *module = hp_module_at(plan->program, planned->site.address);
    hp_place place;
    if (!import || !module)
        return planned->site.kind == HP_SITE_ENTRY ? planned->place.address : target;
    destination = hp_import_value(plan->program, module, import);
    if (!destination && hp_succeeded(hp_resolve(plan->program, import->name, &place)))
        destination = place.address;
    return destination;
}

hp_error *hp_check_expectation(hp_plan *plan, const hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    const hp_site *site = &planned->site;
    hp_operand operands[2] = {
        {HP_TEXT_OPERAND, .text = hp_trimmed(plan->arena, edit->expect, strlen(edit->expect))}};
    hp_value expected[2] = {0};
    uint64_t found[2] = {0};
    HP_TRY(hp_arena_check(plan->arena));
    if (site->kind == HP_SITE_PAIR &&
        !hp_split_pair(plan->arena, edit->expect, &operands[0], &operands[1]))
        return hp_refuse("%s is a pair, and --expect takes two values: FIRST,SECOND", edit->place);
    if (strcasecmp(operands[0].text, "nop") == 0 && hp_is_code_kind(site->kind))
        operands[0].form = HP_NO_OPERAND;
    HP_TRY(evaluate(plan, planned, &operands[0], &expected[0]));
    HP_TRY(evaluate(plan, planned, &operands[1], &expected[1]));
    /* The commit compares the slot with these very bytes. */
    uint8_t bytes[HP_SITE_MAX];
    HP_TRY(hp_read(plan->program->process, site->address, bytes, site->size));
    if (!hp_is_patched(plan->program, site->address))
        memcpy(bytes, site->original, site->size);
    found[0] = hp_site_value(plan->program, site, bytes);
    size_t width =
        site->kind == HP_SITE_IMMEDIATE ? planned->instruction.operand_size : sizeof *found;
    if (site->kind == HP_SITE_PAIR)
        memcpy(found, bytes, sizeof found);
    else if (edit->format == HP_TABLE_OFFSET)
        found[0] = planned->place.base + (uint64_t)hp_load_signed(found, site->size);
    else if (site->kind == HP_SITE_DATA)
        width = site->size;
    else if (wants_address(planned) && site->kind != HP_SITE_DISPLACEMENT &&
             found[0] != expected[0].number)
        found[0] = final_target(plan, planned, found[0]);

    if (hp_fits((int64_t)expected[0].number, width) && found[1] == expected[1].number &&
        hp_load(found, width) == hp_load(&expected[0].number, width))
        return NULL;
    bool is_address = wants_address(planned) || expected[0].is_address;
    return hp_refuse("%s holds %s%s%s, not the expected %s", edit->place,
                     is_address ? hp_describe(plan->program, found[0])
                                : hp_format(plan->arena, "%" PRId64, hp_load_signed(found, width)),
                     operands[1].form ? "," : "",
                     operands[1].form ? hp_describe(plan->program, found[1]) : "", edit->expect);
}
