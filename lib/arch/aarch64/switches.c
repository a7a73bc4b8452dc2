/* A switch loads a byte, a half-word or a word from a table, and adds it to a label that an adr has
 * taken. Such a table holds wherever its function goes, so it is only read for the paths it makes.
 */
#include "arch/aarch64/graph.h"

enum {
    MAX_DISTANCE = 24, /* in instructions, between the steps of a switch */
    MAX_CASES = 4096,
    CONDITION_HI = 8,
    CONDITION_LS = 9,
};

uint32_t a64_writer_of(const a64_graph *graph, uint32_t user, unsigned reg) {
    for (uint32_t i = user; i-- > 0 && user - i <= MAX_DISTANCE;) {
        const a64_node *node = &graph->nodes[i];
        if (node->facts.flow != HP_FLOW_NEXT && node->facts.flow != HP_FLOW_BRANCH)
            break;
        if (node->lost >> reg & 1)
            return i;
    }
    return graph->count;
}

bool a64_find_switch(const a64_graph *graph, uint32_t jump, a64_switch *found) {
    const a64_node *nodes = graph->nodes;
    uint32_t sum = a64_writer_of(graph, jump, source_of(nodes[jump].word));
    if (!adds_registers(nodes[sum].word))
        return false;
    uint32_t load = a64_writer_of(graph, sum, bits(nodes[sum].word, 16, 5));
    uint32_t label = a64_writer_of(graph, sum, source_of(nodes[sum].word));
    if (!is_indexed_load(nodes[load].word) || nodes[load].facts.access_size > WORD_SIZE)
        return false;
    bool has_label = nodes[label].facts.form == FORM_ADR &&
                     a64_node_at(graph, target_of(&nodes[label].facts,
                                                  a64_address_of(graph, label))) < graph->count;
    *found = (a64_switch){jump, sum, load, .label = has_label ? label : graph->count};
    return true;
}

/* The branch that leads to the node, or the instruction above it. */
static uint32_t predecessor_of(const a64_graph *graph, uint32_t node) {
    if (!graph->nodes[node].is_target)
        return node ? node - 1 : graph->count;
    HP_EACH (path, &graph->paths)
        if (path->to == node && !path->is_doubtful && path->from < graph->count)
            return path->from;
    return graph->count;
}

/* The number of cases, from the comparison that guards the index; 0 if there is none. */
static uint64_t case_count(const a64_graph *graph, uint32_t load) {
    unsigned index = bits(graph->nodes[load].word, 16, 5);
    uint32_t indices = 1U << index;
    bool is_guarded = false;
    for (uint32_t steps = 0, at = predecessor_of(graph, load);
         at < graph->count && steps < MAX_DISTANCE; steps++, at = predecessor_of(graph, at)) {
        const a64_node *node = &graph->nodes[at];
        a64 wide = node->word | UINT32_C(1) << 31;
        unsigned condition = bits(node->word, 0, 4);
        if (is_guarded && with_bits(wide, 5, 17, 0) == cmp_imm(0, 0))
            return indices >> source_of(node->word) & 1 ? (uint64_t)node->facts.value + 1 : 0;
        if (bits(node->word, 24, 8) == 0x54 && !is_guarded)
            is_guarded = condition == CONDITION_HI || condition == CONDITION_LS;
        if (node->lost & indices)
            indices =
                (indices & ~node->lost) | (is_register_move(wide) ? node->facts.general.reads : 0);
    }
    return 0;
}

hp_error *a64_read_cases(a64_graph *graph, a64_switch *one, uint64_t table, uint64_t limit) {
    const a64_node *load = &graph->nodes[one->load];
    a64 sum = graph->nodes[one->sum].word;
    bool is_extended = bits(sum, 21, 1);
    bool is_signed = bits(load->word, 23, 1) || (is_extended && bits(sum, 15, 1));
    unsigned shift = bits(sum, 10, is_extended ? 3 : 6);
    size_t size = load->facts.access_size;
    size_t available = 0;
    const uint8_t *bytes = graph->around->read(graph->around->file, table, &available);
    uint64_t base = one->label < graph->count ? target_of(&graph->nodes[one->label].facts,
                                                          a64_address_of(graph, one->label))
                                              : table;
    uint64_t known = case_count(graph, one->load);
    uint64_t count = hp_min(known ? known : MAX_CASES, hp_min(available, limit - table) / size);
    one->is_read = true;
    for (uint64_t i = 0; bytes && i < count; i++) {
        uint64_t entry = is_signed ? (uint64_t)hp_load_signed(bytes + i * size, size)
                                   : hp_load(bytes + i * size, size);
        uint64_t target = base + (entry << shift);
        uint32_t to = a64_node_at(graph, target);
        if (to < graph->count)
            HP_PUSH(graph->arena, &graph->cases, (a64_path){one->jump, to, .is_doubtful = !known});
        else if (!known && target != a64_address_of(graph, graph->count))
            break;
    }
    return NULL;
}
