/* Finds the instructions that complete the address of each adrp. */
#include "arch/aarch64/scan.h"

typedef struct {
    uint64_t page;
    a64_origin origin;
} page_source;

typedef HP_VECTOR(page_source) page_sources;

static int compare_sources(const void *left, const void *right) {
    const page_source *a = left;
    const page_source *b = right;
    return a->page != b->page ? hp_compare(a->page, b->page)
                              : hp_compare(a->origin.node, b->origin.node);
}

a64_part *a64_set_of(const a64_scan *scan, uint32_t node) {
    a64_part *parts = scan->parts;
    while (parts[node].set != node)
        node = parts[node].set = parts[parts[node].set].set;
    return &parts[node];
}

static void give_up(const a64_scan *scan, uint32_t node) {
    if (!scan->result->unfollowed)
        scan->result->unfollowed = a64_address_of(&scan->graph, node);
}

static bool completes(const a64_node *node) {
    unsigned base = source_of(node->word);
    return completes_address(node->word, &node->facts) && base != SP && node->may >> base & 1;
}

/* Each user must get this page on every path, and nothing else may read it. */
static hp_error *find_users(a64_scan *scan, const a64_origin *origins, size_t count) {
    a64_graph *graph = &scan->graph;
    bool is_lost = false;
    HP_TRY(a64_follow(graph, origins, count, FOLLOW_PAGE, &is_lost));
    if (is_lost)
        give_up(scan, origins->node);
    HP_EACH (index, &graph->visited) {
        const a64_node *node = &graph->nodes[*index];
        unsigned base = source_of(node->word);
        uint32_t others = a64_inputs(node) & ~a64_copied_registers(graph, node);
        if (completes(node)) {
            scan->parts[*index].page = scan->parts[origins->node].page;
            if (node->must >> base & 1 && !a64_stores_register(node, base))
                others &= ~(1U << base);
        }
        if (others & node->may)
            give_up(scan, *index);
    }
    return NULL;
}

static hp_error *join_users(a64_scan *scan, a64_origin origin) {
    a64_graph *graph = &scan->graph;
    bool is_lost = false;
    bool has_user = false;
    HP_TRY(a64_follow(graph, &origin, 1, FOLLOW_PAGE_ON_ALL_PATHS, &is_lost));
    HP_EACH (index, &graph->visited) {
        if (!completes(&graph->nodes[*index]) ||
            scan->parts[*index].page != scan->parts[origin.node].page)
            continue;
        a64_set_of(scan, *index)->set = a64_set_of(scan, origin.node)->set;
        has_user = true;
    }
    if (!has_user)
        give_up(scan, origin.node);
    return NULL;
}

static void describe_sets(const a64_scan *scan) {
    const a64_node *nodes = scan->graph.nodes;
    for (uint32_t i = 0; i < scan->graph.count; i++) {
        if (!scan->parts[i].page || nodes[i].facts.form == FORM_ADRP)
            continue;
        a64_part *set = a64_set_of(scan, i);
        set->first = set->first ? set->first : i + 1;
        set->is_mixed |= nodes[set->first - 1].facts.value != nodes[i].facts.value;
    }
}

hp_error *a64_pair_pages(a64_scan *scan) {
    a64_graph *graph = &scan->graph;
    page_sources sources = {0};
    a64_origin *origins = NULL;
    scan->result->unfollowed = 0;
    for (uint32_t i = 0; i < graph->count; i++) {
        const a64_node *node = &graph->nodes[i];
        scan->parts[i] = (a64_part){.set = i};
        if (node->facts.form != FORM_ADRP)
            continue;
        scan->parts[i].page = target_of(&node->facts, a64_address_of(graph, i)) + 1;
        HP_PUSH(graph->arena, &sources,
                (page_source){scan->parts[i].page, {i, destination_of(node->word)}});
    }
    HP_SORT(&sources, compare_sources);
    HP_NEW(graph->arena, origins, sources.count + 1);
    for (size_t first = 0, end = 0; first < sources.count; first = end) {
        for (; end < sources.count && sources.items[end].page == sources.items[first].page; end++)
            origins[end] = sources.items[end].origin;
        HP_TRY(find_users(scan, origins + first, end - first));
    }
    HP_EACH (source, &sources)
        HP_TRY(join_users(scan, source->origin));
    describe_sets(scan);
    return NULL;
}
