/* A method's code: its instructions, and what they use. */
#pragma once

#include "java/classfile/class_file.h"

typedef struct {
    uint32_t offset, size;
    uint8_t opcode;    /* for `wide`, the one that it widens */
    uint16_t constant; /* the index of the one that it uses, or 0 */
    int32_t local;     /* the variable that it uses, or -1 */
} hp_bytecode;

typedef struct {
    uint32_t start, end, target; /* indexes of instructions */
    uint16_t type;               /* a constant, or 0 for any exception */
} hp_handler;

typedef struct {
    const hp_class *class;
    uint16_t max_stack, max_locals;
    hp_bytes bytes;
    HP_VECTOR(hp_bytecode) instructions;
    HP_VECTOR(hp_handler) handlers;
    hp_attributes attributes;
} hp_bytecodes;

/* A method without code has no instructions. */
hp_error *hp_bytecodes_read(const hp_class *class, const hp_class_member *method,
                            hp_bytecodes *code);
/* The index of the first instruction at or after this offset. */
uint32_t hp_bytecode_index(const hp_bytecodes *code, uint64_t offset);

static inline hp_range hp_all_bytecodes(const hp_bytecodes *code) {
    return (hp_range){0, code->instructions.count};
}

typedef struct {
    uint32_t at, size; /* where the distance lies in the code */
    uint32_t target;   /* the index of an instruction */
} hp_branch;

/* The instruction's branch at this position; a switch has several. False past the last. */
bool hp_bytecode_branch(const hp_bytecodes *code, const hp_bytecode *instruction, size_t position,
                        hp_branch *branch);
/* Where a switch's operands begin, after its padding. */
uint32_t hp_switch_operands(uint32_t offset);
/* False unless the instruction uses a field or calls a method that it names. */
bool hp_bytecode_reference(const hp_bytecodes *code, const hp_bytecode *instruction,
                           hp_java_reference *reference);
/* By how many slots the instruction deepens the operand stack. */
int hp_stack_effect(const hp_bytecodes *code, const hp_bytecode *instruction);

typedef HP_VECTOR(hp_java_reference) hp_java_references;

/* Adds, in order, the members and classes that these instructions and their handlers name. That
 * includes the arguments of bootstrap methods, where lambdas are found. */
hp_error *hp_bytecodes_uses(const hp_bytecodes *code, hp_range instructions,
                            hp_java_references *uses);
hp_error *hp_method_uses(const hp_class *class, const hp_class_member *method,
                         hp_java_references *uses);
/* Adds the uses of all methods, then sorts the list and drops repeats. */
hp_error *hp_class_uses(const hp_class *class, hp_java_references *uses);
int hp_compare_references(const void *left, const void *right);
/* For a sorted list. */
bool hp_has_reference(const hp_java_references *sorted, const hp_java_reference *reference);

/* Changes a reference in place, to say where its member is to be found. NULL changes none. */
typedef struct {
    hp_error *(*relink)(void *context, hp_java_reference *reference);
    void *context;
} hp_relinker;

static inline hp_error *hp_relink(const hp_relinker *relinker, hp_java_reference *reference) {
    return relinker ? relinker->relink(relinker->context, reference) : NULL;
}
