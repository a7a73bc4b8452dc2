/* The lists change while we read them, so entries that are inconsistent are skipped. */
#include "java/jvm/loaded.h"

#include "java/classfile/names.h"

#include <fnmatch.h>
#include <string.h>

enum {
    MAX_VISITED = 1 << 21
};

typedef struct {
    const hp_vm *vm;
    hp_arena *arena;
    const char *pattern;
    hp_vm_field methods, code, constant, name, signature, pool, layout, class_name;
    uint64_t pool_size;
    HP_VECTOR(hotpatch_symbol) found;
} class_scan;

const char *hp_vm_symbol(const hp_vm *vm, hp_arena *arena, uint64_t symbol) {
    size_t length = hp_vm_get(vm, symbol, "Symbol", "_length") & UINT16_MAX;
    char *text = hp_allocate(arena, length + 1, 1);
    if (text)
        hp_read_some(vm->program->process, symbol + hp_vm_field_of(vm, "Symbol", "_body").offset,
                     text, length);
    return text ? text : "";
}

const char *hp_java_plain_glob(hp_arena *arena, const char *typed) {
    size_t length = strcspn(typed, "(");
    char *plain = hp_allocate(arena, length + 1, 1);
    if (!plain)
        return typed;
    for (size_t from = 0, to = 0; from < length; from++) {
        bool is_pair = typed[from] == ':' && typed[from + 1] == ':';
        from += is_pair;
        if (is_pair || strchr("#/", typed[from]))
            plain[to++] = '.';
        else if (typed[from] != ':' || typed[from + 1] != '(')
            plain[to++] = typed[from];
    }
    return hp_format(arena, "%s%s", plain, typed + length);
}

static bool matches_whole(const char *pattern, const char *name) {
    HP_SCRATCH(scratch);
    int length = (int)strcspn(name, "(");
    int typed_length = (int)strcspn(pattern, "(");
    return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0 ||
           (fnmatch(hp_format(&scratch, "%.*s", typed_length, pattern),
                    hp_format(&scratch, "%.*s", length, name), 0) == 0 &&
            hp_java_descriptor_matches(pattern + typed_length, name + length));
}

/* A leading *. may stand for no package. */
bool hp_java_glob_matches(const char *pattern, const char *name) {
    return matches_whole(pattern, name) ||
           (strncmp(pattern, "*.", 2) == 0 && matches_whole(pattern + 2, name));
}

static uint64_t word_at(const class_scan *scan, uint64_t address) {
    return hp_vm_read(scan->vm, address, (hp_vm_field){0, sizeof(uint64_t)});
}

static hp_error *add(class_scan *scan, const hp_java_member *member, const char *kind) {
    HP_SCRATCH(scratch);
    const size_t prefix = strlen(HP_JAVA_PREFIX);
    if (!hp_java_glob_matches(scan->pattern, hp_java_place(&scratch, member) + prefix))
        return NULL;
    const char *place = hp_java_place(scan->arena, member);
    HP_PUSH(
        scan->arena, &scan->found,
        (hotpatch_symbol){.place = place, .name = place + prefix, .module = "java", .kind = kind});
    return NULL;
}

/* An array of HotSpot's has a 32-bit length, and its pointers from the next word on. */
static hp_error *add_methods(class_scan *scan, uint64_t class, const char *class_name) {
    const hp_vm *vm = scan->vm;
    uint64_t array = hp_vm_read(vm, class, scan->methods);
    for (uint64_t i = 0, count = word_at(scan, array) & UINT16_MAX; i < count; i++) {
        HP_SCRATCH(scratch);
        uint64_t method = word_at(scan, array + 8 * (i + 1));
        uint64_t constant = hp_vm_read(vm, method, scan->constant);
        uint64_t slots = hp_vm_read(vm, constant, scan->pool) + scan->pool_size;
        hp_java_member member = {
            class_name,
            hp_vm_symbol(vm, &scratch,
                         word_at(scan, slots + 8 * hp_vm_read(vm, constant, scan->name))),
            hp_vm_symbol(vm, &scratch,
                         word_at(scan, slots + 8 * hp_vm_read(vm, constant, scan->signature)))};
        if (*member.name && *member.descriptor == '(' && !hp_vm_read(vm, method, scan->code))
            HP_TRY(add(scan, &member, "java-method"));
    }
    return NULL;
}

static hp_error *add_class(class_scan *scan, uint64_t class) {
    HP_SCRATCH(scratch);
    const char *name =
        hp_vm_symbol(scan->vm, &scratch, hp_vm_read(scan->vm, class, scan->class_name));
    const char *dotted = hp_java_dotted(&scratch, name);
    size_t literal = hp_min(strcspn(scan->pattern, "*?[\\"), strlen(dotted));
    bool is_instance_class = (int32_t)hp_vm_read(scan->vm, class, scan->layout) > 0;
    if (!*name || !is_instance_class || strncmp(scan->pattern, dotted, literal) != 0)
        return NULL;
    HP_TRY(add(scan, &(hp_java_member){name, "", ""}, "java-class"));
    return strcmp(scan->pattern, "*") == 0 ? NULL : add_methods(scan, class, name);
}

static int compare_symbols(const void *a, const void *b) {
    return strcmp(((const hotpatch_symbol *)a)->name, ((const hotpatch_symbol *)b)->name);
}

hp_error *hp_list_loaded_classes(const hp_vm *vm, const char *pattern, hotpatch_symbol **tail) {
    class_scan scan = {vm,
                       vm->program->arena,
                       pattern,
                       hp_vm_field_of(vm, "InstanceKlass", "_methods"),
                       hp_vm_field_of(vm, "Method", "_code"),
                       hp_vm_field_of(vm, "Method", "_constMethod"),
                       hp_vm_field_of(vm, "ConstMethod", "_name_index"),
                       hp_vm_field_of(vm, "ConstMethod", "_signature_index"),
                       hp_vm_field_of(vm, "ConstMethod", "_constants"),
                       hp_vm_field_of(vm, "Klass", "_layout_helper"),
                       hp_vm_field_of(vm, "Klass", "_name"),
                       .pool_size = hp_vm_field_of(vm, "ConstantPool", "").size};
    hp_vm_field next_class = hp_vm_field_of(vm, "Klass", "_next_link");
    uint64_t loader = hp_vm_get(vm, 0, "ClassLoaderDataGraph", "_head");
    size_t visited = 0;
    if (!loader || !next_class.size || !scan.methods.size)
        return hp_refuse(
            "the JVM has not started, or its tables are of a release that is not known");
    for (; loader && visited++ < MAX_VISITED;
         loader = hp_vm_get(vm, loader, "ClassLoaderData", "_next"))
        for (uint64_t class = hp_vm_get(vm, loader, "ClassLoaderData", "_klasses");
             class && visited++ < MAX_VISITED; class = hp_vm_read(vm, class, next_class))
            HP_TRY(add_class(&scan, class));
    HP_SORT(&scan.found, compare_symbols);
    /* Each loader's copy of a class has the same names, and so has each redefined version. */
    HP_EACH (symbol, &scan.found) {
        if (symbol > scan.found.items && compare_symbols(symbol - 1, symbol) == 0)
            continue;
        *tail = symbol;
        tail = &symbol->next;
    }
    return hp_process_check(vm->program->process);
}
