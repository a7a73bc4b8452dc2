/* Patches stack on a site, and the newest shows. */
#include "commit/transition.h"

static int compare_layers(const void *left, const void *right) {
    const hp_layer *a = left;
    const hp_layer *b = right;
    if (a->address != b->address)
        return hp_compare(a->address, b->address);
    if (a->site->size != b->site->size)
        return hp_compare(a->site->size, b->site->size);
    return hp_compare(a->record->header.status.order, b->record->header.status.order);
}

hp_error *hp_collect_layers(hp_session *session, hp_arena *arena, hp_layers *layers) {
    HP_EACH (record, &session->records) {
        if (!(*record)->is_on && !hp_is_involved(*record))
            continue;
        HP_EACH (site, &(*record)->sites)
            if (hp_site_is_mapped(&session->process, site))
                HP_PUSH(arena, layers, (hp_layer){site->address, *record, site});
    }
    HP_SORT(layers, compare_layers);
    return NULL;
}

hp_layers hp_stack_at(const hp_layers *all, hp_layer *first) {
    hp_layers stack = {first, 1, 0};
    while (first + stack.count < all->items + all->count &&
           first[stack.count].address == first->address &&
           first[stack.count].site->size == first->site->size)
        stack.count++;
    return stack;
}

const hp_layer *hp_top_layer(const hp_layers *stack, bool on, bool wanted) {
    const hp_layer *top = NULL;
    HP_EACH (layer, stack)
        if ((on && layer->record->is_on) || (wanted && layer->record->is_wanted))
            top = layer;
    return top;
}

const uint8_t *hp_bytes_of(const hp_layers *stack, const hp_layer *top) {
    return top ? top->site->patched : stack->items[0].site->original;
}
