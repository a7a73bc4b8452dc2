/* Code and annotations as text that does not depend on the order of a class's constants, so that
 * two class files can be compared. The JVM's own copy of a class has them in another order. */
#pragma once

#include "java/classfile/code.h"

hp_error *hp_spell_bytecodes(const hp_bytecodes *code, hp_range instructions,
                             const hp_relinker *relinker, const char **text);
hp_error *hp_spell_method(const hp_class *class, const hp_class_member *method,
                          const hp_relinker *relinker, const char **text);
/* The annotations that a program can see, with those of a method's parameters, and the default
 * of an annotation's element. */
const char *hp_spell_annotations(const hp_class *class, const hp_attributes *attributes);
/* The value of a constant field, or "". */
const char *hp_spell_constant_value(const hp_class *class, const hp_class_member *field);

/* False as well if `other` lacks the method, or either is damaged. */
bool hp_same_method(const hp_class *class, const hp_class_member *method, const hp_class *other);
/* Whether both have the same supertypes, members and code. */
bool hp_same_class(const hp_class *one, const hp_class *other);
