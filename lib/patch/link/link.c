#include "patch/link/link.h"

#include <string.h>

#define MAX_LINKED_SIZE (UINT64_C(512) << 20)
#define VENEER_ROOM (4 * HP_VENEER_SIZE)

hp_error *hp_link_new(hp_arena *arena, const hp_object *object, hp_link *link) {
    *link = (hp_link){.arena = arena,
                      .object = object,
                      .code_alignment = 16,
                      .data_alignment = 16,
                      .window = {0, UINT64_MAX}};
    HP_NEW(arena, link->symbols, object->symbols.count);
    HP_NEW(arena, link->offsets, object->sections.count);
    return NULL;
}

static uint64_t reserve(uint64_t *size, uint64_t bytes, uint64_t alignment) {
    uint64_t offset = hp_align_up(*size, alignment);
    *size = offset + bytes;
    return offset;
}

static void place_sections(hp_link *link, hp_section_role role, uint64_t *size,
                           uint64_t *alignment) {
    for (size_t i = 0; i < link->object->sections.count; i++) {
        const hp_section *section = &link->object->sections.items[i];
        if (section->role != role)
            continue;
        /* A gap between unwind entries would read as their end. */
        link->offsets[i] = reserve(size, section->size, role == HP_FRAMES ? 1 : section->alignment);
        *alignment = hp_max(*alignment, section->alignment);
    }
}

static bool needs_veneer(const hp_binding *binding, const hp_relocation_type *type) {
    return binding->is_resolver || binding->is_tls_lookup ||
           (binding->is_bound && type->use == HP_USES_CALL);
}

static void narrow_window(hp_link *link, hp_range window, const char *name) {
    link->window = hp_intersect(link->window, window);
    link->tightest_symbol = name;
}

static hp_error *provide_for(hp_link *link, const hp_relocation *relocation) {
    const hp_relocation_type *type = relocation->type;
    const hp_object_symbol *symbol = &link->object->symbols.items[relocation->symbol];
    hp_link_symbol *linked = &link->symbols[relocation->symbol];
    const hp_binding *binding = &linked->binding;
    if (type->use == HP_USES_NOTHING || type->to_got)
        return NULL;
    bool is_tls = type->use >= HP_USES_TLS_OFFSET;
    if (is_tls != (symbol->type == STT_TLS) || (is_tls && !binding->is_bound))
        return hp_refuse("the patch's references to %s are damaged", symbol->name);
    if (is_tls && type->use < HP_USES_TLS_INDEX_GOT && binding->tls_module)
        return hp_refuse("%s is thread-local in a library; compile the patch with -fPIC",
                         symbol->name);

    if (!linked->got && (type->use == HP_USES_GOT || type->use == HP_USES_TLS_OFFSET_GOT))
        linked->got = reserve(&link->code_size, 8, 8);
    if (!linked->tls_got && type->use == HP_USES_TLS_INDEX_GOT)
        linked->tls_got = reserve(&link->code_size, 16, 8);
    if (!linked->tls_module_got && type->use == HP_USES_TLS_MODULE_GOT)
        linked->tls_module_got = reserve(&link->code_size, 16, 8);
    if (!linked->resolved && binding->is_resolver)
        linked->resolved = reserve(&link->data_size, 8, 8);
    if (type->use != HP_USES_ADDRESS || type->size == 8)
        return NULL;
    bool is_outside = binding->is_bound && !binding->is_own_control && !needs_veneer(binding, type);
    if (type->origin == HP_FROM_PLACE && is_outside)
        narrow_window(link, hp_reach(binding->address), symbol->name);
    else if (type->origin == HP_FROM_ZERO && !is_outside)
        narrow_window(link, (hp_range){0, INT32_MAX},
                      *symbol->name ? symbol->name : "its own data");
    return NULL;
}

hp_error *hp_link_lay_out(hp_link *link) {
    const hp_object *object = link->object;
    /* Offset 0 stands for "none" in both blocks. */
    link->code_size = link->data_size = 1;
    place_sections(link, HP_TEXT, &link->code_size, &link->code_alignment);
    HP_EACH (section, &object->sections) {
        HP_EACH (relocation, &section->relocations) {
            hp_link_symbol *linked = &link->symbols[relocation->symbol];
            if (!linked->veneer && needs_veneer(&linked->binding, relocation->type))
                linked->veneer =
                    reserve(&link->code_size,
                            linked->binding.is_tls_lookup ? VENEER_ROOM : HP_VENEER_SIZE, 16);
        }
    }
    link->text_size = link->code_size;
    place_sections(link, HP_CONSTANTS, &link->code_size, &link->code_alignment);
    place_sections(link, HP_DATA, &link->data_size, &link->data_alignment);
    place_sections(link, HP_FRAMES, &link->frames_size, &link->code_alignment);
    link->got = reserve(&link->code_size, 0, 8);
    HP_EACH (section, &object->sections)
        HP_EACH (relocation, &section->relocations)
            if (section->role != HP_NOT_LOADED ||
                object->symbols.items[relocation->symbol].type != STT_TLS)
                HP_TRY(provide_for(link, relocation));
    if (link->code_size + link->data_size + link->frames_size > MAX_LINKED_SIZE)
        return hp_refuse("the patch needs more than 512 MiB of memory");
    return NULL;
}

static uint64_t section_address(const hp_link *link, size_t index) {
    hp_section_role role = link->object->sections.items[index].role;
    uint64_t block = role == HP_DATA ? link->data : link->code;
    return (role == HP_FRAMES ? link->frames : block) + link->offsets[index];
}

uint64_t hp_link_address(const hp_link *link, hp_pointer pointer) {
    const hp_object_symbol *symbol = &link->object->symbols.items[pointer.symbol];
    const hp_link_symbol *linked = &link->symbols[pointer.symbol];
    const hp_binding *binding = &linked->binding;
    uint64_t address = symbol->value;
    if (binding->is_resolver || binding->is_tls_lookup)
        address = link->code + linked->veneer;
    else if (binding->is_bound)
        address = binding->address + (binding->is_own_control ? link->region : 0);
    else if (symbol->section)
        address += section_address(link, symbol->section);
    return address + (uint64_t)pointer.addend;
}

hp_error *hp_link_emit_thunks(hp_link *link, hp_pads *pads) {
    for (size_t i = 0; i < link->object->symbols.count; i++) {
        HP_SCRATCH(scratch);
        hp_link_symbol *linked = &link->symbols[i];
        hp_preservation placed = {0};
        HP_EACH (caller, &linked->preservation.callers) {
            HP_PUSH(&scratch, &placed.callers, *caller);
            placed.callers.items[placed.callers.count - 1].return_address += link->code;
        }
        placed.registers = linked->preservation.registers;
        placed.vector_size = linked->preservation.vector_size;
        if (hp_needs_thunk(&placed))
            linked->thunk = hp_emit_preserving_call(pads, &placed, linked->binding.address);
    }
    return NULL;
}

static hp_error *emit_indirections(const hp_link *link, uint32_t index, uint8_t *code) {
    const hp_link_symbol *linked = &link->symbols[index];
    const hp_binding *binding = &linked->binding;
    uint64_t address = hp_link_address(link, (hp_pointer){index, 0});
    if (linked->got)
        memcpy(code + linked->got, &address, sizeof address);
    if (linked->tls_got)
        memcpy(code + linked->tls_got, (uint64_t[]){binding->tls_module, address}, 16);
    if (linked->tls_module_got)
        memcpy(code + linked->tls_module_got, (uint64_t[]){binding->tls_module, 0}, 16);
    if (!linked->veneer)
        return NULL;
    HP_SCRATCH(scratch);
    hp_buffer veneer = {.arena = &scratch, .address = link->code + linked->veneer};
    if (binding->is_tls_lookup)
        hp_emit_tls_lookup(&veneer, binding->address);
    else if (binding->is_resolver)
        hp_emit_jump_through(&veneer, link->data + linked->resolved);
    else
        hp_emit_veneer(&veneer, address);
    HP_TRY(hp_arena_check(&scratch));
    memcpy(code + linked->veneer, veneer.bytes, veneer.size);
    return NULL;
}

static hp_error *relocate(const hp_link *link, const hp_relocation *relocation, uint64_t place,
                          uint8_t *field) {
    const hp_relocation_type *type = relocation->type;
    const hp_link_symbol *linked = &link->symbols[relocation->symbol];
    uint64_t referent = hp_link_address(link, (hp_pointer){relocation->symbol, 0});
    uint64_t got = link->code + link->got;
    uint64_t value = 0;
    if (type->use == HP_USES_NOTHING)
        return NULL;
    if (type->use == HP_USES_GOT || type->use == HP_USES_TLS_OFFSET_GOT)
        referent = link->code + linked->got;
    else if (type->use == HP_USES_TLS_INDEX_GOT)
        referent = link->code + linked->tls_got;
    else if (type->use == HP_USES_TLS_MODULE_GOT)
        referent = link->code + linked->tls_module_got;
    else if (type->use == HP_USES_CALL && linked->thunk)
        referent = linked->thunk;
    if (!hp_relocation_value(type, referent, relocation->addend, place, got, &value) &&
        !(type->use == HP_USES_CALL && linked->veneer &&
          hp_relocation_value(type, link->code + linked->veneer, relocation->addend, place, got,
                              &value))) {
        const char *name = link->object->symbols.items[relocation->symbol].name;
        return hp_refuse("%s is out of reach of the patch's %s reference; compile it with -fPIC",
                         *name ? name : "a section", type->name);
    }
    memcpy(field, &value, type->size);
    return NULL;
}

hp_error *hp_link_emit(const hp_link *link, uint8_t *code, uint8_t *data, uint8_t *frames) {
    const hp_object *object = link->object;
    for (uint32_t i = 0; i < object->symbols.count; i++)
        HP_TRY(emit_indirections(link, i, code));
    for (size_t i = 0; i < object->sections.count; i++) {
        const hp_section *section = &object->sections.items[i];
        if (section->role == HP_NOT_LOADED || !section->bytes || !section->size)
            continue;
        uint8_t *block = section->role == HP_DATA ? data : code;
        uint8_t *bytes = (section->role == HP_FRAMES ? frames : block) + link->offsets[i];
        memcpy(bytes, section->bytes, section->size);
        HP_EACH (relocation, &section->relocations)
            HP_TRY(relocate(link, relocation, section_address(link, i) + relocation->offset,
                            bytes + relocation->offset));
    }
    return NULL;
}
