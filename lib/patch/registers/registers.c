#include "patch/registers/registers.h"

#include "patch/registers/register_use.h"
#include "program/resolve.h"

typedef struct {
    const hp_register_query *query;
    const hp_redirection *planned;
    hp_register_set old_clobbers;
    bool old_does_nothing;
    hp_effects effects;
    hp_register_set read_after; /* by any caller */
    hp_arena flow_arena;
    hp_caller_flow flow;
} inquiry;

static hp_error *cannot_keep(const inquiry *about, uint64_t call, const char *why) {
    return hp_refuse(
        "the call at %s may keep values in registers that the new code for %s changes, and "
        "%s; replace that caller too",
        hp_describe(about->query->program, call), about->planned->name, why);
}

static hp_error *consider_call(inquiry *about, uint64_t call, uint64_t return_address) {
    hp_program *program = about->query->program;
    hp_preservation *preservation = about->planned->preservation;
    hp_function caller;
    if (!hp_function_at(program, call, &caller))
        return cannot_keep(about, call, "no symbol or unwind table describes it");
    if (caller.range.start != about->flow.function.range.start) {
        hp_arena_clear(&about->flow_arena);
        HP_TRY(hp_analyse_caller(program, &about->flow_arena, &caller, &about->flow));
    }
    hp_register_set before = 0;
    hp_register_set after = 0;
    hp_around_call(&about->flow, call, &before, &after);
    about->read_after |= after;
    hp_register_set kept = before & after & about->effects.clobbers & ~about->old_clobbers;
    hp_frame_rule rule = {.base = -1};
    hp_frame_rule_at(caller.module->rules, call - caller.module->bias, &rule);
    bool is_aligned = about->flow.calls_out && rule.base == HP_DWARF_STACK_POINTER &&
                      rule.offset % HP_STACK_ALIGNMENT == 0;
    /* AVX-512 state counts only where there is a sign of it. */
    if (about->flow.is_complete && about->flow.vector_size <= HP_MAX_SAVED_VECTOR)
        kept &= ~HP_UNSAVABLE_SCRATCH;
    if (!kept && (is_aligned || !(about->effects.clobbers & HP_VECTOR_SCRATCH)))
        return NULL;
    if (kept & ~HP_GENERAL_SCRATCH &&
        (!about->flow.is_complete || about->flow.vector_size > HP_MAX_SAVED_VECTOR))
        return cannot_keep(about, call, "it uses AVX-512, whose registers are not saved");
    /* A frame that is realigned has a rule of its own, and a frame pointer. */
    bool by_sp = rule.base == HP_DWARF_STACK_POINTER;
    hp_frame_entry entry;
    if (rule.base < 0 &&
        !hp_frames_find(hp_module_frames(caller.module), call - caller.module->bias, &entry))
        return cannot_keep(about, call, "no unwind table gives the size of its frame");
    preservation->registers |= kept;
    preservation->vector_size = (uint8_t)hp_max(preservation->vector_size, about->flow.vector_size);
    HP_PUSH(about->query->program->arena, &preservation->callers,
            (hp_caller){return_address,
                        by_sp ? (uint32_t)hp_min((uint64_t)rule.offset - 8, UINT32_MAX) : 0,
                        !by_sp});
    return NULL;
}

/* Those who call a function that jumps to this one count on this one too. */
static hp_error *consider_callers(inquiry *about, const hp_function *function, bool is_indexed) {
    const hp_register_query *query = about->query;
    hp_ranges queue = {0};
    HP_PUSH(query->program->arena, &queue, function->range);
    for (size_t i = 0; i < queue.count; i++) {
        hp_range start = hp_span(queue.items[i].start, 1);
        hp_references references = {0};
        if (i == 0 && is_indexed)
            references = hp_references_into(query->references, start);
        else
            HP_TRY(hp_find_references(query->program, function->module, &(hp_ranges){&start, 1, 0},
                                      false, &references));
        HP_EACH (reference, &references) {
            hp_instruction one;
            hp_function jumper;
            if (!hp_instruction_at(query->program, reference->from, &one))
                continue;
            if (one.flow == HP_FLOW_CALL) {
                HP_TRY(consider_call(about, one.address, hp_next_address(&one)));
                continue;
            }
            bool known =
                !reference->is_certain || !hp_function_at(query->program, one.address, &jumper);
            HP_EACH (queued, &queue)
                known = known || hp_contains(*queued, one.address);
            if (!known)
                HP_PUSH(query->program->arena, &queue, jumper.range);
        }
    }
    return NULL;
}

static hp_return_kind return_kind(const hp_register_query *query, const hp_redirection *planned) {
    const hp_object *object = query->link ? query->link->object : NULL;
    const hp_object_symbol *function = object && planned->leads_to == HP_TO_PATCH
                                           ? hp_object_pointee(object, planned->pointer)
                                           : NULL;
    if (planned->returns || !function)
        return planned->returns;
    return hp_object_return_kind(object->file, object->file_size, function->name);
}

/* A register that the old function leaves alone may still be its result, passed through from an
 * argument. Restoring that would undo the fix. */
static hp_error *spare_result(inquiry *about) {
    static const hp_register_set results[] = {[HP_RETURNS_INTEGER] = HP_INTEGER_RESULT,
                                              [HP_RETURNS_WIDE_INTEGER] = HP_WIDE_INTEGER_RESULT,
                                              [HP_RETURNS_FLOAT] = HP_FLOAT_RESULT};
    const hp_redirection *planned = about->planned;
    hp_register_set doubtful =
        planned->preservation->registers & HP_RESULT_REGISTERS & ~HP_INTEGER_RESULT;
    hp_return_kind returns = doubtful ? return_kind(about->query, planned) : HP_RETURNS_NOTHING;
    if (returns != HP_RETURNS_UNKNOWN && returns != HP_RETURNS_AGGREGATE) {
        planned->preservation->registers &= ~results[returns];
        return NULL;
    }
    bool gives_integer = about->old_clobbers & about->read_after & HP_INTEGER_RESULT;
    bool may_give_float = doubtful & HP_FLOAT_RESULT && !gives_integer &&
                          (about->old_does_nothing || about->effects.mentions & HP_FLOAT_RESULT);
    if (returns == HP_RETURNS_UNKNOWN && may_give_float)
        return hp_refuse(
            "cannot tell whether %s returns a floating-point argument unchanged, or its "
            "callers keep a value in that register; compile the patch with -g, or give the "
            "target's debug file",
            planned->name);
    /* A small struct comes back in two registers of one class, or one of each. */
    if (returns == HP_RETURNS_AGGREGATE && (doubtful & about->effects.mentions))
        hp_notice(about->query->program,
                  "%s returns a struct: a field that the old code returned "
                  "untouched from an argument register keeps that value",
                  planned->name);
    else if (returns == HP_RETURNS_UNKNOWN)
        hp_notice(about->query->program,
                  "registers that %s left alone are kept for its callers, and "
                  "taken not to be its result; compile with -g to have that checked",
                  planned->name);
    return NULL;
}

static hp_error *find_effects(inquiry *about) {
    const hp_register_query *query = about->query;
    const hp_redirection *planned = about->planned;
    if (planned->leads_to == HP_TO_CONSTANT) {
        about->effects.clobbers = HP_INTEGER_RESULT;
        return NULL;
    }
    HP_TRY(hp_possible_effects(query->program,
                               planned->leads_to == HP_TO_PATCH ? query->code : NULL,
                               planned->destination, &about->effects));
    HP_EACH (callee, &about->effects.always_calls)
        if (planned->site->kind == HP_SITE_ENTRY && *callee == planned->function->range.start)
            return hp_refuse("%s always calls %s, which it replaces, and would never return; "
                             "HOTPATCH_WRAP lets it call the old code",
                             planned->destination_name, planned->name);
    return NULL;
}

static hp_error *inquire(inquiry *about) {
    hp_program *program = about->query->program;
    const hp_redirection *planned = about->planned;
    hp_site_kind kind = planned->site->kind;
    hp_function callee;
    uint64_t old =
        kind == HP_SITE_ENTRY ? planned->function->range.start : planned->instruction->target;
    bool is_tail_call = (kind == HP_SITE_JUMP || kind == HP_SITE_BRANCH) &&
                        !hp_contains(planned->function->range, old) &&
                        hp_function_at(program, old, &callee) && callee.range.start == old &&
                        planned->leads_to == HP_TO_PROGRAM &&
                        hp_function_at(program, planned->destination, &callee) &&
                        callee.range.start == planned->destination;
    if (kind != HP_SITE_ENTRY && kind != HP_SITE_CALL && !is_tail_call)
        return NULL;
    HP_TRY(find_effects(about));
    hp_module *module = planned->function->module;
    /* Go keeps nothing in registers across a call, and its stacks have no room for a thunk. */
    if (!module || module->image->has_go_code)
        return NULL;
    HP_TRY(hp_known_clobbers(program, old, &about->old_clobbers, &about->old_does_nothing));
    if (about->old_clobbers == HP_ALL_SCRATCH ||
        !(about->effects.clobbers & (~about->old_clobbers | HP_VECTOR_SCRATCH)))
        return NULL;
    if (kind == HP_SITE_CALL)
        HP_TRY(consider_call(about, planned->site->address, hp_next_address(planned->instruction)));
    else
        HP_TRY(consider_callers(about, planned->function, kind == HP_SITE_ENTRY));
    HP_SORT(&planned->preservation->callers, hp_compare_starts);
    return spare_result(about);
}

hp_error *hp_plan_preservation(const hp_register_query *query) {
    inquiry about = {0};
    hp_error *error = NULL;
    for (size_t i = 0; !error && i < query->redirections->count; i++) {
        /* The last caller's analysis is kept: one function often calls many that are replaced. */
        about = (inquiry){query, &query->redirections->items[i], .flow_arena = about.flow_arena,
                          .flow = about.flow};
        error = inquire(&about);
    }
    hp_arena_clear(&about.flow_arena);
    return error;
}
