/* What the source does with a variable. Where the tokens leave doubt, the answer is the cautious
 * one. */
#pragma once

#include "client/builder/source/tokens.h"

typedef struct {
    const char *name;
    const char *function; /* of a static local, or NULL */
} hp_variable_name;

/* The index of the name in its declaration as a static, or 0 if there is none. */
size_t hp_find_static(const hp_source *source, hp_variable_name variable);
/* Whether any code may store to it. It must be declared as a static. */
bool hp_may_be_written(const hp_source *source, hp_variable_name variable);
/* The offset in the text at which an attribute can be added to the declaration at this index. */
size_t hp_attribute_offset(const hp_source *source, size_t declaration);

typedef struct {
    size_t dimensions;
    bool holds_objects;       /* its elements are records in C++ */
    hp_strings array_members; /* the names of all struct members that are arrays; sorted */
} hp_table_type;

/* The first use that may keep a pointer into the variable beyond its own call, or NULL. */
const hp_token *hp_find_pointer_use(const hp_source *source, hp_variable_name variable,
                                    const hp_table_type *type);

/* Whether the function has a `goto *` whose address may have been stored by an earlier call. */
bool hp_jumps_to_stored_label(const hp_source *source, const hp_function_text *function);
/* Whether a pointer is compared with the array's address, or has that subtracted from it. */
bool hp_is_address_compared(const hp_source *source, hp_variable_name array);
/* Whether sizeof or strlen is applied to the array, which compiles its length into the code. */
bool hp_is_measured(const hp_source *source, hp_variable_name array);
/* Whether the function of this name may store to the variable. */
bool hp_function_may_write(const hp_source *source, const char *function, const char *variable);
