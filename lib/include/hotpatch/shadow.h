/* Shadow fields: state that a patch attaches to objects whose layout it cannot change.
 *
 * A field is found by its object's address and a number of the author's choice. All patches in a
 * process share one table, so a later patch finds the fields of an earlier one. These functions are
 * safe across threads, but not in signal handlers. A child that is forked while another thread is
 * inside one of them must not use them. */
#ifndef HOTPATCH_SHADOW_H
#define HOTPATCH_SHADOW_H

#include <sched.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Patches of all releases share these layouts. */
struct hotpatch_shadow_field {
    struct hotpatch_shadow_field *next;
    const void *object;
    uint64_t id;
    uint64_t reserved; /* the size of the data that follows; 0 from release 0.1.0 */
};

struct hotpatch_shadow_bucket {
    struct hotpatch_shadow_field *first;
    int lock;
};

#define HOTPATCH_SHADOW_BITS 16

/* hotpatch provides the first root when it links a patch. A program that is built from a diff with
 * shadow fields lacks that one, and uses the second. */
extern struct hotpatch_shadow_bucket *hotpatch_shadow_root __attribute__((weak));
extern struct hotpatch_shadow_bucket *hotpatch_shadow_own_root;
__attribute__((weak)) struct hotpatch_shadow_bucket *hotpatch_shadow_own_root;

static inline struct hotpatch_shadow_bucket **hotpatch_shadow_root_(void) {
    /* A stored pointer reaches any distance, even from code that is not position-independent. */
    static struct hotpatch_shadow_bucket **volatile hotpatch_shadow_provided =
        &hotpatch_shadow_root;
    return hotpatch_shadow_provided ? hotpatch_shadow_provided : &hotpatch_shadow_own_root;
}

static inline struct hotpatch_shadow_bucket *hotpatch_shadow_lock_(const void *object) {
    struct hotpatch_shadow_bucket **root = hotpatch_shadow_root_();
    struct hotpatch_shadow_bucket *table = __atomic_load_n(root, __ATOMIC_ACQUIRE);
    if (!table) {
        struct hotpatch_shadow_bucket *made = (struct hotpatch_shadow_bucket *)calloc(
            (size_t)1 << HOTPATCH_SHADOW_BITS, sizeof *made);
        if (!made)
            return NULL;
        if (__atomic_compare_exchange_n(root, &table, made, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            table = made;
        else
            free(made);
    }
    table += (uintptr_t)object * UINT64_C(0x9e3779b97f4a7c15) >> (64 - HOTPATCH_SHADOW_BITS);
    while (__atomic_exchange_n(&table->lock, 1, __ATOMIC_ACQUIRE))
        sched_yield();
    return table;
}

static inline struct hotpatch_shadow_field **
hotpatch_shadow_seek_(struct hotpatch_shadow_bucket *bucket, const void *object, uint64_t id) {
    struct hotpatch_shadow_field **link = &bucket->first;
    while (*link && ((*link)->object != object || (*link)->id != id))
        link = &(*link)->next;
    return link;
}

/* A smaller field from an earlier patch is copied, and not freed: that patch may still use it. */
static inline struct hotpatch_shadow_field *
hotpatch_shadow_make_(struct hotpatch_shadow_field **link, size_t size) {
    struct hotpatch_shadow_field *made =
        size < SIZE_MAX / 2 ? (struct hotpatch_shadow_field *)calloc(1, sizeof *made + size) : NULL;
    if (!made)
        return NULL;
    if (*link)
        __builtin_memcpy(made, *link, sizeof *made + (*link)->reserved);
    made->reserved = size;
    return *link = made;
}

/* The field, with zero bytes for as much of `size` as it did not have. NULL if memory ran out. */
static inline void *hotpatch_shadow_attach(const void *object, uint64_t id, size_t size) {
    struct hotpatch_shadow_bucket *bucket = hotpatch_shadow_lock_(object);
    if (!bucket)
        return NULL;
    struct hotpatch_shadow_field **link = hotpatch_shadow_seek_(bucket, object, id);
    struct hotpatch_shadow_field *field = *link;
    if (field ? field->reserved && field->reserved < size : size > 0)
        field = hotpatch_shadow_make_(link, size);
    if (field) {
        field->object = object;
        field->id = id;
    }
    __atomic_store_n(&bucket->lock, 0, __ATOMIC_RELEASE);
    return field ? field + 1 : NULL;
}

/* The field, or NULL if the object has none. */
static inline void *hotpatch_shadow_find(const void *object, uint64_t id) {
    return hotpatch_shadow_attach(object, id, 0);
}

/* Call it where the object is freed: the next object at that address would inherit the field. */
static inline void hotpatch_shadow_detach(const void *object, uint64_t id) {
    struct hotpatch_shadow_bucket *bucket = hotpatch_shadow_lock_(object);
    if (!bucket)
        return;
    struct hotpatch_shadow_field **link = hotpatch_shadow_seek_(bucket, object, id);
    struct hotpatch_shadow_field *field = *link;
    if (field)
        *link = field->next;
    __atomic_store_n(&bucket->lock, 0, __ATOMIC_RELEASE);
    free(field);
}

#ifdef __cplusplus
}
#endif

#endif
