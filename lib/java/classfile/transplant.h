/* Copying a method's code from one class to another. */
#pragma once

#include "java/classfile/editor.h"

/* Appends code to the body of a method of `to`, with the constants that it needs. `parts` may be
 * NULL for all of the code. Otherwise it has, in order, the ranges of instructions to keep: the
 * method has no parameters, and no part shares a branch or a variable with another.
 *
 * A constructor may be relinked to a static method that returns the object. That gets two nulls
 * before the arguments, in place of what `new` and `dup` would have pushed. */
hp_error *hp_transplant(const hp_bytecodes *code, const hp_ranges *parts,
                        const hp_relinker *relinker, hp_class_editor *to, hp_method_body *body);
/* Copies the whole code of a method to the method `id`, which is added with `flags` if need be. */
hp_error *hp_transplant_method(const hp_class *from, const hp_class_member *method,
                               const hp_relinker *relinker, hp_class_editor *to,
                               const hp_java_member *id, uint16_t flags);
