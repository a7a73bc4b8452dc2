#include "arch/linked.h"

#include "arch/x86_64/opcodes.h"

#include <string.h>

enum {
    OP_ADD_TO = 0x01,
    OP_ADD = 0x03,
    OP_COMPARE_TO = 0x39,
    OP_COMPARE = 0x3b,
    OP_LOAD_SIGNED = 0x63,
    OP_PUSH_CONSTANT = 0x68,
    OP_PUSH_BYTE = 0x6a,
    OP_STORE = 0x89,
    OP_LOAD = 0x8b,
    OP_LEA = 0x8d,
    OP_LOAD_CONSTANT = 0xb8,
    OP_STORE_CONSTANT = 0xc7,
    OP_WITH_CONSTANT = 0x81,
    OP_WITH_BYTE = 0x83,
    OP_EVEX = 0x62,
    OP_VEX3 = 0xc4,
    OP_VEX2 = 0xc5,
    OP_VZERO = 0x77,
    RBX = 3,
    RBP = 5,
    RSI = 6,
    RDI = 7,
    R12 = 12,
    NO_REGISTER = 16,
    REGISTER_COUNT = 16,
    WIDEST_ACCESS = 64,
    SSE_SIZE = 16,
};

/* An instruction's opcode and its ModRM operands, which mean nothing if it has none. */
typedef struct {
    unsigned map; /* 0 for one byte, 1 after 0F, 2 after 0F 38, 3 after 0F 3A */
    unsigned opcode;
    unsigned prefix; /* the last of 66, F2 and F3 */
    bool is_vex, is_memory, is_relative;
    unsigned reg, base, index; /* `base` is also a register operand */
    size_t end;                /* of the displacement */
} encoding;

static void read_operands(const uint8_t *bytes, size_t at, unsigned rex, encoding *out) {
    unsigned mode = bytes[at] >> 6;
    unsigned base = bytes[at] & 7U;
    out->reg = (bytes[at] >> 3 & 7U) | (rex & 4) << 1;
    out->is_memory = mode != 3;
    out->is_relative = mode == 0 && base == 5;
    out->index = NO_REGISTER;
    if (out->is_memory && base == 4) {
        unsigned index = (bytes[++at] >> 3 & 7U) | (rex & 2) << 2;
        out->index = index == 4 ? NO_REGISTER : index;
        base = bytes[at] & 7U;
    }
    bool has_no_base = mode == 0 && base == 5;
    out->base = has_no_base ? NO_REGISTER : base | (rex & 1) << 3;
    out->end = at + 1 + (mode == 2 || has_no_base ? 4 : mode == 1);
}

static encoding encoding_of(const uint8_t *code, size_t size) {
    static const uint8_t prefixes[] = {0x66, 0xf2, 0xf3, 0x26, 0x2e, 0x36,
                                       0x3e, 0x64, 0x65, 0x67, 0xf0};
    uint8_t bytes[2 * HP_INSTRUCTION_MAX] = {0};
    encoding out = {0};
    size_t at = 0;
    memcpy(bytes, code, hp_min(size, HP_INSTRUCTION_MAX));
    for (const uint8_t *found = NULL; (found = memchr(prefixes, bytes[at], sizeof prefixes)); at++)
        out.prefix = found < prefixes + 3 ? *found : out.prefix;
    unsigned rex = (bytes[at] & 0xf0) == 0x40 ? bytes[at++] : 0;
    unsigned first = bytes[at];
    out.is_vex = first == OP_EVEX || first == OP_VEX3 || first == OP_VEX2;
    if (out.is_vex) {
        out.map = first == OP_VEX2 ? 1 : bytes[at + 1] & 7U;
        at += first == OP_VEX2 ? 2 : first == OP_VEX3 ? 3 : 4;
    } else if (first == OP_ESCAPE) {
        out.map = bytes[at + 1] == 0x38 ? 2 : bytes[at + 1] == 0x3a ? 3 : 1;
        at += out.map == 1 ? 1 : 2;
    }
    out.opcode = bytes[at];
    read_operands(bytes, at + 1, rex, &out);
    if (out.is_vex && out.map == 1 && out.opcode == OP_VZERO)
        out = (encoding){1, OP_VZERO, .is_vex = true, .end = at + 1};
    return out;
}

static bool is_among(unsigned opcode, const char *opcodes) {
    return opcode && strchr(opcodes, (int)opcode);
}

/* Capstone 4 lacks much of AVX-512 and of the newer extensions. None of those jumps, and their
 * length follows from their form. */
static bool decode_by_form(const encoding *form, size_t available, uint64_t address,
                           const uint8_t *bytes, hp_instruction *out) {
    bool has_immediate =
        form->map == 3 ||
        (form->map == 1 && is_among(form->opcode, "\x70\x71\x72\x73\xc2\xc4\xc5\xc6"));
    size_t size = form->end + has_immediate;
    if (!form->map || size > hp_min(available, HP_INSTRUCTION_MAX))
        return false;
    *out = (hp_instruction){address, (uint8_t)size, .access_size = WIDEST_ACCESS,
                            .vector_size = WIDEST_ACCESS, .pc_relative = form->is_relative};
    if (form->is_relative)
        out->target = address + size + (uint64_t)hp_load_signed(bytes + form->end - 4, 4);
    return true;
}

static bool decode(hp_decoder *decoder, const uint8_t *bytes, size_t available, uint64_t address,
                   encoding *form, hp_instruction *out) {
    hp_instruction by_form;
    *form = encoding_of(bytes, available);
    bool is_known = hp_decode(decoder, bytes, available, address, out);
    if (is_known && !form->is_vex)
        return true;
    if (!decode_by_form(form, available, address, bytes, &by_form))
        return false;
    if (!is_known || out->size != by_form.size || out->target != by_form.target)
        *out = by_form;
    return true;
}

/* SSE needs its operands aligned, except in the moves that are made for others. AVX needs that
 * only in the aligned moves. */
static uint8_t alignment_of(const hp_instruction *one, const encoding *form) {
    if (one->access_size < SSE_SIZE || !one->vector_size)
        return 0;
    if (form->is_vex)
        return form->map == 1 && is_among(form->opcode, "\x28\x29\x2b\x6f\x7f\xe7") &&
                       one->target % one->access_size == 0
                   ? one->access_size
                   : 0;
    bool is_unaligned = form->map == 1 && (is_among(form->opcode, "\x10\x11\x2e\x2f") ||
                                           (form->prefix != 0x66 && form->prefix));
    return is_unaligned || one->target % SSE_SIZE ? 0 : SSE_SIZE;
}

static hp_reference operand_of(const hp_instruction *one, const encoding *form) {
    uint64_t field = one->address + form->end - HP_DISTANCE_SIZE;
    /* Capstone takes comisd and comiss to read a whole vector. */
    bool is_scalar = !form->is_vex && form->map == 1 && form->opcode == 0x2f;
    uint8_t size = is_scalar ? (form->prefix ? 8 : 4) : one->access_size;
    return (hp_reference){field,
                          one->target,
                          one->takes_address ? HP_TAKES_ADDRESS : HP_ACCESSES,
                          HP_DISTANCE_SIZE,
                          (uint8_t)(hp_next_address(one) - field),
                          .access_size = size ? size : WIDEST_ACCESS,
                          .alignment = alignment_of(one, form),
                          .is_own_address = one->takes_address && one->target == one->address};
}

/* What is known of each register, by the instructions above in the listing. Compilers keep a
 * table's look-up together, so that order is enough. */
typedef struct {
    size_t address_from[REGISTER_COUNT + 1]; /* the reference that it last got, plus one */
    unsigned
        entry_of[REGISTER_COUNT + 1]; /* the register of the table that it came from, plus one */
    bool is_computed[REGISTER_COUNT + 1];
} registers;

static void note_sum(registers *known, unsigned to, unsigned from, hp_code_scan *scan) {
    unsigned table = known->entry_of[to] == from + 1 ? from : to;
    if ((known->entry_of[to] == from + 1 || known->entry_of[from] == to + 1) &&
        known->address_from[table])
        scan->references.items[known->address_from[table] - 1].is_table_base = true;
    known->entry_of[to] = 0;
    known->is_computed[to] = true;
}

static void follow_registers(const hp_instruction *one, const encoding *form, registers *known,
                             hp_code_scan *scan) {
    bool is_indexed = form->is_memory && form->index != NO_REGISTER;
    if (one->flow == HP_FLOW_INDIRECT_JUMP && !one->pc_relative) {
        scan->has_indirect_jump = true;
        scan->jumps_to_stored_address |=
            form->is_memory ? !is_indexed : !known->is_computed[form->base];
    }
    if (form->map)
        return;
    if (form->opcode == OP_LEA || form->opcode == OP_LOAD || form->opcode == OP_LOAD_SIGNED) {
        known->address_from[form->reg] = form->opcode == OP_LEA && form->is_relative
                                             ? scan->references.count
                                         : is_indexed ? known->address_from[form->reg]
                                                      : 0;
        known->entry_of[form->reg] =
            form->opcode == OP_LOAD_SIGNED && is_indexed ? form->base + 1 : 0;
        known->is_computed[form->reg] = is_indexed || form->opcode == OP_LEA;
    } else if (form->opcode == OP_STORE && !form->is_memory) {
        known->address_from[form->base] = known->address_from[form->reg];
        known->entry_of[form->base] = 0;
        known->is_computed[form->base] = known->is_computed[form->reg];
    } else if (form->opcode == OP_ADD_TO && !form->is_memory) {
        note_sum(known, form->base, form->reg, scan);
    } else if (form->opcode == OP_ADD) {
        note_sum(known, form->reg, form->is_memory ? NO_REGISTER : form->base, scan);
    }
}

static hp_error *note_reference(hp_arena *arena, const hp_instruction *one, const encoding *form,
                                hp_range range, hp_code_scan *scan) {
    bool is_direct =
        one->flow == HP_FLOW_CALL || one->flow == HP_FLOW_JUMP || one->flow == HP_FLOW_BRANCH;
    const hp_field *field = &one->relative;
    if ((is_direct && !field->size) || (one->pc_relative && !form->is_relative))
        scan->undecodable = scan->undecodable ? scan->undecodable : one->address;
    else if (is_direct && !hp_contains(range, one->target))
        HP_PUSH(arena, &scan->references,
                (hp_reference){one->address + field->offset, one->target, HP_GOES_TO, field->size,
                               .bias = field->size});
    else if (one->pc_relative)
        HP_PUSH(arena, &scan->references, operand_of(one, form));
    return NULL;
}

hp_error *hp_scan_code(hp_arena *arena, hp_decoder *decoder, const hp_surroundings *around,
                       const uint8_t *bytes, hp_range range, hp_code_scan *scan) {
    registers known = {0};
    hp_instruction one;
    (void)around;
    *scan = (hp_code_scan){.end = range.start};
    HP_NEW(arena, scan->starts, hp_size(range) / 8 + 1);
    for (uint64_t at = 0; at < hp_size(range); at += one.size) {
        encoding form;
        if (!decode(decoder, bytes + at, hp_size(range) - at, range.start + at, &form, &one)) {
            scan->undecodable = scan->undecodable ? scan->undecodable : range.start + at;
            one.size = 1;
            continue;
        }
        scan->starts[at / 8] |= (uint8_t)(1U << at % 8);
        if (one.is_padding)
            continue;
        scan->end = hp_next_address(&one);
        scan->has_call |= hp_is_call(&one);
        scan->runs_off_end = hp_falls_through(&one) && !hp_is_call(&one);
        HP_TRY(note_reference(arena, &one, &form, range, scan));
        follow_registers(&one, &form, &known, scan);
    }
    return NULL;
}

uint32_t hp_distance_relocation(hp_relocation_use use) {
    static const uint32_t types[] = {
        [HP_USES_ADDRESS] = R_X86_64_PC32,
        [HP_USES_CALL] = R_X86_64_PLT32,
        [HP_USES_GOT] = R_X86_64_GOTPCREL,
        [HP_USES_TLS_OFFSET_GOT] = R_X86_64_GOTTPOFF,
        [HP_USES_TLS_INDEX_GOT] = R_X86_64_TLSGD,
        [HP_USES_TLS_DESCRIPTOR] = R_X86_64_GOTPC32_TLSDESC,
    };
    return use < HP_COUNT(types) ? types[use] : 0;
}

uint32_t hp_long_distance_relocation(void) {
    return R_X86_64_PC64;
}

uint32_t hp_reference_relocation(const hp_reference *reference, hp_relocation_use use) {
    (void)reference;
    return hp_distance_relocation(use);
}

void hp_clear_reference(const hp_reference *reference, uint8_t *field) {
    (void)reference;
    memset(field, 0, HP_DISTANCE_SIZE);
}

bool hp_is_linkers_stub(const char *name) {
    (void)name;
    return false;
}

bool hp_is_relative_relocation(uint32_t type) {
    return type == R_X86_64_RELATIVE;
}

bool hp_only_moves_constant(const hp_instruction *instruction) {
    encoding form = encoding_of(instruction->bytes, instruction->size);
    return instruction->immediate.size && !form.map &&
           ((form.opcode & ~7U) == OP_LOAD_CONSTANT || form.opcode == OP_STORE_CONSTANT ||
            form.opcode == OP_PUSH_CONSTANT || form.opcode == OP_PUSH_BYTE);
}

bool hp_stores_constant(const hp_instruction *mover, const uint8_t *rest, size_t size) {
    (void)rest, (void)size;
    return mover->has_base;
}

/* The decoder tells what is written only for the registers that a callee may clobber. */
static bool changes_register(const hp_instruction *one, const encoding *form, unsigned number) {
    if (number != RBX && number != RBP && number < R12)
        return hp_is_call(one) || one->writes & 1U << number;
    unsigned opcode = form->opcode;
    if (form->map)
        return false;
    if (opcode == OP_LOAD || opcode == OP_LOAD_SIGNED || opcode == OP_LEA || opcode == OP_ADD)
        return form->reg == number;
    return (opcode == OP_STORE || opcode == OP_ADD_TO || opcode == OP_WITH_CONSTANT ||
            opcode == OP_WITH_BYTE) &&
           !form->is_memory && form->base == number;
}

bool hp_compares_taken_address(hp_decoder *decoder, const hp_instruction *taker,
                               const uint8_t *rest, size_t size) {
    unsigned number = encoding_of(taker->bytes, taker->size).reg;
    hp_instruction one;
    for (size_t at = 0;
         at < size && hp_decode(decoder, rest + at, size - at, at, &one) && hp_falls_through(&one);
         at += one.size) {
        encoding form = encoding_of(one.bytes, one.size);
        bool is_wide = (one.bytes[0] & 0xf8) == 0x48;
        if (is_wide && !form.map && (form.opcode == OP_COMPARE || form.opcode == OP_COMPARE_TO) &&
            (form.reg == number || (!form.is_memory && form.base == number)))
            return true;
        if (changes_register(&one, &form, number))
            break;
    }
    return false;
}

hp_register_set hp_first_two_arguments(void) {
    return 1U << RDI | 1U << RSI;
}
