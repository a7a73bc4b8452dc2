/* What the steps of making a fix share. They run in this order:
 *
 *     numbering.c    gives what javac numbers the names that it has in the running program
 *     renaming.c     writes those names into the recompiled classes
 *     shape.c        decides which members move to a companion, and refuses other changes of shape
 *     hiding.c       refuses added and removed members that code would not find as after a restart
 *     initialiser.c  finds the statements that initialise new static fields
 *     factories.c    tells which static fields that one may give a second XML factory
 *     early_use.c    finds changed methods that static initialisers have called already
 *     relink.c       points code at moved members, and at accessors for what it may not reach
 *     companion.c    writes the companions, the new classes and the accessors */
#pragma once

#include "java/classfile/editor.h"
#include "java/fix/fix.h"

/* A recompiled class that may differ from the one that runs. */
typedef struct {
    hp_class new;
    const hp_class *old;                        /* NULL if the class is new */
    HP_VECTOR(const hp_class_member *) moved;   /* to the companion */
    hp_ranges initialisers;                     /* the instructions of <clinit> that go there too */
    HP_VECTOR(const hp_class_member *) exposed; /* private members of a new class that others use */
    HP_VECTOR(const hp_class_member *) entries; /* added static methods that other classes call */
    bool initialisers_call;                     /* so they may do more than set their fields */
    hp_class_editor *editor;                    /* its companion, or the new class itself */
} hp_fixed_class;

typedef struct {
    const char *host; /* the class whose rights it uses */
    hp_java_reference target;
} hp_accessor;

typedef struct {
    hp_arena *arena;
    const hp_jar_view *recompiled;
    const hp_class_finder *old;
    const char *suffix;                /* of the names of added classes */
    HP_VECTOR(hp_fixed_class) classes; /* sorted by name */
    HP_VECTOR(hp_accessor) accessors;
    hp_strings obstacles;
    hp_fix *fix;
} hp_fixing;

hp_fixed_class *hp_fixed_class_named(const hp_fixing *work, const char *name);
const hp_class *hp_old_class(const hp_fixing *work, const char *name);
/* The class as it is after the fix. */
const hp_class *hp_new_class(void *work, const char *name);
hp_error *hp_new_lineage(hp_fixing *work, const char *name, hp_lineage *lineage);
const char *hp_companion_name(const hp_fixing *work, const hp_fixed_class *class);
/* com.acme.Cart.total(I)I, or com.acme.Cart.price */
const char *hp_member_text(const hp_fixing *work, const hp_java_member *member);

/* An obstacle fails the fix only at the end, so that all are found. */
HP_PRINTF(2) hp_error *hp_obstacle(hp_fixing *work, const char *format, ...);
HP_PRINTF(2) hp_error *hp_fix_note(hp_fixing *work, const char *format, ...);

typedef struct {
    hp_java_member from; /* the name is "" for a class */
    const char *to;
    bool is_table; /* no value has this class, so descriptors that name it stay */
} hp_new_name;

typedef HP_VECTOR(hp_new_name) hp_new_names;

/* Whether the class is anonymous or local, or lies within such a one. */
bool hp_is_numbered_class(const char *name);
/* Whether it is a lambda's body, or javac's accessor for a nested class. */
bool hp_is_numbered_method(const char *name);
hp_error *hp_choose_names(hp_fixing *work, hp_new_names *names);
int hp_compare_new_names(const void *one, const void *other);
/* `names` is sorted. */
hp_error *hp_rename(const hp_new_names *names, hp_class *class);

hp_error *hp_compare_shapes(hp_fixing *work, hp_fixed_class *class);
bool hp_is_moved(const hp_fixed_class *class, const hp_java_member *member);
bool hp_is_virtual(const hp_class_member *member);
hp_error *hp_check_hiding(hp_fixing *work, hp_fixed_class *class);
/* Whether code outside static initialisers reads the static field. */
hp_error *hp_is_read(hp_fixing *work, const hp_class_member *field, bool *is_read);
bool hp_is_exchangeable_factory(const hp_fixing *work, const hp_class_member *field);
/* Moves the constants whose value has changed. It comes before any code is relinked. */
hp_error *hp_move_changed_statics(hp_fixing *work, hp_fixed_class *class);
hp_error *hp_compare_initialisers(hp_fixing *work, hp_fixed_class *class);
/* Cuts the class's static initialiser into statements. */
hp_error *hp_read_statements(const hp_class *class, hp_bytecodes *code, hp_ranges *statements);

typedef enum {
    HP_NOT_AT_START,
    HP_ALSO_AT_START,
    HP_ONLY_AT_START, /* so a change of the method would have no effect */
} hp_early_use;

/* Whether the static initialisers of the method's nest call it, directly or through private code.
 */
hp_error *hp_find_early_use(const hp_fixing *work, const hp_class_member *method,
                            hp_early_use *use);

/* Where some code is to run. */
typedef struct {
    hp_fixing *work;
    const hp_fixed_class *class; /* that it was compiled in */
    bool is_moved;               /* it runs in that class's companion */
} hp_code_home;

hp_relinker hp_relinker_for(hp_code_home *home);
/* The static method that stands for a moved one. */
hp_java_member hp_moved_method(const hp_fixing *work, const hp_fixed_class *class,
                               const hp_class_member *method);
hp_java_member hp_accessor_method(const hp_fixing *work, const hp_accessor *accessor);
/* Whether it is MethodHandles.lookup, whose answer depends on the class that asks. */
bool hp_is_own_lookup(const hp_java_member *method);
/* Relinks a method's code into another class, and notes what could not work there. */
hp_error *hp_carry_method(hp_code_home *home, const hp_class_member *method, hp_class_editor *to,
                          const hp_java_member *id, uint16_t flags);

/* Adds an edit for each companion, new class and class of accessors, whether it is used or not. */
hp_error *hp_write_added_classes(hp_fixing *work, hp_java_edits *added);
