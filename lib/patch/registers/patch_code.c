#include "patch/registers/patch_code.h"

#include <sys/mman.h>

bool hp_decode_buffered(const hp_program *program, const hp_buffer *code, uint64_t address,
                        hp_instruction *instruction) {
    uint64_t offset = address - code->address;
    return offset < code->size && hp_decode(program->decoder, code->bytes + offset,
                                            code->size - offset, address, instruction);
}

static bool in_function(const hp_patch_code *patch, uint64_t address) {
    size_t rank = HP_RANK(&patch->functions, address);
    return rank && hp_contains(patch->functions.items[rank - 1].range, address);
}

static uint64_t behind_veneer(const hp_patch_code *patch, uint64_t address) {
    uint64_t offset = address - patch->code.address;
    uint64_t target = 0;
    if (offset < patch->code.size && !in_function(patch, address))
        target = hp_veneer_target(patch->code.bytes + offset, patch->code.size - offset, address);
    return target ? target : address;
}

hp_error *hp_decode_patch_function(const hp_program *program, hp_arena *arena,
                                   const hp_patch_code *patch, hp_range function,
                                   hp_instructions *body, uint64_t *end) {
    hp_instruction one;
    for (*end = function.start;
         *end < function.end && hp_decode_buffered(program, &patch->code, *end, &one);
         *end += one.size) {
        if (one.relative.size && !hp_contains(function, one.target))
            one.target = behind_veneer(patch, one.target);
        HP_PUSH(arena, body, one);
    }
    return hp_join_instructions(body);
}

static hp_error *add_transfers(hp_program *program, const hp_patch_code *patch, hp_range function,
                               hp_patch_transfers *transfers) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    uint64_t end = 0;
    HP_TRY(hp_decode_patch_function(program, &scratch, patch, function, &body, &end));
    HP_EACH (one, &body)
        if (one->relative.size && (hp_is_call(one) || !hp_contains(function, one->target)))
            HP_PUSH(program->arena, transfers,
                    (hp_patch_transfer){one->target, hp_span(one->address, one->size),
                                        hp_is_call(one), function});
    return NULL;
}

static hp_error *index_functions(hp_program *program, hp_patch_code *patch) {
    uint64_t done = 0; /* aliases share their code */
    HP_EACH (function, &patch->functions) {
        if (function->range.start >= done)
            HP_TRY(add_transfers(program, patch, function->range, &patch->transfers));
        done = hp_max(done, function->range.end);
    }
    HP_SORT(&patch->transfers, hp_compare_starts);
    return NULL;
}

/* Pads have no symbols, but each that makes a call has an unwind entry. */
static hp_error *index_pads(hp_program *program, hp_range pads, hp_patch_code *patch) {
    HP_SCRATCH(scratch);
    hp_frames frames;
    HP_TRY(hp_frames_of_bytes(&scratch,
                              patch->code.bytes + (patch->frames.start - patch->code.address),
                              patch->frames, &frames));
    HP_EACH (entry, &frames.index)
        if (hp_covers(pads, entry->function))
            HP_TRY(add_transfers(program, patch, entry->function, &patch->thunk_calls));
    size_t kept = 0;
    HP_EACH (transfer, &patch->thunk_calls)
        if (transfer->is_call)
            patch->thunk_calls.items[kept++] = *transfer;
    patch->thunk_calls.count = kept;
    HP_SORT(&patch->thunk_calls, hp_compare_starts);
    return NULL;
}

/* hotpatch-build pins all that it makes. A record does not tell whether a pinned patch was written
 * by hand, and then counts on nothing; a thunk for its calls does no harm. */
static bool may_be_rebuilt(const hp_record *record) {
    HP_EACH (fact, &record->facts)
        if (fact->kind == HP_FACT_BUILD_ID)
            return true;
    return false;
}

hp_error *hp_read_applied_code(hp_program *program, const hp_record *record, hp_patch_code *patch) {
    const hp_sealed *sealed = &record->sealed.items[0];
    *patch = (hp_patch_code){.code = {.address = sealed->range.start,
                                      .bytes = (uint8_t *)sealed->copy.bytes,
                                      .size = hp_size(sealed->range)},
                             .frames = record->header.frames,
                             .functions = record->functions};
    if (may_be_rebuilt(record))
        HP_TRY(index_functions(program, patch));
    return index_pads(program, record->header.pads, patch);
}

hp_error *hp_read_linked_code(hp_program *program, const hp_link *link, const hp_buffer *code,
                              hp_patch_code *patch) {
    *patch = (hp_patch_code){.code = *code, .frames = hp_span(link->frames, link->frames_size)};
    for (uint32_t i = 0; i < link->object->symbols.count; i++) {
        const hp_object_symbol *symbol = &link->object->symbols.items[i];
        if (symbol->type == STT_FUNC && symbol->section)
            HP_PUSH(program->arena, &patch->functions,
                    (hp_label){hp_span(hp_link_address(link, (hp_pointer){i, 0}), symbol->size),
                               symbol->name});
    }
    HP_SORT(&patch->functions, hp_compare_starts);
    return index_functions(program, patch);
}

/* libdw reads unwind rules from ELF files only. */
hp_error *hp_load_patch_rules(hp_arena *arena, hp_patch_code *patch) {
    if (patch->has_rules)
        return NULL;
    hp_image *image = NULL;
    int fd = memfd_create("unwind-tables", MFD_CLOEXEC);
    if (fd < 0)
        return hp_fail_errno("cannot create a file in memory");
    HP_TRY(hp_defer_close(arena, fd));
    HP_TRY(hp_write_symbol_file(fd, patch->code.bytes,
                                (hp_range){patch->code.address, patch->frames.end}, patch->frames,
                                &patch->functions));
    HP_TRY(hp_image_open(arena, fd, &image));
    patch->rules = hp_frame_rules_of(image);
    patch->has_rules = true;
    return NULL;
}

hp_patch_transfers hp_transfers_to(const hp_patch_transfers *all, uint64_t target) {
    size_t first = HP_RANK(all, target - 1);
    size_t end = HP_RANK(all, target);
    return end > first ? (hp_patch_transfers){all->items + first, end - first, 0}
                       : (hp_patch_transfers){0};
}
