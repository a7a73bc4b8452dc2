#include "commit/patch_code.h"

static hp_error *decode_whole(hp_decoder *decoder, const hp_record *record, hp_range function,
                              hp_arena *arena, hp_instructions *body) {
    const hp_sealed *code = &record->sealed.items[0];
    hp_range range = hp_intersect(function, code->range);
    hp_instruction one;
    for (uint64_t at = range.start; at < range.end; at += one.size) {
        if (!hp_decode(decoder, code->copy.bytes + (at - code->range.start), range.end - at, at,
                       &one))
            return hp_refuse("the patch's code cannot be decoded");
        HP_PUSH(arena, body, one);
    }
    return hp_join_instructions(body);
}

bool hp_record_function_has(hp_decoder *decoder, const hp_record *record, hp_range function,
                            hp_instruction_test *matches) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    if (!hp_succeeded(decode_whole(decoder, record, function, &scratch, &body)))
        return true;
    HP_EACH (one, &body)
        if (matches(record, one))
            return true;
    return false;
}

bool hp_record_code_has(hp_decoder *decoder, const hp_record *record,
                        hp_instruction_test *matches) {
    HP_EACH (function, &record->functions)
        if (hp_record_function_has(decoder, record, function->range, matches))
            return true;
    return false;
}

static const hp_label *function_starting_at(const hp_record *record, uint64_t address) {
    size_t rank = HP_RANK(&record->functions, address);
    const hp_label *function = rank ? &record->functions.items[rank - 1] : NULL;
    return function && function->range.start == address ? function : NULL;
}

static uint64_t address_taken_by(const hp_instruction *instruction) {
    if (instruction->flow != HP_FLOW_NEXT)
        return 0;
    return instruction->pc_relative ? instruction->target : (uint64_t)instruction->immediate.value;
}

static bool takes_own_address(const hp_record *record, const hp_instruction *instruction) {
    return function_starting_at(record, address_taken_by(instruction));
}

/* Adds what the patch's data and constants point to in its code. */
static hp_error *list_stored_pointers(hp_session *session, const hp_record *record, hp_arena *arena,
                                      hp_addresses *values) {
    const hp_header *header = &record->header;
    hp_range code = {header->address, header->pads.start};
    HP_TRY(hp_find_pointers(&session->process, arena, (hp_range){header->region.start, code.end},
                            code, values));
    HP_EACH (word, values)
        hp_read_some(&session->process, *word, word, sizeof *word);
    return NULL;
}

bool hp_may_outlive_revert(hp_session *session, const hp_record *record) {
    HP_SCRATCH(scratch);
    hp_range code = {record->header.address, record->header.pads.start};
    hp_addresses values = {0};
    HP_EACH (site, &record->sites)
        if (site->kind != HP_SITE_ENTRY && site->kind != HP_SITE_CALL &&
            hp_contains(code, site->destination))
            return true;
    if (!hp_succeeded(list_stored_pointers(session, record, &scratch, &values)))
        return true;
    HP_EACH (value, &values)
        if (function_starting_at(record, *value))
            return true;
    return hp_record_code_has(session->program.decoder, record, takes_own_address);
}

static hp_error *list_taken_addresses(hp_decoder *decoder, const hp_record *record, hp_arena *arena,
                                      hp_addresses *values) {
    HP_EACH (function, &record->functions) {
        HP_SCRATCH(scratch);
        hp_instructions body = {0};
        HP_TRY(decode_whole(decoder, record, function->range, &scratch, &body));
        HP_EACH (one, &body)
            if (takes_own_address(record, one))
                HP_PUSH(arena, values, address_taken_by(one));
    }
    return NULL;
}

static bool is_destination(const hp_record *record, uint64_t address) {
    HP_EACH (site, &record->sites)
        if (site->destination == address)
            return true;
    return false;
}

/* Only the loader reads the list of constructors. Another pointer to one of them still counts. */
static void drop_listed_constructors(const hp_record *record, hp_addresses *values) {
    HP_EACH (fact, &record->facts) {
        for (size_t i = 0; fact->kind == HP_FACT_CONSTRUCTOR && i < values->count; i++) {
            if (values->items[i] == fact->identity) {
                values->items[i] = 0;
                break;
            }
        }
    }
}

const char *hp_added_callback(hp_session *session, const hp_record *record) {
    HP_SCRATCH(scratch);
    hp_addresses values = {0};
    if (!hp_succeeded(list_stored_pointers(session, record, &scratch, &values)) ||
        !hp_succeeded(list_taken_addresses(session->program.decoder, record, &scratch, &values)))
        return "one of its functions";
    drop_listed_constructors(record, &values);
    HP_EACH (value, &values) {
        const hp_label *function = function_starting_at(record, *value);
        if (function && !is_destination(record, *value))
            return function->name;
    }
    return NULL;
}
