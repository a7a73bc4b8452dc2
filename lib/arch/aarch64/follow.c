/* Follows one value through copies and spills. */
#include "arch/aarch64/graph.h"

enum {
    FIRST_SLOT = 32,
    MAX_SLOTS = 32,
    IN_VECTOR = 32 /* in place of a slot's base register; its offset is the vector's number */
};

#define PLACE(number) (UINT64_C(1) << (number))
#define FMOV_FROM_GENERAL UINT32_C(0x9e670000)
#define FMOV_TO_GENERAL UINT32_C(0x9e660000)

typedef struct {
    unsigned base;
    int64_t offset;
} slot;

typedef struct {
    a64_graph *graph;
    a64_following how;
    slot slots[MAX_SLOTS];
    size_t slot_count;
    bool is_lost;
} follower;

static bool holds(a64_places places, unsigned reg) {
    return reg != ZR && places >> reg & 1;
}

static a64_places find_slot(const follower *self, slot wanted) {
    for (size_t i = 0; i < self->slot_count; i++)
        if (self->slots[i].base == wanted.base && self->slots[i].offset == wanted.offset)
            return PLACE(FIRST_SLOT + i);
    return 0;
}

static a64_places take_slot(follower *self, slot wanted) {
    if (!find_slot(self, wanted) && self->slot_count < MAX_SLOTS)
        self->slots[self->slot_count++] = wanted;
    self->is_lost |= !find_slot(self, wanted);
    return find_slot(self, wanted);
}

static bool is_in_frame(const a64_graph *graph, const a64_facts *facts) {
    return facts->form >= FORM_SCALED &&
           (facts->base == SP || (facts->base == FP && graph->has_frame_pointer));
}

static bool stores(const a64_node *node) {
    return !node->facts.general.writes && !node->facts.vectors.writes && !bits(node->word, 22, 1);
}

/* How many whole general registers it moves to or from the frame. */
static unsigned spill_count(const a64_graph *graph, const a64_node *node) {
    unsigned count = node->facts.form == FORM_PAIR ? 2 : 1;
    return is_in_frame(graph, &node->facts) && !bits(node->word, 26, 1) &&
                   node->facts.access_size == count * sizeof(uint64_t)
               ? count
               : 0;
}

static bool is_fmov(a64 word, a64 kind) {
    return with_bits(word, 0, 10, 0) == kind;
}

uint32_t a64_copied_registers(const a64_graph *graph, const a64_node *node) {
    return is_register_move(node->word) || is_fmov(node->word, FMOV_FROM_GENERAL) ||
                   spill_count(graph, node)
               ? node->facts.general.reads
               : 0;
}

static a64_places overwritten_slots(const follower *self, const a64_node *node) {
    const a64_facts *facts = &node->facts;
    bool is_store = is_in_frame(self->graph, facts) && stores(node);
    a64_places places = 0;
    for (size_t i = 0; i < self->slot_count; i++) {
        slot one = self->slots[i];
        if (one.base == IN_VECTOR ? facts->vectors.writes >> one.offset & 1
                                  : is_store && one.base == facts->base &&
                                        one.offset < facts->value + facts->access_size &&
                                        facts->value < one.offset + (int64_t)sizeof(uint64_t))
            places |= PLACE(FIRST_SLOT + i);
    }
    return places;
}

static a64_places spilled(follower *self, const a64_node *node, a64_places in) {
    a64 word = node->word;
    a64_places out = 0;
    for (unsigned i = 0; i < spill_count(self->graph, node); i++) {
        unsigned reg = bits(word, i ? 10 : 0, 5);
        slot there = {node->facts.base, node->facts.value + (int64_t)(i * sizeof(uint64_t))};
        if (stores(node) && holds(in, reg))
            out |= take_slot(self, there);
        else if (!stores(node) && in & find_slot(self, there))
            out |= PLACE(reg) & node->lost;
    }
    if (is_fmov(word, FMOV_FROM_GENERAL) && holds(in, source_of(word)))
        out |= take_slot(self, (slot){IN_VECTOR, destination_of(word)});
    if (is_fmov(word, FMOV_TO_GENERAL) && in & find_slot(self, (slot){IN_VECTOR, source_of(word)}))
        out |= node->lost;
    return out;
}

/* Whether its result may be a held address, with or without an index. */
static bool passes_on(a64 word, a64_places in) {
    bool has_first = holds(in, source_of(word));
    bool has_second = holds(in, bits(word, 16, 5));
    if (adds_registers(word))
        return has_first || (has_second && !bits(word, 21, 1) && !bits(word, 10, 6));
    if (bits(word, 24, 8) == 0xcb) /* sub */
        return has_first && !has_second;
    if (bits(word, 24, 8) == 0x9b && !bits(word, 22, 1)) /* madd and its kin */
        return holds(in, bits(word, 10, 5));
    return (word & 0xffe00c00) == csel(0, 0, 0, EQ) && (has_first || has_second);
}

/* An address in the frame may be a variable that a callee changes, so it is never `is_certain`. */
static a64_places after(follower *self, const a64_node *node, a64_places in, bool is_certain) {
    a64_places out = in & ~(node->lost | overwritten_slots(self, node));
    bool is_address = self->how == FOLLOW_ADDRESS;
    if (is_register_move(node->word) ? holds(in, bits(node->word, 16, 5))
                                     : is_address && !is_certain && passes_on(node->word, in))
        out |= node->lost & ~PLACE(SP);
    return is_address && is_certain ? out : out | spilled(self, node, in);
}

static hp_error *spread(follower *self, uint32_t from, a64_places places) {
    a64_graph *graph = self->graph;
    for (uint32_t at = graph->nodes[from].first_path; at; at = graph->paths.items[at - 1].next) {
        const a64_path *path = &graph->paths.items[at - 1];
        a64_node *to = &graph->nodes[path->to];
        if (!(places & ~to->may) || (path->is_doubtful && self->how != FOLLOW_PAGE_ON_ALL_PATHS))
            continue;
        if (!to->may)
            HP_PUSH(graph->arena, &graph->visited, path->to);
        if (!to->is_queued)
            HP_PUSH(graph->arena, &graph->queue, path->to);
        to->may |= places;
        to->is_queued = true;
    }
    return NULL;
}

/* A page that is live at a join has come on the trusted paths too. An address may not have. */
static void meet(const follower *self, uint32_t from, a64_places places) {
    const a64_graph *graph = self->graph;
    for (uint32_t at = graph->nodes[from].first_path; at; at = graph->paths.items[at - 1].next) {
        const a64_path *path = &graph->paths.items[at - 1];
        a64_node *to = &graph->nodes[path->to];
        if (path->is_doubtful && self->how != FOLLOW_ADDRESS)
            continue;
        to->common &= places;
        to->seen_arrivals++;
    }
}

static int compare_indices(const void *left, const void *right) {
    return hp_compare(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* In the order of the code, a node sees at once what its only predecessor has lost. */
static bool narrow(follower *self, const a64_origin *origins, size_t count) {
    a64_graph *graph = self->graph;
    const a64_origin *origin = origins;
    bool changes = false;
    HP_EACH (index, &graph->visited) {
        graph->nodes[*index].common = UINT64_MAX;
        graph->nodes[*index].seen_arrivals = 0;
    }
    for (size_t i = 0; i < count; i++)
        if (!graph->nodes[origins[i].node].may)
            meet(self, origins[i].node, PLACE(origins[i].reg));
    HP_EACH (index, &graph->visited) {
        a64_node *node = &graph->nodes[*index];
        changes |= (node->must & ~node->common) != 0;
        node->must &= node->common;
        while (origin < origins + count && origin->node < *index)
            origin++;
        bool is_origin = origin < origins + count && origin->node == *index;
        meet(self, *index,
             after(self, node, node->must, true) | (is_origin ? PLACE(origin->reg) : 0));
    }
    HP_EACH (index, &graph->visited) {
        a64_node *node = &graph->nodes[*index];
        uint32_t all = node->arrivals + (self->how == FOLLOW_ADDRESS ? node->doubtful_arrivals : 0);
        a64_places must = node->seen_arrivals == all ? node->must & node->common : 0;
        changes |= must != node->must;
        node->must = must;
    }
    return changes;
}

hp_error *a64_follow(a64_graph *graph, const a64_origin *origins, size_t count, a64_following how,
                     bool *is_lost) {
    follower self = {graph, .how = how};
    HP_EACH (index, &graph->visited)
        graph->nodes[*index].may = graph->nodes[*index].must = 0;
    graph->visited.count = 0;
    for (size_t i = 0; i < count; i++)
        HP_TRY(spread(&self, origins[i].node, PLACE(origins[i].reg)));
    while (graph->queue.count) {
        uint32_t index = graph->queue.items[--graph->queue.count];
        a64_node *node = &graph->nodes[index];
        node->is_queued = false;
        HP_TRY(spread(&self, index, after(&self, node, node->may, false)));
    }
    *is_lost = self.is_lost;
    HP_SORT(&graph->visited, compare_indices);
    HP_EACH (index, &graph->visited)
        graph->nodes[*index].must = graph->nodes[*index].may;
    while (how != FOLLOW_PAGE_ON_ALL_PATHS && narrow(&self, origins, count)) {
    }
    return NULL;
}
