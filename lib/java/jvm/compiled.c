/* The code cache changes while we read it, so entries that are inconsistent are skipped. */
#include "java/jvm/compiled.h"

#include "java/classfile/names.h"
#include "java/jvm/loaded.h"

#include <string.h>

enum {
    MAX_HEAPS = 16,
    MAX_METADATA_WORDS = 8192,
    MAX_TIER = 4,
    NOT_ON_STACK_REPLACEMENT = -1
};

/* HotSpot moves and reshapes these fields between releases, so each JVM has only some of them. */
typedef enum {
    BLOB_NAME,
    BLOB_SIZE,
    CODE_BEGIN,
    CODE_OFFSET,
    DATA_OFFSET,
    MUTABLE_DATA,
    MUTABLE_SIZE,
    RELOCATION_SIZE,
    METADATA_OFFSET,
    SCOPES_BEGIN,
    OWN_METHOD,
    INHERITED_METHOD,
    TIER,
    ENTRY_BCI,
    VERIFIED_POINT,
    VERIFIED_OFFSET,
    METHOD_CODE,
    CONST_METHOD,
    CONSTANTS,
    NAME_INDEX,
    SIGNATURE_INDEX,
    POOL,
    POOL_HOLDER,
    CLASS_NAME,
    BLOCK,
    BLOCK_LENGTH,
    BLOCK_USED,
    FIELDS
} field_id;

static const char *const field_names[FIELDS][2] = {{"CodeBlob", "_name"},
                                                   {"CodeBlob", "_size"},
                                                   {"CodeBlob", "_code_begin"},
                                                   {"CodeBlob", "_code_offset"},
                                                   {"CodeBlob", "_data_offset"},
                                                   {"CodeBlob", "_mutable_data"},
                                                   {"CodeBlob", "_mutable_data_size"},
                                                   {"CodeBlob", "_relocation_size"},
                                                   {"nmethod", "_metadata_offset"},
                                                   {"CompiledMethod", "_scopes_data_begin"},
                                                   {"nmethod", "_method"},
                                                   {"CompiledMethod", "_method"},
                                                   {"nmethod", "_comp_level"},
                                                   {"nmethod", "_entry_bci"},
                                                   {"nmethod", "_verified_entry_point"},
                                                   {"nmethod", "_verified_entry_offset"},
                                                   {"Method", "_code"},
                                                   {"Method", "_constMethod"},
                                                   {"ConstMethod", "_constants"},
                                                   {"ConstMethod", "_name_index"},
                                                   {"ConstMethod", "_signature_index"},
                                                   {"ConstantPool", ""},
                                                   {"ConstantPool", "_pool_holder"},
                                                   {"Klass", "_name"},
                                                   {"HeapBlock", ""},
                                                   {"HeapBlock::Header", "_length"},
                                                   {"HeapBlock::Header", "_used"}};

typedef struct {
    uint64_t method; /* comes first, because it is the sort key */
    hp_range metadata;
    hotpatch_symbol *symbol;
    bool is_listed;
} compiled;

typedef struct {
    const hp_vm *vm;
    hp_arena *arena;
    hp_vm_field fields[FIELDS];
    HP_VECTOR(compiled) methods;
} cache_scan;

static uint64_t get(const cache_scan *scan, uint64_t object, field_id field) {
    return hp_vm_read(scan->vm, object, scan->fields[field]);
}

static uint64_t word_at(const cache_scan *scan, uint64_t address) {
    return hp_vm_read(scan->vm, address, (hp_vm_field){0, sizeof(uint64_t)});
}

/* The name of the Method at this address, or NULL if the memory does not look like one. */
static const char *spell_method(const cache_scan *scan, uint64_t method) {
    HP_SCRATCH(scratch);
    uint64_t constant = get(scan, method, CONST_METHOD);
    uint64_t pool = get(scan, constant, CONSTANTS);
    uint64_t slots = pool + scan->fields[POOL].size;
    hp_java_member member = {
        hp_vm_symbol(scan->vm, &scratch, get(scan, get(scan, pool, POOL_HOLDER), CLASS_NAME)),
        hp_vm_symbol(scan->vm, &scratch,
                     word_at(scan, slots + 8 * get(scan, constant, NAME_INDEX))),
        hp_vm_symbol(scan->vm, &scratch,
                     word_at(scan, slots + 8 * get(scan, constant, SIGNATURE_INDEX)))};
    return *member.class_name && *member.name && *member.descriptor == '('
               ? hp_java_place(scan->arena, &member)
               : NULL;
}

static hp_range metadata_of(const cache_scan *scan, uint64_t blob) {
    if (scan->fields[MUTABLE_DATA].size) {
        uint64_t data = get(scan, blob, MUTABLE_DATA);
        return (hp_range){data + get(scan, blob, RELOCATION_SIZE),
                          data + get(scan, blob, MUTABLE_SIZE)};
    }
    if (scan->fields[SCOPES_BEGIN].size)
        return (hp_range){blob + get(scan, blob, METADATA_OFFSET), get(scan, blob, SCOPES_BEGIN)};
    return (hp_range){blob + get(scan, blob, DATA_OFFSET), blob + get(scan, blob, BLOB_SIZE)};
}

static hp_error *add_blob(cache_scan *scan, uint64_t blob) {
    const char *kind = hp_vm_text(scan->vm, get(scan, blob, BLOB_NAME));
    if (strcmp(kind, "nmethod") != 0 && strcmp(kind, "native nmethod") != 0)
        return NULL;
    uint64_t method = get(scan, blob, OWN_METHOD) | get(scan, blob, INHERITED_METHOD);
    hp_range code = {scan->fields[CODE_BEGIN].size ? get(scan, blob, CODE_BEGIN)
                                                   : blob + get(scan, blob, CODE_OFFSET),
                     blob + get(scan, blob, DATA_OFFSET)};
    uint64_t verified = scan->fields[VERIFIED_POINT].size
                            ? get(scan, blob, VERIFIED_POINT)
                            : code.start + get(scan, blob, VERIFIED_OFFSET);
    const char *place = spell_method(scan, method);
    uint64_t tier = get(scan, blob, TIER);
    if (!place || !hp_contains(code, verified) || tier > MAX_TIER)
        return NULL;
    compiled found = {.method = method, .metadata = metadata_of(scan, blob)};
    bool is_for_loop = (int32_t)get(scan, blob, ENTRY_BCI) != NOT_ON_STACK_REPLACEMENT;
    HP_NEW(scan->arena, found.symbol, 1);
    *found.symbol = (hotpatch_symbol){.place = place,
                                      .name = place + strlen(HP_JAVA_PREFIX),
                                      .module = "java",
                                      .kind = is_for_loop ? "java-loop" : "java",
                                      .address = code.start,
                                      .size = hp_size(code),
                                      .verified_entry = verified,
                                      .tier = (uint32_t)tier,
                                      .is_current = get(scan, method, METHOD_CODE) == blob};
    HP_PUSH(scan->arena, &scan->methods, found);
    return NULL;
}

static hp_error *walk_heap(cache_scan *scan, uint64_t heap) {
    const hp_vm *vm = scan->vm;
    uint64_t memory = heap + hp_vm_field_of(vm, "CodeHeap", "_memory").offset;
    hp_range used = hp_intersect(hp_vm_code_cache(vm),
                                 (hp_range){hp_vm_get(vm, memory, "VirtualSpace", "_low"),
                                            hp_vm_get(vm, memory, "VirtualSpace", "_high")});
    unsigned shift =
        (unsigned)hp_max(hp_vm_get(vm, heap, "CodeHeap", "_log2_segment_size") % 16, 4);
    for (uint64_t block = used.start;
         block < used.end && hp_mapping_at(vm->program->process, block);) {
        uint64_t length = get(scan, block, BLOCK_LENGTH);
        bool is_valid = length && length <= (used.end - block) >> shift;
        if (is_valid && get(scan, block, BLOCK_USED))
            HP_TRY(add_blob(scan, block + scan->fields[BLOCK].size));
        block += (is_valid ? length : 1) << shift;
    }
    return NULL;
}

static hp_error *note_inliner(cache_scan *scan, hotpatch_symbol *symbol, const char *inliner) {
    hotpatch_text *text = NULL;
    /* An inliner may be compiled several times. Its copies are adjacent, and it is named once. */
    if (symbol->inlined_by && strcmp(symbol->inlined_by->text, inliner) == 0)
        return NULL;
    HP_NEW(scan->arena, text, 1);
    *text = (hotpatch_text){symbol->inlined_by, inliner};
    symbol->inlined_by = text;
    return NULL;
}

/* Compiled code keeps a pointer to each method that it inlined, and to some that it only calls. */
static hp_error *find_inlined(cache_scan *scan, const compiled *host) {
    uint64_t words[MAX_METADATA_WORDS];
    size_t count = hp_read_some(scan->vm->program->process, host->metadata.start, words,
                                hp_min(hp_size(host->metadata), sizeof words)) /
                   sizeof *words;
    for (size_t i = 0; i < count; i++)
        for (size_t at = HP_RANK(&scan->methods, words[i]);
             at > 0 && scan->methods.items[at - 1].method == words[i] && words[i] != host->method;
             at--)
            if (scan->methods.items[at - 1].is_listed)
                HP_TRY(note_inliner(scan, scan->methods.items[at - 1].symbol, host->symbol->place));
    return NULL;
}

static int compare_listed(const void *left, const void *right) {
    const hotpatch_symbol *a = ((const compiled *)left)->symbol;
    const hotpatch_symbol *b = ((const compiled *)right)->symbol;
    int order = strcmp(a->name, b->name);
    return order ? order : hp_compare(a->tier, b->tier);
}

hp_error *hp_list_compiled_methods(const hp_vm *vm, const char *pattern,
                                   hotpatch_symbol **symbols) {
    cache_scan scan = {vm, vm->program->arena, .fields = {{0}}};
    for (size_t i = 0; i < FIELDS; i++)
        scan.fields[i] = hp_vm_field_of(vm, field_names[i][0], field_names[i][1]);
    uint64_t heaps = hp_vm_get(vm, 0, "CodeCache", "_heaps");
    /* JDK 11 has the second name for that type. */
    uint64_t count = (hp_vm_get(vm, heaps, "GrowableArrayBase", "_len") |
                      hp_vm_get(vm, heaps, "GenericGrowableArray", "_len")) &
                     UINT32_MAX;
    if (count == 0 || count > MAX_HEAPS || !scan.fields[TIER].size)
        return hp_refuse(
            "the JVM has not started, or its tables are of a release that is not known");
    for (uint64_t i = 0; i < count; i++)
        HP_TRY(walk_heap(
            &scan, word_at(&scan, hp_vm_get(vm, heaps, "GrowableArray<int>", "_data") + 8 * i)));
    HP_SORT(&scan.methods, hp_compare_starts);
    HP_EACH (one, &scan.methods)
        one->is_listed = hp_java_glob_matches(pattern, one->symbol->name);
    HP_EACH (one, &scan.methods)
        HP_TRY(find_inlined(&scan, one));
    HP_SORT(&scan.methods, compare_listed);
    hotpatch_symbol *first = NULL;
    hotpatch_symbol **tail = &first;
    HP_EACH (one, &scan.methods) {
        if (one->is_listed) {
            *tail = one->symbol;
            tail = &one->symbol->next;
        }
    }
    *symbols = first;
    return hp_process_check(vm->program->process);
}
