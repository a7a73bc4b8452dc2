#include "java/change/request.h"

#include "base/patch_id.h"
#include "java/classfile/assembly.h"
#include "java/fix/fix.h"
#include "java/patch/compose.h"
#include "java/patch/format.h"
#include "program/place_name.h"

#include <string.h>

enum {
    MAX_EDITS = 1000
};

bool hp_is_java_input(const hp_patch_input *input) {
    if (input->origin == HP_FROM_FILE)
        return hp_is_class_file(input->file, input->file_size) ||
               hp_is_jar(input->file, input->file_size) ||
               hp_is_java_patch_file(input->file, input->file_size);
    for (size_t i = 0; i < input->edit_count; i++)
        if (hp_is_java_place(input->edits[i].site) ||
            (input->origin == HP_FROM_REDIRECT && hp_is_java_place(input->edits[i].value)))
            return true;
    return false;
}

/* Whatever the agent will parse is parsed here first. */
static hp_error *check_classes(const hp_java_patch *patch) {
    HP_EACH (edit, &patch->edits) {
        const hp_bytes files[] = {edit->class_file, edit->pin};
        if (edit->kind < HP_JAVA_REPLACE)
            return hp_refuse("the Java patch is damaged");
        for (size_t i = 0; i < (edit->kind == HP_JAVA_REPLACE ? 2 : edit->kind == HP_JAVA_ADD);
             i++) {
            HP_SCRATCH(scratch);
            hp_class class;
            HP_TRY(hp_class_read(&scratch, files[i], &class));
            HP_TRY(hp_class_uses(&class, &(hp_java_references){0}));
        }
    }
    return NULL;
}

static hp_error *from_file(hp_arena *arena, const char *name, hp_bytes file,
                           hp_java_request *request) {
    hp_java_patch *patch = &request->patch;
    if (file.size > HOTPATCH_MAX_PATCH_SIZE)
        return hp_refuse("a patch may have %u MiB at most; make one of a bigger jar with "
                         "hotpatch-build --target OLD.jar --new NEW.jar",
                         HOTPATCH_MAX_PATCH_SIZE >> 20);
    request->is_stored = true;
    request->is_pinned = hp_is_java_patch_file(file.bytes, file.size);
    HP_TRY(request->is_pinned ? hp_java_file_decode(arena, file, patch)
                              : hp_jar_read(arena, file, &request->recompiled));
    if (!patch->name || !*patch->name)
        patch->name = hp_format(arena, "%s", name ? name : "patch");
    hp_hash(file.bytes, file.size, patch->hash);
    return check_classes(patch);
}

/* A semicolon may end it, as in Java. */
static hp_error *parse_value(hp_arena *arena, const char *typed, hp_java_edit *edit) {
    char *value = hp_trimmed(arena, typed, strlen(typed));
    if (value && *value && value[strlen(value) - 1] == ';')
        value = hp_trimmed(arena, value, strlen(value) - 1);
    if (!value)
        return hp_out_of_memory();
    const char *literal = hp_after_word(value, "return");
    const char *thrown = hp_after_word(value, "throw");
    if (literal) {
        edit->value = hp_format(arena, "return%s%s", *literal ? " " : "", literal);
        return hp_check_literal(literal);
    }
    if (thrown && hp_after_word(thrown, "new"))
        thrown = hp_after_word(thrown, "new");
    int length = thrown ? (int)strcspn(thrown, " (;[*") : 0;
    if (length && strncmp(thrown + length, "(\"", 2) == 0)
        return hp_refuse("the exception gets a message that names the method; write `throw %.*s`",
                         length, thrown);
    if (!length || (thrown[length] && strcmp(thrown + length, "()") != 0))
        return hp_refuse("`set` can make a Java method `return`, `return VALUE` or `throw CLASS`, "
                         "but not %s",
                         value);
    edit->value = hp_format(arena, "throw %.*s", length, thrown);
    return NULL;
}

static hp_error *parse_edit(hp_arena *arena, const hotpatch_edit *typed, hp_java_edit *edit) {
    bool is_redirect = edit->kind == HP_JAVA_REDIRECT;
    if (!is_redirect && !hp_is_java_place(typed->site))
        return hp_refuse("%s is not a Java method; native code takes a command of its own",
                         typed->site);
    if (is_redirect && (!hp_is_java_place(typed->site) || !hp_is_java_place(typed->value)))
        return hp_refuse("%s cannot be redirected to %s in this command: a Java method goes only "
                         "to another, both written as java:CLASS.METHOD, and native code takes a "
                         "command of its own",
                         typed->site, typed->value);
    if (typed->expect)
        return hp_refuse("--expect does not apply to Java methods");
    HP_TRY(hp_parse_java_place(arena, typed->site, &edit->from));
    /* A stack trace puts the loader's name and an empty module before the class: app//a.B.c */
    const char *slashes = strstr(edit->from.class_name, "//");
    if (slashes && slashes[2])
        edit->from.class_name = slashes + 2;
    HP_TRY(is_redirect ? hp_parse_java_place(arena, typed->value, &edit->to.member)
                       : parse_value(arena, typed->value, edit));
    if (*edit->from.name == '<' || (is_redirect && *edit->to.member.name == '<'))
        return hp_refuse("constructors and initialisers cannot be set or redirected; apply a "
                         "recompiled class");
    if (is_redirect && strchr(edit->to.member.class_name, '*') &&
        strcmp(edit->to.member.class_name, edit->from.class_name) != 0)
        return hp_refuse("a destination may have a * only if it is in the source's own class");
    return NULL;
}

/* The classes get names of their own, so that a later patch can bring other versions of them. */
static hp_error *bring_classes(hp_arena *arena, hp_bytes file, hp_java_patch *patch) {
    hp_jar jar;
    hp_jar_view classes = {0};
    const char *suffix = "";
    bool is_used = false;
    if (!hp_is_class_file(file.bytes, file.size) && !hp_is_jar(file.bytes, file.size))
        return hp_refuse("--with takes a class file or a jar");
    HP_TRY(hp_jar_read(arena, file, &jar));
    HP_TRY(hp_jar_select(arena, &jar, 0, &classes));
    HP_TRY(hp_add_classes(arena, &classes, &patch->edits, &suffix));
    HP_EACH (edit, &patch->edits) {
        const char **name = &edit->to.member.class_name;
        if (edit->kind != HP_JAVA_REDIRECT || hp_jar_find(&classes, *name) == classes.count)
            continue;
        *name = hp_format(arena, "%s%s", *name, suffix);
        is_used = true;
    }
    return is_used ? NULL
                   : hp_refuse("no destination is among the classes that --with brings, such as %s",
                               hp_java_dotted(arena, jar.classes.items[0].name));
}

static hp_error *from_edits(hp_arena *arena, const hp_patch_input *input,
                            hp_java_request *request) {
    hp_java_patch *patch = &request->patch;
    hp_bytes meaning;
    if (input->edit_count > MAX_EDITS)
        return hp_refuse("one command may change %d Java methods at most", MAX_EDITS);
    for (size_t i = 0; i < input->edit_count; i++) {
        hp_java_edit edit = {.kind = input->origin == HP_FROM_SET ? HP_JAVA_SET : HP_JAVA_REDIRECT};
        HP_TRY(parse_edit(arena, &input->edits[i], &edit));
        HP_PUSH(arena, &patch->edits, edit);
        if (i == 0)
            patch->name = input->name ? hp_format(arena, "%s", input->name)
                                      : hp_format(arena, "%.*s", HP_MAX_NAME_LENGTH,
                                                  hp_java_place(arena, &edit.from));
    }
    if (input->classes_size)
        HP_TRY(bring_classes(arena, (hp_bytes){input->classes, input->classes_size}, patch));
    request->is_pinned = true;
    request->is_stored = input->file;
    HP_TRY(hp_java_file_encode(arena, patch, &meaning));
    if (input->file)
        meaning = (hp_bytes){input->file, input->file_size};
    hp_hash(meaning.bytes, meaning.size, patch->hash);
    return NULL;
}

hp_error *hp_java_request_from(hp_arena *arena, const hp_patch_input *input,
                               hp_java_request *request) {
    *request = (hp_java_request){.patch = {.description = "", .loader = ""}};
    return input->origin == HP_FROM_FILE
               ? from_file(arena, input->name, (hp_bytes){input->file, input->file_size}, request)
               : from_edits(arena, input, request);
}
