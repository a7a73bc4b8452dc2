/* Short method bodies that hotpatch writes itself. None has a branch, so none needs a stack map. */
#pragma once

#include "java/classfile/editor.h"

/* An empty body with room for the parameters of a method that has this descriptor. */
hp_method_body hp_body_for(const hp_class_editor *editor, const char *descriptor, bool is_static);
/* Pushes the parameters of the descriptor, which begin at this variable. */
void hp_put_parameters(hp_buffer *code, const char *descriptor, size_t first_local);
/* `type` is a field's descriptor, or V. */
void hp_put_return(hp_buffer *code, const char *type);
/* Pushes a class or a string. */
void hp_put_named(hp_class_editor *editor, hp_buffer *code, uint8_t tag, const char *text);
/* The type after a method descriptor's parameters. */
const char *hp_result_of(const char *descriptor);

/* Each gives the method a new body. */
hp_error *hp_make_forward(hp_class_editor *editor, const hp_class_member *method,
                          const hp_java_reference *to, bool drops_receiver);
/* `literal` is as in Java: nothing, null, true, 12, 1.5, 'c' or "text". It is refused unless it
 * fits the method's result. */
hp_error *hp_make_return(hp_class_editor *editor, const hp_class_member *method,
                         const char *literal);
/* A NULL message takes the constructor without parameters. */
hp_error *hp_make_throw(hp_class_editor *editor, const hp_class_member *method,
                        const char *class_name, const char *message);

/* Refuses text that no method could return. */
hp_error *hp_check_literal(const char *literal);
