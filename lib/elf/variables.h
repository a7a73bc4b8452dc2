/* The types of an image's static variables, from its debug information. */
#pragma once

#include "elf/object.h"
#include "elf/symtab.h"
#include "elf/type.h"

/* Which numbers an integer's type can hold, besides what its size says. */
typedef enum {
    HP_ANY_BITS, /* an enumeration, or not known */
    HP_ADDRESS,
    HP_SIGNED,
    HP_UNSIGNED,
    HP_BOOLEAN
} hp_domain;

/* The innermost member or element at an address. */
typedef struct {
    enum {
        HP_SCALAR_UNKNOWN,
        HP_SCALAR_INTEGER,     /* also an enumeration or a pointer */
        HP_SCALAR_FLOAT,       /* float, double or long double */
        HP_SCALAR_OTHER_FLOAT, /* such as _Float16, _Float128 or _Decimal64 */
        HP_SCALAR_BITS,        /* bit-fields, padding, or a union of different integers */
        HP_SCALAR_AMBIGUOUS,   /* a union of a floating-point number and something else */
        HP_SCALAR_ENCODED,     /* the compiler stores something from which it computes the value */
        HP_SCALAR_REVERSED,    /* its bytes are not in the processor's order */
    } kind;
    const char *name; /* of its type; NULL unless it is one integer or floating-point number */
    uint64_t size;
    uint64_t offset; /* of the address within it */
    hp_domain domain;
} hp_scalar;

typedef struct hp_variables hp_variables;

/* One pass over the debug information. The result lives as long as the image. */
hp_error *hp_variables_read(const hp_image *debug, hp_variables **variables);
/* `symbol` is the one that covers the address, or NULL. It finds the type of a variable that the
 * image only declares, as it does one that a copy relocation brings from a library. */
hp_scalar hp_scalar_at(const hp_variables *variables, uint64_t address, const hp_symbol *symbol);
/* The whole type of that variable, and where the variable starts. The type is empty if it is not
 * known. */
hp_error *hp_type_at(const hp_variables *variables, uint64_t address, const hp_symbol *symbol,
                     hp_type *type, uint64_t *start);
hp_error *hp_scalar_in_type(hp_arena *arena, const hp_type *type, uint64_t offset,
                            hp_scalar *scalar);

/* Whether the symbol is a variable or a named constant that the patch file brings along. */
bool hp_is_object_variable(const hp_object *object, const hp_object_symbol *symbol);
/* Gives each of the object's symbols its type as hp_type_to_text does, or NULL. */
hp_error *hp_read_object_types(hp_arena *arena, const hp_object *object, const char ***types);
