/* Keeps the promises that a compiler made to a function's callers.
 *
 * gcc tells a caller which scratch registers a callee in the same file leaves alone (-fipa-ra), and
 * that the callee needs no aligned stack (-fipa-stack-alignment). A replacement knows of neither
 * promise, so where a caller may count on one, a thunk keeps it. */
#pragma once

#include "arch/pads.h"
#include "elf/dwarf.h"
#include "patch/link/link.h"
#include "patch/record/record.h"
#include "program/code.h"

/* An entry, call, jump or branch that the patch sends elsewhere. */
typedef struct {
    const char *name, *destination_name; /* for messages */
    const hp_site *site;
    const hp_function *function;       /* that holds the site; empty if unknown */
    const hp_instruction *instruction; /* at the site; unused for an entry */
    enum {
        HP_TO_PROGRAM, /* `destination` is code that the process already has */
        HP_TO_PATCH,   /* `destination` lies in the patch's code */
        HP_TO_CONSTANT /* the new code only returns a number */
    } leads_to;
    uint64_t destination;
    hp_pointer pointer;     /* the destination in the patch's object, for HP_TO_PATCH */
    hp_return_kind returns; /* of the old function, if known */

    hp_preservation *preservation; /* the result; without callers, no thunk is needed */
} hp_redirection;

typedef HP_VECTOR(hp_redirection) hp_redirections;

typedef struct {
    hp_program *program;
    const hp_records *records;
    const hp_references *references; /* as hp_plan_function_entries left them */
    const hp_redirections *redirections;

    /* NULL and false for edits, which bring no code. */
    hp_link *link;         /* gains thunks for the patch's own calls */
    const hp_buffer *code; /* holds the patch's code, linked at the addresses in `link` */
    bool is_rebuilt;       /* compiled with the program's sources, so it counts on promises too */
} hp_register_query;

hp_error *hp_plan_preservation(const hp_register_query *query);
