/* Class files and jars as users give them, and ledgers as targets hold them. */
#include "java/request.h"
#include "tests/fuzz/fuzz.h"

static void rewrite(hp_arena *arena, hp_bytes file) {
    const hp_java_forwarding forwarding = {{"A", "b", "()V"}, .use = HP_JAVA_INVOKE_STATIC};
    hp_java_references references = {0};
    hp_class class;
    if (!hp_succeeded(hp_class_read(arena, file, &class)))
        return;
    hp_ignore(hp_class_method_handles(&class, &references));
    HP_EACH (method, &class.methods)
        hp_ignore(hp_class_references(&class, method, &references));
    if (class.methods.count &&
        hp_succeeded(hp_class_forward(&class, class.methods.items, &forwarding, &file)))
        hp_ignore(hp_class_read(arena, file, &class));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    HP_SCRATCH(arena);
    hp_java_patch patch;
    hp_ledger ledger = {0};
    hp_bytes file = {bytes, size};
    if (!hp_is_java_patch(bytes, size))
        hp_ignore(hp_ledger_decode(&arena, file, &ledger));
    else if (hp_succeeded(hp_java_patch_from_file(&arena, "fuzz", file, &patch)))
        rewrite(&arena, patch.edits.items[0].class_file);
    return 0;
}
