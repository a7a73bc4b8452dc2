/* The classes that a patch adds. Each lies in the package and the loader of the code that it came
 * from, and so reaches all but private members. For those it calls an accessor: a static method
 * that invokes a method handle, which the JIT compilers turn into a plain access. */
#include "java/fix/work.h"

#include "java/classfile/assembly.h"
#include "java/classfile/transplant.h"

#include <string.h>

#define HANDLE "java/lang/invoke/MethodHandle"
#define HANDLES "java/lang/invoke/MethodHandles"
#define LOOKUP HANDLES "$Lookup"
#define TYPE "java/lang/invoke/MethodType"
#define CLASS "Ljava/lang/Class;"

static const uint16_t open_static = HP_JAVA_PUBLIC | HP_JAVA_STATIC;
static const hp_java_member initialiser_id = {"", "<clinit>", "()V"};

static void put_use(hp_class_editor *editor, hp_method_body *body, uint8_t use, hp_java_member id) {
    hp_put_use(editor, &body->code, &(hp_java_reference){id, .use = use});
}

static void put_object_local(hp_method_body *body, uint8_t first_opcode, size_t local) {
    const unsigned for_objects = 4;
    hp_java_put(&body->code, (first_opcode + for_objects) << 8 | local, 2);
}

static hp_error *copy_constant_attribute(const hp_class *from, const hp_attributes *source,
                                         const char *name, hp_class_editor *to,
                                         hp_attributes *attributes) {
    hp_bytes contents = hp_attribute_named(source, name);
    hp_buffer copy = {.arena = to->arena};
    uint16_t index = 0;
    if (!contents.size)
        return NULL;
    HP_TRY(hp_editor_import(to, from, hp_java_number(contents, 0, 2), NULL, &index));
    hp_java_put(&copy, index, 2);
    return hp_editor_set(to, attributes, name, hp_bytes_of(&copy));
}

/* The frame of a handler that knows only the monitor, in the last variable, and the exception. */
static hp_bytes handler_frame(hp_class_editor *editor, size_t offset, size_t monitor) {
    const uint32_t full_frame = 255;
    const uint32_t object_type = 7;
    hp_buffer table = {.arena = editor->arena};
    hp_java_put(&table, 1, 2);
    hp_java_put(&table, full_frame << 16 | offset, 3);
    hp_java_put(&table, monitor + 1, 2);
    hp_put(&table, NULL, monitor);
    hp_java_put(&table,
                object_type << 16 | hp_editor_named(editor, HP_CONSTANT_CLASS, "java/lang/Object"),
                3);
    hp_java_put(&table, 1, 2);
    hp_java_put(
        &table,
        object_type << 16 | hp_editor_named(editor, HP_CONSTANT_CLASS, "java/lang/Throwable"), 3);
    return hp_bytes_of(&table);
}

/* A synchronized method of the companion would lock the wrong object. */
static hp_error *write_locking(const hp_fixed_class *class, const hp_class_member *method,
                               hp_java_member id, hp_java_member inner) {
    hp_class_editor *editor = class->editor;
    hp_method_body body = hp_body_for(editor, id.descriptor, true);
    size_t monitor = body.max_locals++;
    if (method->flags & HP_JAVA_STATIC)
        hp_put_named(editor, &body.code, HP_CONSTANT_CLASS, class->new.name);
    else
        put_object_local(&body, HP_JAVA_LOAD_LOCAL, 0);
    hp_java_put(&body.code, HP_JAVA_DUPLICATE, 1);
    put_object_local(&body, HP_JAVA_STORE_LOCAL, monitor);
    hp_java_put(&body.code, HP_JAVA_ENTER_MONITOR, 1);
    hp_java_put(&body.handlers, body.code.size, 2);
    hp_put_parameters(&body.code, id.descriptor, 0);
    put_use(editor, &body, HP_JAVA_INVOKE_STATIC, inner);
    hp_java_put(&body.handlers, body.code.size, 2);
    put_object_local(&body, HP_JAVA_LOAD_LOCAL, monitor);
    hp_java_put(&body.code, HP_JAVA_EXIT_MONITOR, 1);
    hp_put_return(&body.code, hp_result_of(id.descriptor));
    hp_java_put(&body.handlers, body.code.size << 16, 4);
    HP_TRY(hp_editor_set(editor, &body.attributes, "StackMapTable",
                         handler_frame(editor, body.code.size, monitor)));
    put_object_local(&body, HP_JAVA_LOAD_LOCAL, monitor);
    hp_java_put(&body.code, HP_JAVA_EXIT_MONITOR << 8 | HP_JAVA_THROW, 2);
    return hp_editor_set_body(editor, &id, open_static, &body);
}

static hp_error *move_member(hp_code_home *home, const hp_class_member *member) {
    const hp_fixed_class *class = home->class;
    hp_class_editor *editor = class->editor;
    hp_class_member *field = NULL;
    if (*member->id.descriptor != '(') {
        HP_TRY(hp_editor_member(editor, &member->id,
                                open_static | (member->flags & (HP_JAVA_FINAL | HP_JAVA_VOLATILE)),
                                &field));
        return copy_constant_attribute(&class->new, &member->attributes, "ConstantValue", editor,
                                       &field->attributes);
    }
    hp_java_member id = hp_moved_method(home->work, class, member);
    hp_java_member inner = id;
    if (member->flags & HP_JAVA_SYNCHRONIZED) {
        inner.name = hp_format(editor->arena, "%s$locked", id.name);
        HP_TRY(write_locking(class, member, id, inner));
    }
    return hp_carry_method(home, member, editor, &inner, open_static);
}

static hp_error *write_companion(hp_fixing *work, hp_fixed_class *class) {
    const hp_class_member *initialiser = hp_class_find(&class->new.methods, &initialiser_id);
    hp_code_home home = {work, class, .is_moved = true};
    hp_relinker relinker = hp_relinker_for(&home);
    hp_bytecodes code;
    HP_TRY(hp_editor_new(work->arena, hp_companion_name(work, class),
                         (uint16_t)hp_max(class->new.version, HP_CLASS_VERSION_5), &class->editor));
    HP_TRY(copy_constant_attribute(&class->new, &class->new.attributes, "SourceFile", class->editor,
                                   &class->editor->attributes));
    HP_EACH (member, &class->moved)
        HP_TRY(move_member(&home, *member));
    if (!initialiser || !class->initialisers.count)
        return NULL;
    hp_method_body body = hp_empty_body(class->editor);
    HP_TRY(hp_bytecodes_read(&class->new, initialiser, &code));
    HP_TRY(hp_transplant(&code, &class->initialisers, &relinker, class->editor, &body));
    return hp_editor_set_body(class->editor, &initialiser_id, HP_JAVA_STATIC, &body);
}

/* The classes around it do not list it, so it cannot claim to be nested in them. */
static hp_error *write_new_class(hp_fixing *work, hp_fixed_class *class) {
    static const char *const nesting[] = {"NestHost", "NestMembers", "InnerClasses",
                                          "EnclosingMethod"};
    hp_code_home home = {work, .class = class};
    HP_TRY(hp_editor_open(&class->new, &class->editor));
    for (size_t i = 0; i < HP_COUNT(nesting); i++)
        HP_TRY(hp_editor_set(class->editor, &class->editor->attributes, nesting[i], (hp_bytes){0}));
    HP_EACH (method, &class->new.methods)
        if (hp_has_code(method))
            HP_TRY(hp_carry_method(&home, method, class->editor, &method->id, method->flags));
    return NULL;
}

static hp_error *expose_members(const hp_fixed_class *class) {
    uint16_t access = class->new.flags &HP_JAVA_INTERFACE ? HP_JAVA_PUBLIC : 0;
    HP_EACH (exposed, &class->exposed) {
        hp_class_member *member = NULL;
        HP_TRY(hp_editor_member(class->editor, &(*exposed)->id, 0, &member));
        member->flags = (uint16_t)((member->flags & ~HP_JAVA_PRIVATE) | access);
    }
    return NULL;
}

/* Leaves the handle on the stack. The lookup is in variable 0. */
static void put_lookup(hp_class_editor *editor, hp_method_body *body, const hp_accessor *accessor) {
    static const char *const finders[] = {"findStaticGetter", "findStaticSetter", "findGetter",
                                          "findSetter",       "findVirtual",      "findSpecial",
                                          "findStatic",       "findVirtual"};
    const hp_java_member *target = &accessor->target.member;
    bool is_field = accessor->target.use <= HP_JAVA_PUT_FIELD;
    bool is_constructor = *target->name == '<';
    bool is_special = accessor->target.use == HP_JAVA_INVOKE_SPECIAL && !is_constructor;
    put_object_local(body, HP_JAVA_LOAD_LOCAL, 0);
    hp_put_named(editor, &body->code, HP_CONSTANT_CLASS, target->class_name);
    if (!is_constructor)
        hp_put_named(editor, &body->code, HP_CONSTANT_STRING, target->name);
    hp_put_named(editor, &body->code, HP_CONSTANT_METHOD_TYPE,
                 hp_format(editor->arena, "%s%s", is_field ? "()" : "", target->descriptor));
    if (is_field)
        put_use(editor, body, HP_JAVA_INVOKE_VIRTUAL,
                (hp_java_member){TYPE, "returnType", "()" CLASS});
    if (is_special)
        hp_put_named(editor, &body->code, HP_CONSTANT_CLASS, accessor->host);
    put_use(
        editor, body, HP_JAVA_INVOKE_VIRTUAL,
        (hp_java_member){
            LOOKUP,
            is_constructor
                ? "findConstructor"
                : finders[(uint8_t)(accessor->target.use - HP_JAVA_GET_STATIC) % HP_COUNT(finders)],
            hp_format(editor->arena, "(" CLASS "%s%s%s)L" HANDLE ";",
                      is_constructor ? "" : "Ljava/lang/String;", is_field ? CLASS : "L" TYPE ";",
                      is_special ? CLASS : "")});
    /* The call's own code has packed any variable arguments already. */
    put_use(editor, body, HP_JAVA_INVOKE_VIRTUAL,
            (hp_java_member){HANDLE, "asFixedArity", "()L" HANDLE ";"});
}

/* Pushes a lookup with the rights and the name of the host. */
static void put_host_lookup(hp_class_editor *editor, hp_method_body *body, const char *host) {
    hp_put_named(editor, &body->code, HP_CONSTANT_CLASS, host);
    put_use(editor, body, HP_JAVA_INVOKE_STATIC,
            (hp_java_member){HANDLES, "lookup", "()L" LOOKUP ";"});
    put_use(editor, body, HP_JAVA_INVOKE_STATIC,
            (hp_java_member){HANDLES, "privateLookupIn", "(" CLASS "L" LOOKUP ";)L" LOOKUP ";"});
}

static hp_error *write_accessor(hp_class_editor *editor, hp_method_body *initialiser,
                                const hp_accessor *accessor, hp_java_member id) {
    const hp_java_member handle = {id.class_name, id.name, "L" HANDLE ";"};
    hp_method_body body = hp_body_for(editor, id.descriptor, true);
    hp_class_member *field = NULL;
    if (hp_is_own_lookup(&accessor->target.member)) {
        put_host_lookup(editor, &body, accessor->host);
        hp_put_return(&body.code, hp_result_of(id.descriptor));
        return hp_editor_set_body(editor, &id, open_static, &body);
    }
    /* A constructor's accessor gets two placeholders first. */
    size_t skipped = *accessor->target.member.name == '<' ? 2 : 0;
    const char *type =
        hp_format(editor->arena, "(%s", id.descriptor + 1 + skipped * strlen("Ljava/lang/Object;"));
    HP_TRY(hp_editor_member(editor, &handle, HP_JAVA_PRIVATE | HP_JAVA_STATIC | HP_JAVA_FINAL,
                            &field));
    put_lookup(editor, initialiser, accessor);
    put_use(editor, initialiser, HP_JAVA_PUT_STATIC, handle);
    put_use(editor, &body, HP_JAVA_GET_STATIC, handle);
    hp_put_parameters(&body.code, type, skipped);
    put_use(editor, &body, HP_JAVA_INVOKE_VIRTUAL, (hp_java_member){HANDLE, "invoke", type});
    hp_put_return(&body.code, hp_result_of(id.descriptor));
    return hp_editor_set_body(editor, &id, open_static, &body);
}

static hp_error *write_accessors(const hp_fixing *work, const hp_accessor *first,
                                 hp_class_editor **editor) {
    HP_TRY(hp_editor_new(work->arena, hp_accessor_method(work, first).class_name,
                         HP_CLASS_VERSION_8, editor));
    hp_method_body body = hp_body_for(*editor, "()V", false);
    put_host_lookup(*editor, &body, first->host);
    put_object_local(&body, HP_JAVA_STORE_LOCAL, 0);
    HP_EACH (accessor, &work->accessors)
        if (strcmp(accessor->host, first->host) == 0)
            HP_TRY(write_accessor(*editor, &body, accessor, hp_accessor_method(work, accessor)));
    hp_put_return(&body.code, "V");
    return hp_editor_set_body(*editor, &initialiser_id, HP_JAVA_STATIC, &body);
}

static hp_error *finish(hp_class_editor *editor, hp_java_edits *added) {
    hp_java_edit edit = {HP_JAVA_ADD, .from = {editor->name, "", ""}};
    HP_TRY(hp_editor_write(editor, &edit.class_file));
    HP_PUSH(editor->arena, added, edit);
    return NULL;
}

hp_error *hp_write_added_classes(hp_fixing *work, hp_java_edits *added) {
    HP_EACH (class, &work->classes)
        if (!class->old || class->moved.count)
            HP_TRY((class->old ? write_companion : write_new_class)(work, class));
    HP_EACH (class, &work->classes) {
        HP_TRY(expose_members(class));
        if (class->editor)
            HP_TRY(finish(class->editor, added));
    }
    HP_EACH (accessor, &work->accessors) {
        const hp_accessor *first = work->accessors.items;
        hp_class_editor *editor = NULL;
        while (strcmp(first->host, accessor->host) != 0)
            first++;
        if (first != accessor)
            continue;
        HP_TRY(write_accessors(work, accessor, &editor));
        HP_TRY(finish(editor, added));
    }
    return NULL;
}
