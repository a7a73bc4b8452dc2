#include "patch/registers/callers.h"

#include "program/resolve.h"
#include "program/shape.h"

enum {
    /* Limits for code without symbols or unwind tables, where each function costs a search of the
     * module: how far before a jump its function may start, and how many such jumps are followed.
     */
    MAX_UNDESCRIBED_SIZE = 16384,
    MAX_UNDESCRIBED_JUMPS = 256
};

static bool diverts(const hp_site *site) {
    return site->kind == HP_SITE_ENTRY || site->kind == HP_SITE_CALL ||
           site->kind == HP_SITE_JUMP || site->kind == HP_SITE_BRANCH;
}

static hp_error *add_sites(hp_call_graph *graph, const hp_record *record) {
    hp_program *program = graph->program;
    HP_EACH (site, &record->sites) {
        if (!diverts(site) || !hp_site_is_mapped(program->process, site))
            continue;
        bool has_hop = site->flags & HP_SITE_IN_PADDING &&
                       site + 1 < record->sites.items + record->sites.count;
        uint64_t address = has_hop ? site[1].address : site->address;
        HP_PUSH(program->arena, &graph->diversions, (hp_diversion){address, site->destination});
        if (hp_module_at(program, site->destination))
            HP_PUSH(program->arena, &graph->routes,
                    (hp_applied_route){site->destination, site, address});
    }
    return NULL;
}

hp_error *hp_read_call_graph(hp_program *program, const hp_records *records, hp_call_graph *graph) {
    *graph = (hp_call_graph){.program = program};
    /* A site that a newer patch covers counts too, because reverting that one uncovers it. */
    HP_EACH (record, records) {
        if (!(*record)->is_on)
            continue;
        HP_TRY(add_sites(graph, *record));
        HP_PUSH(program->arena, &graph->patches, (hp_applied_patch){.record = *record});
    }
    HP_SORT(&graph->diversions, hp_compare_starts);
    HP_SORT(&graph->routes, hp_compare_starts);
    return NULL;
}

/* Most changes need no callers, so patches are decoded on first use. */
static hp_error *read_patches(hp_call_graph *graph) {
    for (size_t i = 0; !graph->has_read_patches && i < graph->patches.count; i++)
        HP_TRY(hp_read_applied_code(graph->program, graph->patches.items[i].record,
                                    &graph->patches.items[i].code));
    graph->has_read_patches = true;
    return NULL;
}

typedef struct {
    hp_arena *arena;
    HP_VECTOR(hp_routine) queue; /* the function, and all that reach it without a call */
    hp_callers *callers;
    bool follows_undescribed;
    size_t undescribed_jumps;
} caller_search;

static hp_error *enqueue(caller_search *search, hp_routine routine) {
    HP_EACH (queued, &search->queue)
        if (queued->range.start == routine.range.start)
            return NULL;
    HP_PUSH(search->arena, &search->queue, routine);
    return NULL;
}

/* Nothing tells where the function around this jump starts. So each address before it that is
 * called or jumped to counts as a start, if decoding from there gets as far as the jump. */
static hp_error *enqueue_undescribed(hp_program *program, caller_search *search, uint64_t jump) {
    hp_module *module = hp_module_at(program, jump);
    hp_range before = {jump - hp_min(jump, MAX_UNDESCRIBED_SIZE), jump + 1};
    hp_references references = {0};
    HP_EACH (queued, &search->queue)
        if (hp_contains(queued->range, jump))
            return NULL;
    if (search->undescribed_jumps++ == MAX_UNDESCRIBED_JUMPS)
        return hp_refuse(
            "too much code without symbols or unwind tables jumps to %s to find all its "
            "callers; give the target's debug file",
            hp_describe(program, search->queue.items[0].range.start));
    HP_TRY(hp_find_references(program, module, &(hp_ranges){&before, 1, 0}, HP_FIND_TRANSFERS,
                              &references));
    uint64_t tried = 0;
    HP_EACH (reference, &references) {
        hp_instruction one;
        hp_range code = {reference->target, 0};
        if (code.start == tried || !hp_instruction_at(program, reference->from, &one) ||
            (one.flow != HP_FLOW_CALL && one.flow != HP_FLOW_JUMP))
            continue;
        tried = code.start;
        if (hp_follow_code(program, hp_span(code.start, 2 * (uint64_t)MAX_UNDESCRIBED_SIZE),
                           &code.end) &&
            hp_contains(code, jump))
            HP_TRY(enqueue(search, (hp_routine){code, module, NULL}));
    }
    return NULL;
}

/* Takes in an instruction of the program that leads to a queued function. */
static hp_error *add_origin(hp_program *program, caller_search *search, hp_range instruction,
                            hp_flow flow) {
    hp_function function = {0};
    bool is_described = hp_function_at(program, instruction.start, &function);
    hp_routine routine = {function.range, function.module, NULL};
    /* A JIT compiler promises nothing about the code that it calls. */
    if (is_described && !function.module)
        return NULL;
    if (flow == HP_FLOW_CALL)
        HP_PUSH(search->arena, &search->callers->calls, (hp_direct_call){instruction, routine});
    else if (is_described)
        HP_TRY(enqueue(search, routine));
    else if (search->follows_undescribed && hp_module_at(program, instruction.start))
        HP_TRY(enqueue_undescribed(program, search, instruction.start));
    return NULL;
}

static hp_error *add_program_callers(hp_program *program, caller_search *search,
                                     const hp_routine *callee, const hp_references *known) {
    hp_range start = hp_span(callee->range.start, 1);
    hp_references references = {0};
    if (known)
        references = hp_references_into(known, start);
    else
        HP_TRY(hp_find_references(program, callee->module, &(hp_ranges){&start, 1, 0},
                                  HP_FIND_TRANSFERS, &references));
    HP_EACH (reference, &references) {
        hp_instruction one;
        if (hp_instruction_at(program, reference->from, &one) && one.relative.size)
            HP_TRY(add_origin(program, search, hp_span(one.address, one.size), one.flow));
    }
    return NULL;
}

/* A redirected entry acts as a jump from that function. */
static hp_error *add_routes(const hp_call_graph *graph, caller_search *search, uint64_t callee) {
    for (size_t i = HP_RANK(&graph->routes, callee);
         i > 0 && graph->routes.items[i - 1].destination == callee; i--) {
        const hp_applied_route *route = &graph->routes.items[i - 1];
        HP_TRY(add_origin(graph->program, search, hp_span(route->address, route->site->size),
                          route->site->kind == HP_SITE_CALL ? HP_FLOW_CALL : HP_FLOW_JUMP));
    }
    return NULL;
}

static hp_error *add_patch_callers(caller_search *search, hp_patch_code *patch,
                                   const hp_routine *callee) {
    hp_patch_transfers transfers = hp_transfers_to(&patch->transfers, callee->range.start);
    HP_EACH (transfer, &transfers) {
        hp_routine routine = {transfer->function, callee->module, patch};
        if (transfer->is_call)
            HP_PUSH(search->arena, &search->callers->calls,
                    (hp_direct_call){transfer->instruction, routine});
        else
            HP_TRY(enqueue(search, routine));
    }
    transfers = hp_transfers_to(&patch->thunk_calls, callee->range.start);
    HP_EACH (transfer, &transfers)
        HP_PUSH(search->arena, &search->callers->thunk_returns, transfer->instruction.end);
    return NULL;
}

hp_error *hp_find_callers(hp_call_graph *graph, hp_arena *arena, const hp_routine *function,
                          const hp_references *known, hp_callers *callers) {
    hp_function described;
    /* Undescribed code can count on a promise only if the function is undescribed too. */
    caller_search search = {arena, .callers = callers,
                            .follows_undescribed =
                                !hp_function_at(graph->program, function->range.start, &described)};
    HP_TRY(read_patches(graph));
    HP_TRY(enqueue(&search, *function));
    for (size_t i = 0; i < search.queue.count; i++) {
        hp_routine callee = search.queue.items[i];
        /* A patch that jumps out of itself counts as changing every register, so the callers of
         * the function that it replaces have their thunk already. */
        if (callee.patch) {
            HP_TRY(add_patch_callers(&search, callee.patch, &callee));
            continue;
        }
        HP_TRY(add_program_callers(graph->program, &search, &callee, i == 0 ? known : NULL));
        HP_TRY(add_routes(graph, &search, callee.range.start));
        HP_EACH (patch, &graph->patches)
            HP_TRY(add_patch_callers(&search, &patch->code, &callee));
    }
    return NULL;
}

hp_error *hp_find_callers_in_patch(hp_arena *arena, hp_patch_code *patch, hp_module *module,
                                   uint64_t function, hp_callers *callers) {
    caller_search search = {arena, .callers = callers};
    HP_TRY(enqueue(&search, (hp_routine){hp_span(function, 1), module, NULL}));
    for (size_t i = 0; i < search.queue.count; i++) {
        hp_routine callee = search.queue.items[i];
        HP_TRY(add_patch_callers(&search, patch, &callee));
    }
    return NULL;
}
