#include "runtime/hotspot.h"

#include "program/resolve.h"

#include <string.h>

enum {
    MAX_ROWS = 10000,
    MAX_ROW_SIZE = 256
};

static uint64_t read_word(const hp_vm *vm, uint64_t address) {
    return hp_vm_read(vm, address, (hp_vm_field){0, sizeof(uint64_t)});
}

static uint64_t exported_word(const hp_vm *vm, const char *prefix, const char *name) {
    hp_matches matches = {0};
    hp_ignore(hp_match_name(vm->program, vm->library,
                            hp_format(vm->program->arena, "gHotSpotVM%s%s", prefix, name),
                            &matches));
    return matches.count ? read_word(vm, hp_match_address(matches.items[0])) : 0;
}

const char *hp_vm_text(const hp_vm *vm, uint64_t address) {
    size_t available = 0;
    const uint8_t *bytes =
        hp_image_bytes(vm->library->image, address - vm->library->bias, &available);
    return bytes && memchr(bytes, 0, available) ? (const char *)bytes : "";
}

typedef enum {
    TYPES_TABLE,
    FIELDS_TABLE
} table_kind;

/* Each table is an array of rows, whose layout is exported beside it. */
static hp_error *read_table(hp_vm *vm, table_kind kind) {
    bool of_types = kind == TYPES_TABLE;
    const char *row_name = of_types ? "TypeEntry" : "StructEntry";
    uint64_t table = exported_word(vm, of_types ? "Types" : "Structs", "");
    uint64_t stride = exported_word(vm, row_name, "ArrayStride");
    enum {
        TYPE,
        SIZE,
        NAME,
        FIELD_TYPE,
        IS_STATIC,
        OFFSET,
        ADDRESS,
        COLUMNS
    };
    static const char *const names[COLUMNS] = {
        "TypeNameOffset", "SizeOffset",   "FieldNameOffset", "TypeStringOffset",
        "IsStaticOffset", "OffsetOffset", "AddressOffset"};
    uint64_t columns[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++)
        columns[i] = exported_word(vm, row_name, names[i]) % MAX_ROW_SIZE;
    for (uint64_t i = 0; i < MAX_ROWS && stride <= MAX_ROW_SIZE; i++) {
        uint8_t row[MAX_ROW_SIZE + sizeof(uint64_t)] = {0};
        uint64_t cells[COLUMNS];
        hp_read_some(vm->program->process, table + i * stride, row, stride);
        for (size_t j = 0; j < COLUMNS; j++)
            cells[j] = hp_load(row + columns[j], j == IS_STATIC ? 4 : 8);
        if (!cells[TYPE])
            break;
        hp_vm_entry entry = {hp_vm_text(vm, cells[TYPE]), "", {.size = cells[SIZE]}};
        if (!of_types) {
            uint64_t size = hp_vm_field_of(vm, hp_vm_text(vm, cells[FIELD_TYPE]), "").size;
            entry.name = hp_vm_text(vm, cells[NAME]);
            entry.field = (hp_vm_field){cells[cells[IS_STATIC] ? ADDRESS : OFFSET],
                                        size && size < sizeof size ? size : sizeof size};
        }
        HP_PUSH(vm->program->arena, &vm->entries, entry);
    }
    return NULL;
}

static int compare_entries(const void *left, const void *right) {
    const hp_vm_entry *a = left;
    const hp_vm_entry *b = right;
    int order = strcmp(a->type, b->type);
    return order ? order : strcmp(a->name, b->name);
}

hp_error *hp_vm_open(hp_program *program, hp_vm *vm) {
    *vm = (hp_vm){.program = program};
    HP_EACH (module, &program->modules) {
        hp_matches matches = {0};
        if (module->is_executable || strstr(module->name, "jvm"))
            HP_TRY(hp_match_name(program, module, "gHotSpotVMStructs", &matches));
        if (matches.count)
            vm->library = module;
    }
    if (!vm->library)
        return NULL;
    HP_TRY(read_table(vm, TYPES_TABLE));
    return read_table(vm, FIELDS_TABLE);
}

hp_error *hp_vm_require(hp_program *program, hp_vm *vm) {
    HP_TRY(hp_vm_open(program, vm));
    HP_EACH (lost, &program->unreadable)
        if (!vm->library && strstr(lost->name, "libjvm"))
            return hp_refuse("cannot read %s", lost->name);
    return vm->library ? NULL : hp_refuse("it is not a HotSpot JVM");
}

hp_vm_field hp_vm_field_of(const hp_vm *vm, const char *type, const char *name) {
    HP_EACH (entry, &vm->entries)
        if (compare_entries(entry, &(hp_vm_entry){.type = type, .name = name}) == 0)
            return entry->field;
    return (hp_vm_field){0};
}

uint64_t hp_vm_read(const hp_vm *vm, uint64_t object, hp_vm_field field) {
    uint64_t value = 0;
    hp_read_some(vm->program->process, object + field.offset, &value,
                 hp_min(field.size, sizeof value));
    return value;
}

uint64_t hp_vm_get(const hp_vm *vm, uint64_t object, const char *type, const char *name) {
    return hp_vm_read(vm, object, hp_vm_field_of(vm, type, name));
}

bool hp_vm_flag(const hp_vm *vm, const char *name, bool *value) {
    uint64_t flags = hp_vm_get(vm, 0, "JVMFlag", "flags");
    uint64_t count = hp_min(hp_vm_get(vm, 0, "JVMFlag", "numFlags"), MAX_ROWS);
    uint64_t size = hp_vm_field_of(vm, "JVMFlag", "").size;
    hp_vm_field name_field = hp_vm_field_of(vm, "JVMFlag", "_name");
    for (uint64_t flag = flags; flag < flags + count * size; flag += size) {
        if (strcmp(hp_vm_text(vm, hp_vm_read(vm, flag, name_field)), name) == 0) {
            *value = hp_vm_read(vm, hp_vm_get(vm, flag, "JVMFlag", "_addr"), (hp_vm_field){0, 1});
            return true;
        }
    }
    return false;
}

hp_range hp_vm_code_cache(const hp_vm *vm) {
    return (hp_range){hp_vm_get(vm, 0, "CodeCache", "_low_bound"),
                      hp_vm_get(vm, 0, "CodeCache", "_high_bound")};
}
