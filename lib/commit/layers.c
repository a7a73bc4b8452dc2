#include "commit/layers.h"

static int compare_layers(const void *left, const void *right) {
    const hp_layer *a = left;
    const hp_layer *b = right;
    if (a->address != b->address)
        return hp_compare(a->address, b->address);
    if (a->site->size != b->site->size)
        return hp_compare(a->site->size, b->site->size);
    return hp_compare(a->record->header.status.order, b->record->header.status.order);
}

void hp_sort_layers(hp_layers *layers) {
    HP_SORT(layers, compare_layers);
}

hp_layers hp_stack_at(const hp_layers *all, hp_layer *first) {
    hp_layers stack = {first, 1, 0};
    while (first + stack.count < all->items + all->count &&
           first[stack.count].address == first->address &&
           first[stack.count].site->size == first->site->size)
        stack.count++;
    return stack;
}

bool hp_stack_is_involved(const hp_layers *stack) {
    HP_EACH (layer, stack)
        if (hp_is_involved(layer->record))
            return true;
    return false;
}

const hp_layer *hp_top_layer(const hp_layers *stack, hp_layer_filter filter) {
    const hp_layer *top = NULL;
    HP_EACH (layer, stack)
        if ((filter & HP_APPLIED && layer->record->is_on) ||
            (filter & HP_WANTED && layer->record->is_wanted))
            top = layer;
    return top;
}

const uint8_t *hp_bytes_of(const hp_layers *stack, const hp_layer *top) {
    return top ? top->site->patched : stack->items[0].site->original;
}
