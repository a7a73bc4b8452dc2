#include "java/fix/work.h"

#include "java/classfile/assembly.h"
#include "java/classfile/transplant.h"

#include <string.h>

/* An instance method's name gets a mark, because a static one may have its new descriptor. */
hp_java_member hp_moved_method(const hp_fixing *work, const hp_fixed_class *class,
                               const hp_class_member *method) {
    hp_java_member id = {hp_companion_name(work, class), method->id.name, method->id.descriptor};
    if (!(method->flags & HP_JAVA_STATIC)) {
        id.name = hp_format(work->arena, "%s$", id.name);
        id.descriptor = hp_java_with_receiver(work->arena, class->new.name, id.descriptor);
    }
    return id;
}

hp_java_member hp_accessor_method(const hp_fixing *work, const hp_accessor *accessor) {
    hp_arena *arena = work->arena;
    const hp_java_member *target = &accessor->target.member;
    uint8_t use = accessor->target.use;
    const char *descriptor = target->descriptor;
    if (use <= HP_JAVA_PUT_FIELD)
        descriptor = use == HP_JAVA_GET_FIELD || use == HP_JAVA_GET_STATIC
                         ? hp_format(arena, "()%s", descriptor)
                         : hp_format(arena, "(%s)V", descriptor);
    if (*target->name == '<')
        descriptor =
            hp_format(arena, "(Ljava/lang/Object;Ljava/lang/Object;%.*s)L%s;",
                      (int)strcspn(descriptor + 1, ")"), descriptor + 1, target->class_name);
    else if (use > HP_JAVA_PUT_STATIC && use != HP_JAVA_INVOKE_STATIC)
        descriptor = hp_java_with_receiver(arena, target->class_name, descriptor);
    return (hp_java_member){
        hp_format(arena, "%s%s" HP_JAVA_ACCESS_SUFFIX, accessor->host, work->suffix),
        hp_format(arena, "%s$%td", *target->name == '<' ? "new" : target->name,
                  accessor - work->accessors.items),
        descriptor};
}

static void call_static(hp_java_reference *reference, hp_java_member method) {
    *reference = (hp_java_reference){method, HP_JAVA_INVOKE_STATIC, false, reference->is_handle};
}

static hp_error *use_accessor(hp_fixing *work, const char *host, hp_java_reference *reference) {
    size_t index = 0;
    if (*reference->member.name == '<' && reference->is_handle)
        return hp_obstacle(
            work,
            "its new code refers to the constructor %s, which it cannot reach; write a lambda",
            hp_member_text(work, &reference->member));
    while (index < work->accessors.count &&
           (strcmp(work->accessors.items[index].host, host) != 0 ||
            hp_compare_references(&work->accessors.items[index].target, reference) != 0))
        index++;
    if (index == work->accessors.count)
        HP_PUSH(work->arena, &work->accessors, (hp_accessor){host, *reference});
    call_static(reference, hp_accessor_method(work, &work->accessors.items[index]));
    return NULL;
}

/* Whether moved code may be using a right that its class has by inheritance, and a companion lacks.
 * `member` is NULL where a supertype from outside the jar declares it. */
static bool needs_inheritance(const hp_code_home *home, const hp_java_reference *reference,
                              const hp_lineage *owner, const hp_class_member *member) {
    const char *host = home->class->new.name;
    if (!home->is_moved || *reference->member.name == '<')
        return false;
    if (reference->use == HP_JAVA_INVOKE_SPECIAL)
        return true;
    if (member)
        return member->flags & HP_JAVA_PROTECTED &&
               !hp_java_same_package(host, member->id.class_name);
    return hp_lineage_has(owner, host) ||
           (strcmp(reference->member.class_name, "java/lang/Object") == 0 &&
            strcmp(reference->member.name, "clone") == 0);
}

/* Neither a companion nor a new class can join the nest of a class that is loaded. */
static bool is_within_reach(const hp_code_home *home, const hp_class_member *member) {
    const char *from = home->class->new.name;
    if (member->flags & HP_JAVA_PRIVATE && (home->is_moved || !home->class->old))
        return false;
    if (member->flags & HP_JAVA_PRIVATE && strcmp(from, member->id.class_name) != 0 &&
        home->class->old->version < HP_CLASS_VERSION_11)
        return false;
    return hp_is_accessible(from, member);
}

bool hp_is_own_lookup(const hp_java_member *method) {
    return strcmp(method->class_name, "java/lang/invoke/MethodHandles") == 0 &&
           strcmp(method->name, "lookup") == 0;
}

static hp_error *relink(void *context, hp_java_reference *reference) {
    const hp_code_home *home = context;
    hp_fixing *work = home->work;
    hp_lineage owner;
    if (home->is_moved && hp_is_own_lookup(&reference->member))
        return use_accessor(work, home->class->new.name, reference);
    HP_TRY(hp_new_lineage(work, reference->member.class_name, &owner));
    const hp_class_member *member = hp_lineage_find(&owner, 0, &reference->member);
    hp_fixed_class *declarer = member ? hp_fixed_class_named(work, member->id.class_name) : NULL;
    if (declarer && hp_is_moved(declarer, &member->id)) {
        if (reference->use > HP_JAVA_PUT_FIELD)
            call_static(reference, hp_moved_method(work, declarer, member));
        reference->member.class_name = hp_companion_name(work, declarer);
        return NULL;
    }
    if (declarer && !declarer->old) {
        if (member->flags & HP_JAVA_PRIVATE && declarer != home->class)
            HP_PUSH(work->arena, &declarer->exposed, member);
        return NULL;
    }
    /* It has the access that it was loaded with. If it was not, that is an obstacle already. */
    if (declarer && !(member = hp_class_declared(declarer->old, &member->id)))
        return NULL;
    if (member && !is_within_reach(home, member)) {
        /* No accessor can stand for super(...). */
        if (*member->id.name == '<' && !home->is_moved &&
            strcmp(home->class->new.supertypes.items[0], member->id.class_name) == 0)
            return hp_obstacle(
                work, "its new code uses the constructor %s, which a subclass cannot reach",
                hp_member_text(work, &member->id));
        if (reference->use == HP_JAVA_INVOKE_SPECIAL && *member->id.name != '<')
            reference->use = HP_JAVA_INVOKE_VIRTUAL;
        return use_accessor(work, member->id.class_name, reference);
    }
    return needs_inheritance(home, reference, &owner, member)
               ? use_accessor(work, home->class->new.name, reference)
               : NULL;
}

hp_relinker hp_relinker_for(hp_code_home *home) {
    return (hp_relinker){relink, home};
}

/* A reference such as cart::total binds its receiver. The static method that then stands for total
 * must take exactly that type. */
static hp_error *check_bound_receiver(hp_code_home *home, const hp_class_member *method,
                                      size_t call_site) {
    const hp_class *class = &home->class->new;
    const size_t implementation = 2; /* among the arguments of LambdaMetafactory */
    hp_java_reference site = {0};
    hp_java_reference target = {0};
    if (!hp_constant_reference(class, call_site, &site) ||
        !hp_constant_reference(class, hp_bootstrap_constant(class, call_site, implementation),
                               &target) ||
        target.use == HP_JAVA_INVOKE_STATIC || strncmp(site.member.descriptor, "(L", 2) != 0)
        return NULL;
    HP_TRY(relink(home, &target));
    if (target.use != HP_JAVA_INVOKE_STATIC ||
        strncmp(site.member.descriptor, target.member.descriptor,
                strcspn(site.member.descriptor, ";") + 1) == 0)
        return NULL;
    return hp_obstacle(home->work, "%s takes a reference to a new method through a subclass",
                       hp_member_text(home->work, &method->id));
}

static hp_error *check_uses(hp_code_home *home, const hp_class_member *method) {
    hp_fixing *work = home->work;
    const hp_class *class = &home->class->new;
    hp_java_references uses = {0};
    hp_bytecodes code;
    HP_TRY(hp_bytecodes_read(class, method, &code));
    HP_TRY(hp_bytecodes_uses(&code, hp_all_bytecodes(&code), &uses));
    HP_EACH (use, &uses) {
        const char *name = use->member.class_name;
        if (hp_is_numbered_class(name) && hp_same_nest(name, class->name) &&
            !hp_fixed_class_named(work, name))
            HP_TRY(hp_obstacle(work,
                               "%s uses %s, whose number may have changed its meaning; put that "
                               "class into a jar with the others",
                               hp_member_text(work, &method->id),
                               hp_java_dotted(work->arena, name)));
    }
    HP_EACH (one, &code.instructions)
        if (one->opcode == HP_JAVA_INVOKE_DYNAMIC)
            HP_TRY(check_bound_receiver(home, method, one->constant));
    return NULL;
}

/* Whether other classes call the added static method, and initialising its class would run code. */
static hp_error *must_initialise(const hp_code_home *home, const hp_class_member *method,
                                 bool *must) {
    const hp_java_member initialiser = {"", "<clinit>", "()V"};
    hp_lineage lineage = {0};
    HP_EACH (entry, &home->class->entries)
        if (*entry == method && !lineage.known.count)
            HP_TRY(hp_new_lineage(home->work, home->class->new.name, &lineage));
    HP_EACH (class, &lineage.known)
        *must = *must || (strncmp((*class)->name, "java/", 5) != 0 &&
                          hp_class_find(&(*class)->methods, &initialiser));
    return NULL;
}

/* A call of a moved method neither checks its receiver nor initialises its class, so the method
 * begins with that. The companion's own initialiser could deadlock with the class's. */
static hp_error *put_prologue(const hp_code_home *home, const hp_class_member *method,
                              hp_class_editor *to, hp_method_body *body) {
    hp_java_reference call = {{"java/lang/Object", "getClass", "()Ljava/lang/Class;"},
                              .use = HP_JAVA_INVOKE_VIRTUAL};
    bool initialises = false;
    HP_TRY(must_initialise(home, method, &initialises));
    if (initialises) {
        call = (hp_java_reference){
            {"java/lang/Class", "forName", "(Ljava/lang/String;)Ljava/lang/Class;"},
            .use = HP_JAVA_INVOKE_STATIC};
        hp_put_named(to, &body->code, HP_CONSTANT_STRING,
                     hp_java_dotted(to->arena, home->class->new.name));
    } else if (method->flags & HP_JAVA_STATIC) {
        return NULL;
    } else {
        hp_put_parameters(&body->code, "(Ljava/lang/Object;)V", 0);
    }
    hp_put_use(to, &body->code, &call);
    hp_java_put(&body->code, HP_JAVA_POP, 1);
    body->max_stack = 1;
    return NULL;
}

hp_error *hp_carry_method(hp_code_home *home, const hp_class_member *method, hp_class_editor *to,
                          const hp_java_member *id, uint16_t flags) {
    hp_relinker relinker = hp_relinker_for(home);
    hp_method_body body = hp_empty_body(to);
    hp_bytecodes code;
    HP_TRY(check_uses(home, method));
    if (home->is_moved)
        HP_TRY(put_prologue(home, method, to, &body));
    HP_TRY(hp_bytecodes_read(&home->class->new, method, &code));
    HP_TRY(hp_transplant(&code, NULL, &relinker, to, &body));
    return hp_editor_set_body(to, id, flags, &body);
}
