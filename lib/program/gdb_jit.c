/* GDB's JIT interface: a linked list of object files in the runtime's memory, newest first. */
#include "elf/jit_object.h"
#include "program/generated.h"
#include "program/resolve.h"

#define MAX_OBJECT_BYTES (UINT64_C(1) << 30) /* of all objects together */

enum {
    MAX_OBJECTS = 1 << 20,
    INTERFACE_VERSION = 1
};

typedef struct {
    uint32_t version, action;
    uint64_t relevant, first;
} descriptor;

typedef struct {
    uint64_t next;
    uint64_t previous; /* unused, so our copy keeps the entry's own address here */
    uint64_t object, size;
} list_entry;

static hp_error *add_object(hp_program *program, hp_arena *arena, uint64_t address,
                            const list_entry *entry, hp_publications *all) {
    HP_SCRATCH(scratch);
    uint8_t *bytes = NULL;
    hp_jit_symbols symbols = {0};
    uint64_t order = all->count;
    HP_NEW(&scratch, bytes, entry->size);
    if (hp_read_some(program->process, entry->object, bytes, entry->size) != entry->size ||
        !hp_succeeded(hp_jit_object_read(arena, bytes, entry->size, &symbols)))
        hp_notice(
            program,
            "some code is described to debuggers in a form other than ELF, and was passed over");
    HP_EACH (symbol, &symbols)
        HP_PUSH(arena, all,
                (hp_generated){symbol->range, symbol->name, symbol->section, order, address,
                               .is_registered = true, .is_data = symbol->is_data});
    return NULL;
}

/* The runtime may be changing the list meanwhile, so a commit checks the code itself again. */
static hp_error *read_list(hp_program *program, hp_arena *arena, uint64_t address,
                           hp_publications *all) {
    HP_SCRATCH(scratch);
    HP_VECTOR(list_entry) entries = {0};
    descriptor head = {0};
    uint64_t total = 0;
    hp_read_some(program->process, address, &head, sizeof head);
    list_entry entry = {.next = head.version == INTERFACE_VERSION ? head.first : 0};
    while (entry.next) {
        uint64_t at = entry.next;
        if (hp_read_some(program->process, at, &entry, sizeof entry) != sizeof entry) {
            hp_notice(program, "the list of code for debuggers could not be read to its end");
            break;
        }
        total += hp_min(entry.size, MAX_OBJECT_BYTES + 1);
        if (total > MAX_OBJECT_BYTES || entries.count == MAX_OBJECTS)
            return hp_refuse("the list of code for debuggers is damaged, or has more than 1 GiB");
        entry.previous = at;
        HP_PUSH(&scratch, &entries, entry);
    }
    for (size_t i = entries.count; i-- > 0;)
        HP_TRY(add_object(program, arena, entries.items[i].previous, &entries.items[i], all));
    return NULL;
}

hp_error *hp_read_gdb_objects(hp_program *program, hp_arena *arena, hp_publications *all) {
    hp_matches descriptors = {0};
    HP_EACH (module, &program->modules)
        HP_TRY(hp_match_name(program, module, "__jit_debug_descriptor", &descriptors));
    HP_EACH (match, &descriptors)
        HP_TRY(read_list(program, arena, hp_match_address(*match), all));
    return NULL;
}
