/* What kind of site a place is. */
#include "patch/plan/plan.h"
#include "program/generated.h"
#include "program/shape.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

enum {
    FAR_LOOKAHEAD = 4,
    CONTEXT_LINES = 2
};

const hp_instruction *hp_far_transfer(const hp_instruction *load, size_t rest) {
    for (size_t i = 1; load->loads_register && i <= rest && i <= FAR_LOOKAHEAD; i++) {
        if (load[i].through_register == load->loads_register)
            return &load[i];
        if (load[i].flow != HP_FLOW_NEXT || (load[i].reads | load[i].writes) & load->writes)
            break;
    }
    return NULL;
}

size_t hp_site_kinds_of(const hp_program *program, const hp_instruction *instruction, size_t rest,
                        hp_site_kind kinds[2]) {
    static const hp_site_kind transfers[] = {[HP_FLOW_CALL] = HP_SITE_CALL,
                                             [HP_FLOW_JUMP] = HP_SITE_JUMP,
                                             [HP_FLOW_BRANCH] = HP_SITE_BRANCH};
    size_t count = 0;
    if (instruction->relative.size && instruction->flow < HP_COUNT(transfers))
        kinds[count++] = transfers[instruction->flow];
    else if (instruction->is_nop && instruction->size >= HP_JUMP_SIZE)
        kinds[count++] = HP_SITE_NOP;
    else if (hp_far_transfer(instruction, rest))
        kinds[count++] = HP_SITE_FAR;
    else if (instruction->flow != HP_FLOW_NEXT && instruction->pc_relative &&
             hp_import_at(program, instruction->target))
        kinds[count++] = HP_SITE_IMPORT;
    else if (instruction->immediate.size)
        kinds[count++] = HP_SITE_IMMEDIATE;
    if (instruction->displacement.size && (count == 0 || kinds[0] == HP_SITE_IMMEDIATE))
        kinds[count++] = HP_SITE_DISPLACEMENT;
    return count;
}

const char *hp_listing(hp_program *program, const hp_instructions *body, size_t index) {
    const char *text = "";
    for (size_t i = index - hp_min(index, CONTEXT_LINES);
         i < body->count && i <= index + CONTEXT_LINES; i++)
        text = hp_format(program->arena, "%s\n%s %-24s %s", text, i == index ? ">" : " ",
                         hp_describe(program, body->items[i].address), body->items[i].text);
    return text;
}

hp_error *hp_find_instruction(hp_program *program, const hp_place *place, hp_function *function,
                              hp_instructions *body, size_t *index) {
    const hp_mapping *mapping = hp_mapping_at(program->process, place->address);
    if (!mapping || !(mapping->protection & PROT_EXEC))
        return hp_refuse("%s is not code", place->text);
    uint64_t ahead = (uint64_t)(FAR_LOOKAHEAD + 1) * HP_INSTRUCTION_MAX;
    hp_range range = {place->base, place->address + ahead};
    *function = (hp_function){0};
    if (hp_function_at(program, place->address, function))
        range = hp_intersect(function->range, (hp_range){0, range.end});
    else if (!hp_mapping_at(program->process, range.end))
        range.end = mapping->range.end;
    uint64_t end = 0;
    HP_TRY(hp_decode_range(program, program->arena, range, body, &end));
    size_t rank = HP_RANK(body, place->address);
    if (end <= place->address || rank == 0)
        return hp_refuse("capstone cannot decode the instruction at %s, so %s cannot be checked%s",
                         hp_describe(program, end), place->text, hp_listing(program, body, rank));
    *index = rank - 1;
    if (body->items[*index].address != place->address)
        return hp_refuse("%s is not an instruction boundary:%s", place->text,
                         hp_listing(program, body, *index));
    return NULL;
}

static bool is_transfer(hp_site_kind kind) {
    return kind == HP_SITE_CALL || kind == HP_SITE_JUMP || kind == HP_SITE_BRANCH ||
           kind == HP_SITE_FAR || kind == HP_SITE_IMPORT;
}

static bool suits(const hp_edit *edit, hp_site_kind kind, const hp_instruction *instruction) {
    bool is_jump = kind == HP_SITE_JUMP || kind == HP_SITE_BRANCH;
    if (edit->kind && edit->kind != kind && !(edit->kind == HP_SITE_JUMP && is_jump))
        return false;
    if (edit->action == HP_SKIP)
        return kind == HP_SITE_CALL || is_jump;
    if (edit->action == HP_ALWAYS || edit->action == HP_NEVER)
        return is_jump;
    if (edit->action == HP_JUMP_TO || edit->action == HP_CALL_TO)
        return kind == HP_SITE_NOP;
    if (edit->action != HP_SET || kind == HP_SITE_NOP)
        return false;
    if (kind == HP_SITE_DISPLACEMENT && edit->value.form != HP_TEXT_OPERAND)
        return instruction->pc_relative == (edit->value.form == HP_POINTER_OPERAND);
    return !edit->is_redirect || is_transfer(kind);
}

static hp_error *choose_kind(hp_plan *plan, hp_planned *planned, const hp_instructions *body,
                             size_t index) {
    const hp_edit *edit = planned->edit;
    const hp_instruction *instruction = &body->items[index];
    hp_site_kind kinds[2];
    size_t count = hp_site_kinds_of(plan->program, instruction, body->count - index - 1, kinds);
    bool first = count > 0 && suits(edit, kinds[0], instruction);
    bool second = count > 1 && suits(edit, kinds[1], instruction);
    int64_t number = 0;
    if (first && second && instruction->pc_relative) {
        first = hp_parse_integer(edit->value.text, &number);
        second = !first;
    }
    if (first && second)
        return hp_refuse("%s has both an immediate and a displacement; write %s/immediate or "
                         "%s/displacement:%s",
                         edit->place, edit->place, edit->place,
                         hp_listing(plan->program, body, index));
    if (first || second) {
        planned->site.kind = (uint8_t)kinds[second];
        return NULL;
    }
    const char *is = count
                         ? hp_format(plan->arena, "a site of kind %s", hp_site_kind_name(kinds[0]))
                         : "no kind of site";
    return hp_refuse("%s is %s, and cannot take %s%s\"%s\":%s", edit->place, is,
                     edit->kind ? hp_site_kind_name(edit->kind) : "", edit->kind ? " " : "",
                     hp_edit_value(plan->arena, edit), hp_listing(plan->program, body, index));
}

static hp_error *locate_instruction(hp_plan *plan, hp_planned *planned) {
    hp_instructions body = {0};
    size_t index = 0;
    HP_TRY(hp_find_instruction(plan->program, &planned->place, &planned->function, &body, &index));
    HP_TRY(choose_kind(plan, planned, &body, index));
    const hp_instruction *instruction = &body.items[index];
    hp_site *site = &planned->site;
    if (site->kind == HP_SITE_IMPORT) {
        hp_notice(plan->program, "%s calls through a GOT slot, which the whole module shares",
                  planned->edit->place);
        planned->place.address = instruction->target;
        planned->place.import = hp_import_at(plan->program, instruction->target);
        return hp_locate_data(plan, planned);
    }
    if (!hp_size(planned->function.range) && !planned->place.symbol && !planned->place.has_offset)
        hp_notice(plan->program,
                  "no function is known around %s, so it is taken on trust that an "
                  "instruction starts there",
                  planned->edit->place);
    if (site->kind == HP_SITE_CALL && planned->edit->action == HP_SKIP &&
        hp_next_address(instruction) == planned->function.range.end)
        return hp_refuse("the call at %s never returns, and no code follows it",
                         planned->edit->place);
    planned->instruction = *instruction;
    site->address = instruction->address;
    site->size = instruction->size;
    memcpy(site->original, instruction->bytes, instruction->size);
    planned->has_gate = site->kind == HP_SITE_CALL || site->kind == HP_SITE_NOP;
    if (site->kind == HP_SITE_FAR) {
        const hp_instruction *transfer = hp_far_transfer(instruction, body.count - index - 1);
        planned->has_gate = transfer->flow == HP_FLOW_INDIRECT_CALL;
        /* A thread between the two already holds the old target. */
        hp_zone loaded = {{hp_next_address(instruction), transfer->address + 1},
                          HP_ZONE_APPLY | HP_ZONE_REVERT};
        HP_PUSH(plan->arena, &plan->zones, loaded);
    }
    return NULL;
}

static bool names_entry(hp_plan *plan, const hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    const hp_place *place = &planned->place;
    hp_function function;
    hp_instruction first;
    if (edit->kind || place->has_offset)
        return edit->kind == HP_SITE_ENTRY;
    if (hp_function_at(plan->program, place->address, &function))
        return function.range.start == place->address;
    /* In code that nothing describes, the edit has to tell. */
    return edit->action == HP_RETURN || edit->action == HP_TRAP ||
           (edit->is_redirect && !(hp_instruction_at(plan->program, place->address, &first) &&
                                   first.flow == HP_FLOW_CALL));
}

static hp_error *locate_entry(hp_plan *plan, hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    uint64_t address = planned->place.address;
    bool is_known = hp_function_at(plan->program, address, &planned->function);
    if (planned->function.generated &&
        hp_could_be_entry(plan->program, planned->function.range, address))
        planned->function.range.start = address;
    if (is_known && planned->function.range.start != address)
        return hp_refuse("%s is not a function's entry: it is %s", edit->place,
                         hp_describe(plan->program, address));
    if (edit->action > HP_TRAP)
        return hp_refuse("%s is a function, and cannot take \"%s\"; %s+0 is its first instruction",
                         edit->place, hp_edit_value(plan->arena, edit), edit->place);
    planned->site.kind = HP_SITE_ENTRY;
    planned->site.address = address;
    return NULL;
}

hp_error *hp_locate_site(hp_plan *plan, hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    hp_place *place = &planned->place;
    bool needs_suffix = edit->kind == HP_SITE_IMPORT && !strchr(edit->place, '@') &&
                        !strchr(edit->place, '+') && !strstr(edit->place, "0x");
    HP_TRY(hp_check_not_java(edit->place));
    HP_TRY(hp_resolve(plan->program,
                      hp_format(plan->arena, "%s%s", edit->place, needs_suffix ? "@got" : ""),
                      place));
    const hp_mapping *mapping = hp_mapping_at(plan->program->process, place->address);
    HP_TRY(hp_check_private(plan, edit->place, mapping));
    if (place->module && place->module->is_vdso)
        return hp_refuse("%s is the kernel's code, in the vDSO; rebind MODULE:SYMBOL@got instead",
                         edit->place);
    HP_EACH (addition, &plan->program->additions)
        if (hp_contains(addition->range, place->address))
            return hp_refuse("%s lies in the memory of the patch %s", edit->place, addition->name);
    HP_TRY(hp_check_not_managed(plan, edit->place, place->address));
    planned->site.inode = mapping->inode;
    const hp_generated *generated = hp_generated_at(plan->program, place->address);
    bool is_code = mapping->protection & PROT_EXEC && !(generated && generated->is_data) &&
                   !(place->symbol && place->symbol->type == STT_OBJECT);
    if (!hp_is_code_kind(edit->kind) && !(is_code && edit->kind == HP_SITE_IMPORT))
        return hp_locate_data(plan, planned);
    if (!is_code && (edit->kind || (edit->is_redirect && !place->import)))
        return hp_refuse("%s is data, not code; `set` changes data", edit->place);
    if (!is_code)
        return hp_locate_data(plan, planned);
    return names_entry(plan, planned) ? locate_entry(plan, planned)
                                      : locate_instruction(plan, planned);
}
