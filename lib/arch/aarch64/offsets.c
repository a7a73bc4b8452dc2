/* gcc takes the address of a section anchor once, and reaches the variables of a file by constant
 * offsets from it. clang does the same with merged globals. Linked code does not say which
 * addresses are anchors, so this lists what is added to each. */
#include "arch/aarch64/scan.h"

enum {
    MAX_DEPTH = 4,
    ARGUMENTS = 0x1ff,
    RESULTS = 0x3
};

/* An instruction that leaves an address in a register. */
typedef struct {
    a64_origin origin;
    uint64_t address;
    size_t parent; /* as in hp_offset */
    unsigned depth;
    bool is_exact;
} source;

typedef struct {
    a64_scan *scan;
    size_t root; /* among the references */
    HP_VECTOR(source) sources;
    uint32_t entries, addends; /* registers loaded from a table at the root, and added to it */
} search;

/* What an instruction adds to its first source register. */
typedef struct {
    int64_t amount;
    bool accesses; /* the memory at the sum */
    bool updates;  /* that register */
    bool uses_base_too;
} addition;

static bool addition_of(const a64_node *node, addition *found) {
    const a64_facts *facts = &node->facts;
    a64 word = node->word;
    bool is_pair = bits(word, 27, 3) == 5;
    bool is_single = (word & 0x3b200400) == 0x38000400;
    if (facts->form == FORM_ADD && is_wide(word) && !bits(word, 29, 1)) {
        *found = (addition){.amount = bits(word, 30, 1) ? -facts->value : facts->value};
    } else if (facts->form >= FORM_SCALED) {
        *found = (addition){facts->value, .accesses = true};
    } else if (facts->has_base && (is_pair || is_single)) {
        bool adds_first = bits(word, is_pair ? 24 : 11, 1);
        *found = (addition){is_pair ? facts->value : signed_bits(word, 12, 9), adds_first, true,
                            !adds_first};
    } else {
        return false;
    }
    return source_of(word) != SP && node->may >> source_of(word) & 1;
}

static hp_error *add_offset(search *self, source from, uint32_t index, addition sum) {
    a64_scan *scan = self->scan;
    const a64_node *node = &scan->graph.nodes[index];
    unsigned base = source_of(node->word);
    bool is_exact = from.is_exact && node->must >> base & 1;
    hp_reference reference = {a64_address_of(&scan->graph, index),
                              from.address + (uint64_t)sum.amount,
                              sum.accesses && is_exact ? HP_ACCESSES : HP_TAKES_ADDRESS,
                              WORD_SIZE,
                              .access_size = node->facts.access_size,
                              .encoding = AS_OFFSET};
    HP_PUSH(
        scan->arena, &scan->result->offsets,
        (hp_offset){reference, self->root, from.parent, sum.amount, is_exact,
                    .is_movable = is_exact && !sum.updates && !a64_stores_register(node, base)});
    unsigned result = sum.updates ? base : destination_of(node->word);
    if ((sum.updates || !sum.accesses) && result != SP && from.depth < MAX_DEPTH)
        HP_PUSH(scan->graph.arena, &self->sources,
                (source){{index, result},
                         reference.target,
                         scan->result->offsets.count,
                         from.depth + 1,
                         is_exact});
    return NULL;
}

static void note_table_use(search *self, const a64_node *node) {
    a64 word = node->word;
    unsigned second = bits(word, 16, 5);
    bool has_first = node->may >> source_of(word) & 1;
    if (is_indexed_load(word) && node->facts.access_size == HP_DISTANCE_SIZE && has_first)
        self->entries |= node->lost;
    else if (adds_registers(word) && !bits(word, 10, 3) && (has_first || node->may >> second & 1))
        self->addends |= 1U << (has_first ? second : source_of(word));
}

static uint32_t handed_over(const a64_graph *graph, uint32_t index) {
    const a64_node *node = &graph->nodes[index];
    uint64_t target = target_of(&node->facts, a64_address_of(graph, index));
    switch (node->facts.flow) {
    case HP_FLOW_RETURN:
        return RESULTS;
    case HP_FLOW_JUMP:
    case HP_FLOW_BRANCH:
        return a64_node_at(graph, target) < graph->count ? 0 : ARGUMENTS;
    case HP_FLOW_INDIRECT_JUMP:
    case HP_FLOW_CALL:
    case HP_FLOW_INDIRECT_CALL:
        return ARGUMENTS;
    default:
        return 0;
    }
}

static hp_error *follow_source(search *self, source from) {
    a64_scan *scan = self->scan;
    a64_graph *graph = &scan->graph;
    hp_reference *root = &scan->result->references.items[self->root];
    addition sum;
    bool is_lost = false;
    HP_TRY(a64_follow(graph, &from.origin, 1, FOLLOW_ADDRESS, &is_lost));
    /* A pointer that comes back to the instruction that has advanced it stays within one array. */
    bool walks = from.parent && addition_of(&graph->nodes[from.origin.node], &sum);
    root->is_only_base &= !is_lost && !walks;
    HP_EACH (index, &graph->visited) {
        const a64_node *node = &graph->nodes[*index];
        if (*index == graph->count)
            continue;
        uint32_t uses = is_register_move(node->word) ? 0 : a64_inputs(node);
        bool adds = !scan->parts[*index].page && addition_of(node, &sum);
        unsigned base = source_of(node->word);
        if (adds && walks)
            scan->parts[*index].is_in_walk = true;
        else if (adds)
            HP_TRY(add_offset(self, from, *index, sum));
        if (from.parent)
            continue;
        if (adds && !sum.uses_base_too && !a64_stores_register(node, base))
            uses &= ~(1U << base);
        root->is_only_base &= !((uses | handed_over(graph, *index)) & node->may);
        note_table_use(self, node);
    }
    return NULL;
}

hp_error *a64_find_offsets(a64_scan *scan) {
    search self = {.scan = scan};
    HP_EACH (reference, &scan->result->references) {
        uint32_t node = a64_node_at(&scan->graph, reference->field);
        unsigned reg = destination_of(scan->graph.nodes[node].word);
        if (reference->kind != HP_TAKES_ADDRESS || reference->encoding == AS_PAGE || reg == SP)
            continue;
        reference->is_only_base = true;
        self.root = (size_t)(reference - scan->result->references.items);
        self.sources.count = self.entries = self.addends = 0;
        HP_PUSH(scan->graph.arena, &self.sources,
                (source){{node, reg}, reference->target, .is_exact = true});
        for (size_t i = 0; i < self.sources.count; i++)
            HP_TRY(follow_source(&self, self.sources.items[i]));
        reference->is_table_base = self.entries & self.addends;
    }
    HP_EACH (offset, &scan->result->offsets) {
        hp_offset *parent =
            offset->parent ? &scan->result->offsets.items[offset->parent - 1] : NULL;
        offset->is_step =
            !offset->is_exact &&
            (scan->parts[a64_node_at(&scan->graph, offset->reference.field)].is_in_walk ||
             (parent && parent->is_step));
    }
    return NULL;
}
