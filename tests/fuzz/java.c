/* Class files, jars and patch files as users give them, and ledgers as targets hold them. */
#include "java/change/request.h"
#include "java/classfile/assembly.h"
#include "java/classfile/transplant.h"
#include "java/fix/fix.h"
#include "java/patch/format.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static const hp_class *find_itself(void *class, const char *name) {
    return strcmp(((const hp_class *)class)->name, name) == 0 ? class : NULL;
}

/* The class with its first method changed stands for the old one, so that there is a fix to make.
 */
static hp_error *rewrite(hp_arena *arena, const hp_jar *jar) {
    hp_jar_view view = {0};
    hp_class_editor *editor = NULL;
    hp_class class;
    hp_bytes file;
    HP_TRY(hp_jar_select(arena, jar, 0, &view));
    HP_TRY(hp_class_read(arena, jar->classes.items[0].contents, &class));
    HP_TRY(hp_editor_open(&class, &editor));
    HP_EACH (method, &class.methods)
        HP_TRY(hp_transplant_method(&class, method, NULL, editor, &method->id, method->flags));
    if (class.methods.count)
        HP_TRY(hp_make_throw(editor, &class.methods.items[class.methods.count - 1], "A", "b"));
    editor->fields.count /= 2;
    editor->methods.count -= editor->methods.count / 3;
    HP_TRY(hp_editor_write(editor, &file));
    HP_TRY(hp_class_read(arena, file, &class));
    return hp_make_fix(arena, &view, &(hp_class_finder){find_itself, &class}, &(hp_fix){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    HP_SCRATCH(arena);
    const hp_patch_input input = {HP_FROM_FILE, "fuzz", .file = bytes, .file_size = size};
    hp_java_request request;
    if (!hp_is_java_input(&input))
        hp_ignore(hp_ledger_decode(&arena, (hp_bytes){bytes, size}, &(hp_ledger){0}));
    else if (hp_succeeded(hp_java_request_from(&arena, &input, &request)) && !request.is_pinned)
        hp_ignore(rewrite(&arena, &request.recompiled));
    return 0;
}
