#include "patch/registers/recursion.h"

enum {
    MAX_FUNCTIONS = 32,
    MAX_INSTRUCTIONS = 256 /* of one function */
};

typedef struct {
    uint64_t starts[MAX_FUNCTIONS];
    size_t count;
} function_queue;

static void enqueue(function_queue *queue, uint64_t start) {
    for (size_t i = 0; i < queue->count; i++)
        if (queue->starts[i] == start)
            return;
    if (queue->count < MAX_FUNCTIONS)
        queue->starts[queue->count++] = start;
}

/* Where the newest patch that stays applied sends the function's callers, or 0. */
static uint64_t applied_replacement(const hp_records *records, hp_range function) {
    uint64_t destination = 0;
    HP_EACH (record, records) {
        if (!(*record)->is_on || !(*record)->is_wanted)
            continue;
        HP_EACH (site, &(*record)->sites) {
            const hp_site *jump = site->kind == HP_SITE_HOP ? site - 1 : site;
            if (jump->kind == HP_SITE_ENTRY && hp_contains(function, site->address))
                destination = jump->destination;
        }
    }
    return destination;
}

/* The bounds of the function of the program, or of an applied patch, that starts there. */
static hp_range function_from(const hp_register_query *query, uint64_t start) {
    hp_function function;
    if (hp_function_at(query->program, start, &function))
        return function.range.start == start ? function.range : (hp_range){0};
    HP_EACH (record, query->records)
        HP_EACH (label, &(*record)->functions)
            if (label->range.start == start)
                return label->range;
    return (hp_range){0};
}

static bool is_changed_too(const hp_register_query *query, hp_range function) {
    HP_EACH (own, query->redirections)
        if (own->function->range.start == function.start)
            return true;
    return false;
}

static void enqueue_callees(hp_program *program, hp_range function, function_queue *queue) {
    hp_instruction one = {0};
    uint64_t at = function.start;
    for (int i = 0; i < MAX_INSTRUCTIONS && at < function.end && hp_falls_through(&one); i++) {
        if (hp_is_patched(program, at) || !hp_instruction_at(program, at, &one) ||
            one.flow == HP_FLOW_BRANCH)
            return;
        if (one.relative.size)
            enqueue(queue, one.target);
        at += one.size;
    }
}

bool hp_always_reaches(const hp_register_query *query, const hp_addresses *callees,
                       uint64_t replaced) {
    function_queue queue = {0};
    HP_EACH (callee, callees) {
        if (*callee == replaced)
            return true;
        enqueue(&queue, *callee);
    }
    for (size_t i = 0; i < queue.count; i++) {
        if (queue.starts[i] == replaced)
            return true;
        hp_range function = function_from(query, queue.starts[i]);
        if (!hp_size(function) || is_changed_too(query, function))
            continue;
        uint64_t replacement = applied_replacement(query->records, function);
        if (replacement)
            enqueue(&queue, replacement);
        else
            enqueue_callees(query->program, function, &queue);
    }
    return false;
}
