/* A fix for an XML parser's flaw often changes only how a static initialiser configures a factory.
 * A second factory can take its place, if the program only ever asks the first for parsers. */
#include "java/fix/work.h"

#include <string.h>

static bool is_factory_type(const char *type) {
    static const char *const types[] = {
        "Ljavax/xml/parsers/DocumentBuilderFactory;", "Ljavax/xml/parsers/SAXParserFactory;",
        "Ljavax/xml/stream/XMLInputFactory;",         "Ljavax/xml/transform/TransformerFactory;",
        "Ljavax/xml/validation/SchemaFactory;",       "Ljavax/xml/xpath/XPathFactory;"};
    for (size_t i = 0; i < HP_COUNT(types); i++)
        if (strcmp(type, types[i]) == 0)
            return true;
    return false;
}

/* Follows the value that the instruction before `next` has pushed, to the call that takes it. */
static bool is_asked_for_product(const hp_bytecodes *code, size_t next) {
    for (int above = 0; next < code->instructions.count; next++) {
        const hp_bytecode *one = &code->instructions.items[next];
        hp_java_reference call = {0};
        if (one->opcode >= HP_JAVA_INVOKE_VIRTUAL && one->opcode <= HP_JAVA_INVOKE_DYNAMIC &&
            hp_constant_reference(code->class, one->constant, &call)) {
            int slots = hp_java_argument_slots(call.member.descriptor);
            if (slots == above && one->opcode == HP_JAVA_INVOKE_VIRTUAL)
                return strncmp(call.member.name, "new", 3) == 0 ||
                       strncmp(call.member.name, "create", 6) == 0;
            if (slots > above || (slots == above && one->opcode == HP_JAVA_INVOKE_INTERFACE))
                return false;
        }
        bool copies_it = !above && one->opcode == HP_JAVA_DUPLICATE;
        above += hp_stack_effect(code, one);
        if (above <= 0 || copies_it || hp_bytecode_branch(code, one, 0, &(hp_branch){0}))
            return false;
    }
    return false;
}

/* Code may name a field through a subclass, unless that has one of the same name. */
static bool may_mean(const hp_class *user, const hp_java_member *used,
                     const hp_java_member *field) {
    if (strcmp(used->class_name, user->name) == 0 && hp_class_find(&user->fields, used))
        return hp_compare_members(used, field) == 0;
    return strcmp(used->name, field->name) == 0 && strcmp(used->descriptor, field->descriptor) == 0;
}

static bool only_asks(const hp_class *class, const hp_java_member *field) {
    HP_EACH (method, &class->methods) {
        hp_bytecodes code;
        if (strcmp(method->id.name, "<clinit>") == 0 && strcmp(class->name, field->class_name) == 0)
            continue;
        if (!hp_succeeded(hp_bytecodes_read(class, method, &code)))
            return false;
        for (size_t i = 0; i < code.instructions.count; i++) {
            hp_java_reference use;
            if (hp_bytecode_reference(&code, &code.instructions.items[i], &use) &&
                may_mean(class, &use.member, field) && !is_asked_for_product(&code, i + 1))
                return false;
        }
    }
    return true;
}

/* The class has the field's name among its constants, and is not one that the fix can relink. */
static bool may_use_unseen(const hp_fixing *work, const hp_jar_class *entry,
                           const hp_java_member *field) {
    return hp_java_same_package(entry->name, field->class_name) &&
           !hp_fixed_class_named(work, entry->name) &&
           memmem(entry->contents.bytes, entry->contents.size, field->name, strlen(field->name));
}

bool hp_is_exchangeable_factory(const hp_fixing *work, const hp_class_member *field) {
    const unsigned needed = HP_JAVA_STATIC | HP_JAVA_FINAL;
    if ((field->flags & (needed | HP_JAVA_PUBLIC | HP_JAVA_PROTECTED)) != needed ||
        !is_factory_type(field->id.descriptor))
        return false;
    HP_EACH (class, &work->classes)
        if (!only_asks(&class->new, &field->id) ||
            (class->old && !only_asks(class->old, &field->id)))
            return false;
    HP_EACH (entry, work->recompiled)
        if (!(field->flags & HP_JAVA_PRIVATE) && may_use_unseen(work, *entry, &field->id))
            return false;
    return true;
}
