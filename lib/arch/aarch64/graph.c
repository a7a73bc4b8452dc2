#include "arch/aarch64/graph.h"

#include "arch/compiled.h"

enum {
    RESULTS = 1U << X0 | 1U << X1,
    MAX_CALLEE_STEPS = 128,
    FIRST_ERRATUM_OFFSET = 0xff8
};

void a64_read_words(const hp_surroundings *around, uint64_t address, a64 *words, size_t count) {
    size_t available = 0;
    const uint8_t *bytes = around->read(around->file, address, &available);
    for (size_t i = 0; i < count; i++)
        words[i] = bytes && (i + 1) * WORD_SIZE <= available ? word_at(bytes + i * WORD_SIZE) : 0;
}

static bool is_among(const uint64_t *addresses, size_t count, uint64_t address) {
    for (size_t i = 0; i < count; i++)
        if (addresses[i] == address)
            return true;
    return false;
}

/* gcc keeps a value in any register that it knows the callee to spare. Code that reads another
 * register after a call must be counting on that, but x0 and x1 may hold a result. */
static uint32_t results_written_by(const hp_surroundings *around, uint64_t callee) {
    uint64_t found[MAX_CALLEE_STEPS + 2] = {callee};
    size_t count = 1;
    uint32_t written = 0;
    for (size_t i = 0; i < count && written != RESULTS; i++) {
        a64 word = 0;
        a64_read_words(around, found[i], &word, 1);
        a64_facts facts = a64_classify(word);
        if (count > MAX_CALLEE_STEPS || !word || facts.flow == HP_FLOW_INDIRECT_CALL ||
            facts.flow == HP_FLOW_INDIRECT_JUMP)
            return RESULTS;
        written |= facts.general.writes & RESULTS;
        if (is_branch(&facts) && !is_among(found, count, target_of(&facts, found[i])))
            found[count++] = target_of(&facts, found[i]);
        if (hp_falls_through(&(hp_instruction){.flow = facts.flow}) &&
            !is_among(found, count, found[i] + WORD_SIZE))
            found[count++] = found[i] + WORD_SIZE;
    }
    return written;
}

static void set_node(a64_node *node, a64 word) {
    node->word = word;
    node->facts = a64_classify(word);
    node->lost = node->facts.general.writes;
}

static void bring_back(a64_graph *graph, uint32_t index) {
    a64_node *node = &graph->nodes[index];
    uint64_t address = a64_address_of(graph, index);
    uint64_t target = target_of(&node->facts, address);
    size_t available = 0;
    if (node->facts.flow != HP_FLOW_JUMP || index + 1 == graph->count ||
        a64_node_at(graph, target) < graph->count)
        return;
    const uint8_t *there = graph->around->read(graph->around->file, target, &available);
    if (there && hp_is_moved_instruction(there, available, target, address + WORD_SIZE))
        set_node(node, word_at(there));
}

/* Linkers make a nop and an adr of an adrp and its add, and for erratum 843419 an adr of an adrp.
 */
static void widen(a64_graph *graph, uint32_t index) {
    a64_node *node = &graph->nodes[index];
    uint64_t address = a64_address_of(graph, index);
    uint64_t target = target_of(&node->facts, address);
    uint32_t label = a64_node_at(graph, target);
    unsigned reg = destination_of(node->word);
    a64 page = adrp(reg);
    if (index && node[-1].word == NOP && !node->is_target && (!label || label == graph->count)) {
        a64_aim(&page, address - WORD_SIZE, target);
        set_node(node - 1, page);
        set_node(node, add_imm(reg, reg, target % ADRP_PAGE));
    } else if (target % ADRP_PAGE == 0 && address % ADRP_PAGE >= FIRST_ERRATUM_OFFSET &&
               index + 1 < graph->count && !adds_registers(node[1].word)) {
        a64_aim(&page, address, target);
        set_node(node, page);
    }
}

static void note_operand(a64_graph *graph, uint32_t index) {
    const a64_facts *facts = &graph->nodes[index].facts;
    uint64_t target = target_of(facts, a64_address_of(graph, index));
    if (is_branch(facts))
        graph->nodes[a64_node_at(graph, target)].is_target = true;
    for (uint64_t at = 0; facts->form == FORM_LITERAL && at < facts->access_size; at += WORD_SIZE) {
        a64_node *data = &graph->nodes[a64_node_at(graph, target + at)];
        data->is_data = true;
        data->facts = (a64_facts){.form = FORM_OTHER, .flow = HP_FLOW_TRAP};
    }
}

hp_error *a64_graph_read(a64_graph *graph, const uint8_t *bytes, hp_range range) {
    graph->address = range.start;
    graph->count = (uint32_t)(hp_size(range) / WORD_SIZE);
    HP_NEW(graph->arena, graph->nodes, graph->count + 1U);
    for (uint32_t i = 0; i < graph->count; i++) {
        set_node(&graph->nodes[i], word_at(bytes + (size_t)i * WORD_SIZE));
        bring_back(graph, i);
    }
    for (uint32_t i = 0; i < graph->count; i++)
        note_operand(graph, i);
    for (uint32_t i = 0; i < graph->count; i++) {
        a64_node *node = &graph->nodes[i];
        if (node->facts.form == FORM_ADR)
            widen(graph, i);
        graph->has_frame_pointer |= with_bits(node->word, 10, 12, 0) == add_imm(FP, SP, 0);
        if (node->facts.flow == HP_FLOW_INDIRECT_CALL)
            node->lost |= RESULTS;
        else if (node->facts.flow == HP_FLOW_CALL)
            node->lost |= results_written_by(graph->around,
                                             target_of(&node->facts, a64_address_of(graph, i)));
    }
    graph->nodes[graph->count] = (a64_node){.facts.form = FORM_OTHER};
    return NULL;
}

static hp_error *add_path(a64_graph *graph, uint32_t from, uint32_t to, bool is_doubtful) {
    a64_node *node = &graph->nodes[from];
    HP_PUSH(graph->arena, &graph->paths, (a64_path){from, to, node->first_path, is_doubtful});
    node->first_path = (uint32_t)graph->paths.count;
    ++*(is_doubtful ? &graph->nodes[to].doubtful_arrivals : &graph->nodes[to].arrivals);
    return NULL;
}

static bool calls(const a64_node *node) {
    return node->facts.flow == HP_FLOW_CALL || node->facts.flow == HP_FLOW_INDIRECT_CALL;
}

static hp_error *add_jumps(a64_graph *graph) {
    for (uint32_t i = 0; i < graph->count; i++) {
        const a64_node *node = &graph->nodes[i];
        uint32_t to = a64_node_at(graph, target_of(&node->facts, a64_address_of(graph, i)));
        if (is_branch(&node->facts) && !calls(node) && to < graph->count)
            HP_TRY(add_path(graph, i, to, false));
    }
    HP_EACH (one, &graph->cases)
        HP_TRY(add_path(graph, one->from, one->to, one->is_doubtful));
    HP_EACH (landing, &graph->around->landings) {
        uint32_t pad = a64_node_at(graph, landing->pad);
        for (uint32_t i = a64_node_at(graph, landing->calls.start);
             pad < graph->count && i < graph->count &&
             a64_address_of(graph, i) < landing->calls.end;
             i++)
            if (calls(&graph->nodes[i]))
                HP_TRY(add_path(graph, i, pad, false));
    }
    return NULL;
}

static bool has_arrivals(const a64_node *node) {
    return node->arrivals || node->doubtful_arrivals;
}

static bool is_orphan(const a64_node *node) {
    return !has_arrivals(node) && !node->is_data && node->word != NOP && node->word != UDF;
}

static hp_error *add_next_instructions(a64_graph *graph) {
    bool follows_call = false;
    for (uint32_t i = 0; i + 1 < graph->count; i++) {
        const a64_node *node = &graph->nodes[i];
        bool is_joined = has_arrivals(node + 1);
        follows_call = calls(node) || (follows_call && node->word == NOP);
        if (hp_falls_through(&(hp_instruction){.flow = node->facts.flow}) &&
            (node->word != NOP || has_arrivals(node)))
            HP_TRY(add_path(graph, i, i + 1, follows_call && is_joined));
        follows_call &= !is_joined;
    }
    return NULL;
}

/* What no known path leads to is taken for the label of a computed goto. */
static hp_error *add_unknown_jumps(a64_graph *graph) {
    bool has_orphan = false;
    for (uint32_t i = 0; i < graph->count; i++)
        has_orphan |= is_orphan(&graph->nodes[i]);
    for (uint32_t i = 0; has_orphan && i < graph->count; i++)
        if (graph->nodes[i].facts.flow == HP_FLOW_INDIRECT_JUMP && !graph->nodes[i].first_path)
            HP_TRY(add_path(graph, i, graph->count, false));
    for (uint32_t i = 0; graph->nodes[graph->count].arrivals && i < graph->count; i++)
        if (is_orphan(&graph->nodes[i]) || graph->nodes[i].is_target)
            HP_TRY(add_path(graph, graph->count, i, !is_orphan(&graph->nodes[i])));
    return NULL;
}

static hp_error *reach(a64_graph *graph, uint32_t start) {
    graph->nodes[start].is_reached = true;
    HP_PUSH(graph->arena, &graph->queue, start);
    while (graph->queue.count) {
        const a64_node *node = &graph->nodes[graph->queue.items[--graph->queue.count]];
        for (uint32_t at = node->first_path; at; at = graph->paths.items[at - 1].next) {
            const a64_path *path = &graph->paths.items[at - 1];
            if (path->is_doubtful || graph->nodes[path->to].is_reached)
                continue;
            graph->nodes[path->to].is_reached = true;
            HP_PUSH(graph->arena, &graph->queue, path->to);
        }
    }
    return NULL;
}

static bool leads_further(const a64_graph *graph, const a64_path *path) {
    return path->is_doubtful && graph->nodes[path->from].is_reached &&
           !graph->nodes[path->to].is_reached;
}

/* The first place goes first, since compilers put calls that never return last. */
static hp_error *trust_only_ways(a64_graph *graph) {
    HP_VECTOR(a64_path *) doubtful = {0};
    HP_EACH (path, &graph->paths)
        if (path->is_doubtful)
            HP_PUSH(graph->arena, &doubtful, path);
    for (;;) {
        uint32_t first = graph->count;
        HP_EACH (path, &doubtful)
            if (leads_further(graph, *path) && (*path)->to < first)
                first = (*path)->to;
        if (first == graph->count)
            return NULL;
        HP_EACH (path, &doubtful) {
            if ((*path)->to != first || !leads_further(graph, *path))
                continue;
            (*path)->is_doubtful = false;
            graph->nodes[first].doubtful_arrivals--;
            graph->nodes[first].arrivals++;
        }
        HP_TRY(reach(graph, first));
    }
}

hp_error *a64_graph_connect(a64_graph *graph) {
    graph->paths.count = 0;
    for (uint32_t i = 0; i <= graph->count; i++) {
        a64_node *node = &graph->nodes[i];
        node->first_path = node->doubtful_arrivals = 0;
        node->arrivals = i == 0;
        node->is_reached = false;
    }
    HP_TRY(add_jumps(graph));
    HP_TRY(add_next_instructions(graph));
    HP_TRY(add_unknown_jumps(graph));
    for (uint32_t i = 0; i < graph->count; i++)
        if (i == 0 || is_orphan(&graph->nodes[i]))
            HP_TRY(reach(graph, i));
    return trust_only_ways(graph);
}
