/* Lists the references of one linked function. */
#include "arch/aarch64/scan.h"

static bool takes_address(const a64_scan *scan, uint32_t index, uint64_t *address) {
    const a64_facts *facts = &scan->graph.nodes[index].facts;
    uint64_t page = scan->parts[index].page;
    *address = page ? page - 1 + (uint64_t)facts->value
                    : target_of(facts, a64_address_of(&scan->graph, index));
    return page ? facts->form == FORM_ADD : facts->form == FORM_ADR;
}

/* The nearest address above the table that the function takes. */
static uint64_t limit_of(const a64_scan *scan, uint64_t table) {
    uint64_t limit = UINT64_MAX;
    uint64_t address = 0;
    for (uint32_t i = 0; i < scan->graph.count; i++)
        if (takes_address(scan, i, &address) && address > table)
            limit = hp_min(limit, address);
    return limit;
}

static hp_error *read_tables(a64_scan *scan, size_t *unread) {
    a64_graph *graph = &scan->graph;
    for (uint32_t i = 0; *unread && i < graph->count; i++) {
        a64_origin origin = {i, destination_of(graph->nodes[i].word)};
        uint64_t table = 0;
        bool is_lost = false;
        if (!takes_address(scan, i, &table))
            continue;
        HP_TRY(a64_follow(graph, &origin, 1, FOLLOW_PAGE, &is_lost));
        HP_EACH (one, &scan->switches) {
            const a64_node *load = &graph->nodes[one->load];
            if (one->is_read || !(load->may >> source_of(load->word) & 1))
                continue;
            HP_TRY(a64_read_cases(graph, one, table, limit_of(scan, table)));
            --*unread;
        }
    }
    return NULL;
}

/* A table's address is found along the paths, and its cases are more paths. */
static hp_error *find_paths(a64_scan *scan) {
    a64_graph *graph = &scan->graph;
    a64_switch one;
    for (uint32_t i = 0; i < graph->count; i++)
        if (graph->nodes[i].facts.flow == HP_FLOW_INDIRECT_JUMP && a64_find_switch(graph, i, &one))
            HP_PUSH(graph->arena, &scan->switches, one);
    for (size_t unread = scan->switches.count, before = SIZE_MAX; unread < before;) {
        before = unread;
        HP_TRY(a64_graph_connect(graph));
        HP_TRY(a64_pair_pages(scan));
        HP_TRY(read_tables(scan, &unread));
    }
    return NULL;
}

/* A linker leads a call through a veneer where the callee is out of reach. */
static uint64_t behind_veneer(const hp_surroundings *around, uint64_t target) {
    a64 words[3];
    a64_read_words(around, target, words, HP_COUNT(words));
    a64_facts page = a64_classify(words[0]);
    return page.form == FORM_ADRP && destination_of(words[0]) == IP0 &&
                   with_bits(words[1], 10, 12, 0) == add_imm(IP0, IP0, 0) && words[2] == br(IP0)
               ? target_of(&page, target) + bits(words[1], 10, 12)
               : target;
}

static bool is_label_of_switch(const a64_scan *scan, uint32_t index) {
    HP_EACH (one, &scan->switches)
        if (one->label == index)
            return true;
    return false;
}

static bool describe_whole(const a64_scan *scan, uint32_t index, hp_reference *out) {
    const a64_graph *graph = &scan->graph;
    const a64_facts *facts = &graph->nodes[index].facts;
    out->target = target_of(facts, out->field);
    bool is_inside = out->target - graph->address < (uint64_t)graph->count * WORD_SIZE;
    if (is_branch(facts)) {
        out->kind = HP_GOES_TO;
        out->encoding = facts->form == FORM_BRANCH14   ? AS_BRANCH14
                        : facts->form == FORM_BRANCH19 ? AS_BRANCH19
                        : facts->flow == HP_FLOW_CALL  ? AS_CALL
                                                       : AS_JUMP;
        out->target = is_inside ? out->target : behind_veneer(graph->around, out->target);
        return !is_inside;
    }
    out->kind = facts->form == FORM_ADR ? HP_TAKES_ADDRESS : HP_ACCESSES;
    out->encoding = facts->form == FORM_ADR ? AS_ADR : AS_LITERAL;
    return facts->form == FORM_ADR ? !is_label_of_switch(scan, index)
                                   : facts->form == FORM_LITERAL && !is_inside;
}

static bool describe_part(const a64_scan *scan, uint32_t index, hp_reference *out) {
    const a64_graph *graph = &scan->graph;
    const a64_part *set = a64_set_of(scan, index);
    bool is_page = graph->nodes[index].facts.form == FORM_ADRP;
    if (!set->first)
        return false;
    const a64_facts *user = &graph->nodes[is_page ? set->first - 1 : index].facts;
    out->target = scan->parts[index].page - 1 + (uint64_t)user->value;
    out->kind = user->form == FORM_ADD ? HP_TAKES_ADDRESS : HP_ACCESSES;
    out->access_size = out->alignment = user->access_size;
    out->encoding = is_page ? AS_PAGE : user->form == FORM_ADD ? AS_SUM : AS_ACCESS;
    /* With -fpic, one adrp serves every slot. */
    if (set->is_mixed && hp_contains(graph->around->got, out->target)) {
        out->role = is_page ? HP_FINDS_GOT : HP_WHOLE;
        out->encoding = is_page ? AS_PAGE : AS_GOT_OFFSET;
    } else {
        out->role = is_page ? HP_BEGINS : HP_COMPLETES;
        out->leader = a64_address_of(graph, set->first - 1);
    }
    return true;
}

/* A sum is safe to move if it counts from a label. Any other may have taken a distance from data.
 */
static void note_indirect_jump(const a64_scan *scan, uint32_t jump) {
    const a64_graph *graph = &scan->graph;
    hp_code_scan *result = scan->result;
    uint32_t writer = a64_writer_of(graph, jump, source_of(graph->nodes[jump].word));
    while (is_register_move(graph->nodes[writer].word))
        writer = a64_writer_of(graph, writer, bits(graph->nodes[writer].word, 16, 5));
    a64 word = graph->nodes[writer].word;
    bool is_known = !adds_registers(word);
    HP_EACH (one, &scan->switches)
        is_known |= one->jump == jump && (one->is_read || one->label < graph->count);
    for (unsigned field = 5; !is_known && field <= 16; field += 11) {
        uint32_t label = a64_writer_of(graph, writer, bits(word, field, 5));
        uint64_t address = 0;
        is_known = label < graph->count && takes_address(scan, label, &address) &&
                   a64_node_at(graph, address) < graph->count;
    }
    result->has_indirect_jump = true;
    result->jumps_to_stored_address |= !adds_registers(word) && !is_indexed_load(word);
    if (!is_known)
        result->strange_jump = a64_address_of(graph, jump);
}

static hp_error *note_instruction(a64_scan *scan, uint32_t index) {
    const a64_node *node = &scan->graph.nodes[index];
    hp_code_scan *result = scan->result;
    hp_instruction one = {a64_address_of(&scan->graph, index), WORD_SIZE, .flow = node->facts.flow};
    hp_reference reference = {one.address, .size = WORD_SIZE,
                              .access_size = node->facts.access_size};
    set_word(result->code + (size_t)index * WORD_SIZE, node->word);
    if (node->facts.form == FORM_UNALLOCATED) {
        result->undecodable = result->undecodable ? result->undecodable : one.address;
        return NULL;
    }
    if (!node->is_data)
        result->starts[index / 2] |= (uint8_t)(1U << index % 2 * WORD_SIZE);
    if (!node->is_data && (node->word == NOP || node->word == UDF))
        return NULL;
    result->end = hp_next_address(&one);
    result->has_call |= hp_is_call(&one);
    result->runs_off_end = hp_falls_through(&one) && !hp_is_call(&one);
    if (one.flow == HP_FLOW_INDIRECT_JUMP)
        note_indirect_jump(scan, index);
    if ((scan->parts[index].page ? describe_part : describe_whole)(scan, index, &reference))
        HP_PUSH(scan->arena, &result->references, reference);
    return NULL;
}

hp_error *hp_scan_code(hp_arena *arena, hp_decoder *decoder, const hp_surroundings *around,
                       const uint8_t *bytes, hp_range range, hp_code_scan *scan) {
    HP_SCRATCH(scratch);
    a64_scan self = {arena, scan, .graph = {&scratch, .around = around}};
    (void)decoder;
    *scan = (hp_code_scan){.end = range.start};
    HP_NEW(arena, scan->starts, hp_size(range) / 8 + 1);
    if ((range.start | range.end) % WORD_SIZE || hp_size(range) > UINT32_MAX) {
        scan->undecodable = range.start;
        return NULL;
    }
    HP_NEW(arena, scan->code, hp_size(range) + 1);
    HP_TRY(a64_graph_read(&self.graph, bytes, range));
    HP_NEW(&scratch, self.parts, self.graph.count + 1U);
    HP_TRY(find_paths(&self));
    for (uint32_t i = 0; i < self.graph.count; i++)
        HP_TRY(note_instruction(&self, i));
    return a64_find_offsets(&self);
}
