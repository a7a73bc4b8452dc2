/* Writes the chosen atoms as a patch file. */
#include "client/builder/output/emit.h"

#include "arch/operand.h"

#include <hotpatch/patch.h>

enum {
    FUNCTION_ALIGNMENT = 16
};

/* A section is copied whole, so that offsets within it hold. Only carried atoms get relocations. */
static hp_error *copy_section(hp_emitter *out, hp_unit_section *section) {
    const Elf64_Shdr *header = &section->header;
    if (section->written)
        return NULL;
    hp_new_section copy = {section->name, section->bytes ? SHT_PROGBITS : SHT_NOBITS,
                           header->sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR),
                           .alignment = header->sh_addralign};
    HP_TRY(hp_write_section(&out->writer, copy, &section->written));
    hp_buffer *contents = hp_written(&out->writer, section->written);
    if (section->bytes)
        hp_put(contents, section->bytes, header->sh_size);
    else
        contents->size = header->sh_size;
    return hp_write_symbol(&out->writer,
                           (hp_new_symbol){"", STT_SECTION, .section = section->written},
                           &section->written_symbol);
}

static hp_error *copy_atom(hp_emitter *out, const hp_atom *atom) {
    uint32_t unused = 0;
    HP_TRY(copy_section(out, atom->section));
    HP_EACH (each, &atom->symbols) {
        const hp_unit_symbol *symbol = *each;
        hp_new_symbol copy = {symbol->name,           symbol->type,  false,
                              atom->section->written, symbol->value, symbol->size};
        HP_TRY(hp_write_symbol(&out->writer, copy, &unused));
    }
    return NULL;
}

/* Non-PIE code expects a nearby PLT entry for a library's function. This adds a jump in its place.
 */
static hp_error *add_trampoline(hp_emitter *out, hp_unit_symbol *function, hp_pointer *to) {
    hp_new_section code = {".text.import", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR,
                           .alignment = FUNCTION_ALIGNMENT};
    uint32_t section = 0;
    if (!function->trampoline) {
        HP_TRY(hp_write_section(&out->writer, code, &section));
        hp_detour jump = hp_put_unlinked_jump(hp_written(&out->writer, section));
        HP_TRY(hp_write_relocation(&out->writer, section, jump.offset, jump.type, to->symbol,
                                   jump.addend));
        HP_TRY(hp_write_symbol(&out->writer, (hp_new_symbol){"", STT_SECTION, .section = section},
                               &function->trampoline));
    }
    to->symbol = function->trampoline;
    return NULL;
}

static bool is_only_edge(const hp_atom *code, const hp_instruction *instruction) {
    size_t earlier = instruction->address ? HP_RANK(&code->edges, instruction->address - 1) : 0;
    return HP_RANK(&code->edges, hp_next_address(instruction) - 1) == earlier + 1;
}

static hp_error *write_detours(hp_emitter *out, uint32_t section, const hp_detours *detours,
                               hp_pointer to, hp_pointer base) {
    for (const hp_detour *one = detours->items; one < detours->items + detours->count; one++) {
        hp_pointer pointer = one->is_base ? base : to;
        HP_TRY(hp_write_relocation(&out->writer, section, one->offset, one->type, pointer.symbol,
                                   pointer.addend + one->addend));
    }
    return NULL;
}

static hp_error *detour_to_address(hp_emitter *out, const hp_edge *edge, uint32_t section,
                                   hp_pointer to, hp_pointer base) {
    hp_detours detours;
    if (!hp_detour_to_address(hp_written(&out->writer, section), edge->offset, &detours))
        return hp_refuse("an instruction cannot be made to reach %s", edge->symbol->name);
    return write_detours(out, section, &detours, to, base);
}

/* An offset holds as long as its two ends are as far apart as they were. */
static hp_error *copy_offset(hp_emitter *out, const hp_edge *edge, uint32_t section) {
    const hp_tie *tie = edge->tie;
    hp_pointer to = {0};
    hp_pointer base = {0};
    bool is_far = false;
    hp_put_at(hp_written(&out->writer, section), edge->offset, tie->field, tie->field_size);
    if (!tie->has_moved)
        return NULL;
    HP_TRY(hp_bind_edge(out, edge, &to, &is_far));
    HP_TRY(hp_bind_edge(out, tie->other->edge, &base, &is_far));
    base.addend += tie->distance;
    return detour_to_address(out, edge, section, to, base);
}

/* `moved` is how far the atom lies from where its section had it. */
static hp_error *copy_edge(hp_emitter *out, const hp_atom *from, const hp_edge *edge,
                           uint32_t section, uint64_t moved) {
    hp_diff *diff = out->diff;
    const hp_relocation_type *type = hp_relocation_lookup(edge->type);
    const char *user = hp_atom_label(diff->arena, from->owner);
    hp_pointer to = {0};
    bool is_far = false;
    if (edge->tie && edge->tie->kind >= HP_TIE_COUNTS)
        return edge->tie->kind == HP_TIE_COUNTS ? copy_offset(out, edge, section) : NULL;
    if (!type)
        return hp_refuse("%s uses relocation type %u, which patches cannot have", user, edge->type);
    hp_error *error = hp_bind_edge(out, edge, &to, &is_far);
    if (error)
        return hp_explain(error, "%s cannot be linked", user);
    is_far &= type->use == HP_USES_ADDRESS && type->size < sizeof(uint64_t) && !edge->is_call;
    bool is_function = is_far && hp_is_among(&diff->after->undefined, edge->symbol->name) &&
                       !edge->symbol->is_weak;
    if (is_function)
        HP_TRY(add_trampoline(out, edge->symbol, &to));
    is_far &= !is_function && hp_relocation_has_limited_reach(type);
    if (!is_far && hp_reaches_too_little(edge->type) && !edge->is_label)
        return detour_to_address(out, edge, section, to, to);
    if (!is_far)
        return hp_write_relocation(&out->writer, section, edge->offset + moved, edge->type,
                                   to.symbol, to.addend);
    hp_instruction instruction;
    hp_detours detours;
    if (from->kind != HP_ATOM_CODE ||
        !hp_atom_instruction(diff->decoder, from, edge->offset, &instruction) ||
        !is_only_edge(from, &instruction) ||
        !hp_detour_through_got(hp_written(&out->writer, section), &instruction, edge->offset,
                               to.addend, &detours))
        return hp_refuse(
            "%s uses a library's %s, which the target does not, in a way that needs it "
            "within the executable; use it through a volatile pointer",
            user, edge->symbol->name);
    to.addend = 0;
    return write_detours(out, section, &detours, to, to);
}

static hp_error *copy_edges(hp_emitter *out, const hp_atom *atom, uint32_t section,
                            uint64_t moved) {
    HP_EACH (edge, &atom->edges)
        HP_TRY(copy_edge(out, atom, edge, section, moved));
    return NULL;
}

static hp_error *append_frame(hp_emitter *out, const hp_atom *frame, uint64_t *at) {
    if (!out->frames)
        HP_TRY(hp_write_section(&out->writer,
                                (hp_new_section){".eh_frame", HP_UNWIND_SECTION_TYPE, SHF_ALLOC,
                                                 .alignment = sizeof(uint64_t)},
                                &out->frames));
    *at = hp_put(hp_written(&out->writer, out->frames), frame->section->bytes + frame->range.start,
                 hp_size(frame->range));
    return copy_edges(out, frame, out->frames, *at - frame->range.start);
}

/* Each FDE gets its own copy of its CIE, and the field that holds their distance is updated. */
static hp_error *copy_frame(hp_emitter *out, const hp_atom *frame) {
    uint64_t cie = 0;
    uint64_t entry = 0;
    HP_TRY(append_frame(out, frame->frames.items[0], &cie));
    HP_TRY(append_frame(out, frame, &entry));
    uint32_t distance = (uint32_t)(entry + sizeof distance - cie);
    hp_put_at(hp_written(&out->writer, out->frames), entry + sizeof distance, &distance,
              sizeof distance);
    return NULL;
}

static hp_error *add_constructor(hp_emitter *out, const hp_atom *function) {
    if (!out->constructors)
        HP_TRY(
            hp_write_section(&out->writer,
                             (hp_new_section){".init_array", SHT_INIT_ARRAY, SHF_ALLOC | SHF_WRITE,
                                              .alignment = sizeof(uint64_t)},
                             &out->constructors));
    uint64_t at = hp_put(hp_written(&out->writer, out->constructors), NULL, sizeof(uint64_t));
    return hp_write_relocation(&out->writer, out->constructors, at, hp_pointer_relocation(),
                               function->section->written_symbol,
                               (int64_t)function->symbols.items[0]->value);
}

/* A patch is placed near its sites, and knows by them whether its module is still loaded. So one
 * that only exports or runs a hook gets a site that changes nothing: a word of the build ID's note.
 */
static hp_error *add_anchor(hp_emitter *out) {
    const hp_image *target = out->diff->before->target;
    uint64_t note = hp_image_section(target, ".note.gnu.build-id").start;
    size_t size = 0;
    const uint8_t *bytes = hp_image_bytes(target, note, &size);
    if (!bytes || size < sizeof(uint32_t))
        return hp_refuse("the build ID of %s is not in its loaded memory", out->module);
    const char *place = hp_address_place(out->diff->arena, out->module, note);
    return hp_table_add(&out->table,
                        (hp_entry){HOTPATCH_OP_DATA, hp_format(out->diff->arena, "%s/32", place),
                                   .number = hp_load_signed(bytes, sizeof(uint32_t))});
}

static hp_error *add_exports(hp_emitter *out) {
    bool has_site = false;
    HP_EACH (edge, &out->diff->exported) {
        hp_entry entry = {HOTPATCH_OP_EXPORT, .place = edge->symbol->name};
        bool is_far = false;
        HP_TRY(hp_bind_edge(out, edge, &entry.pointer, &is_far));
        HP_TRY(hp_table_add(&out->table, entry));
    }
    HP_EACH (atom, &out->diff->carried)
        has_site = has_site || (*atom)->is_redirected;
    return has_site ? NULL : add_anchor(out);
}

hp_error *hp_emit_code(hp_diff *diff, const char *module, hp_emitter *out) {
    *out = (hp_emitter){diff, module, .writer.arena = diff->arena};
    HP_TRY(hp_table_begin(&out->writer, &(hp_patch_metadata){.module = module},
                          diff->before->target, &out->table));
    HP_EACH (atom, &diff->carried)
        if ((*atom)->kind != HP_ATOM_FRAME)
            HP_TRY(copy_atom(out, *atom));
    HP_EACH (each, &diff->carried) {
        const hp_atom *atom = *each;
        if (atom->kind != HP_ATOM_FRAME)
            HP_TRY(copy_edges(out, atom, atom->section->written, 0));
        else if (atom->frames.count)
            HP_TRY(copy_frame(out, atom));
        if (atom->is_changed)
            HP_TRY(hp_add_entries(out, atom));
        else if (atom->is_constructor)
            HP_TRY(add_constructor(out, atom));
    }
    HP_EACH (hook, &diff->hooks)
        HP_TRY(hp_table_add(
            &out->table,
            (hp_entry){hook->operation,
                       .pointer = {hook->function->section->written_symbol, hook->offset}}));
    HP_TRY(add_exports(out));
    HP_TRY(hp_describe_lookups(out));
    return hp_wait_for_removed(out);
}

hp_error *hp_finish_patch(hp_emitter *out, const hp_patch_metadata *metadata, hp_buffer *patch) {
    HP_TRY(hp_table_describe(&out->table, metadata));
    return hp_finish_object(&out->writer, patch);
}

hp_error *hp_emit_patch(hp_diff *diff, const hp_patch_metadata *metadata, hp_buffer *patch) {
    hp_emitter out;
    HP_TRY(hp_emit_code(diff, metadata->module, &out));
    return hp_finish_patch(&out, metadata, patch);
}
