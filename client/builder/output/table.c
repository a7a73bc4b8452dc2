#include "client/builder/output/table.h"

#include <hotpatch/patch.h>
#include <inttypes.h>
#include <string.h>

/* The build ID identifies the file. Pinned bytes show whether another tool has changed the site. */
enum {
    PINNED_BYTES = 32
};

typedef struct hotpatch_entry stored;

static hp_error *put_pointer(hp_table *table, uint64_t offset, hp_pointer pointer) {
    if (pointer.symbol)
        return hp_write_relocation(table->writer, table->entries, offset, hp_pointer_relocation(),
                                   pointer.symbol, pointer.addend);
    hp_put_at(hp_written(table->writer, table->entries), offset, &pointer.addend, sizeof(int64_t));
    return NULL;
}

static hp_error *put_text(hp_table *table, uint64_t offset, const char *text) {
    if (!text)
        return NULL;
    uint64_t at = hp_put(hp_written(table->writer, table->texts), text, strlen(text) + 1);
    return put_pointer(table, offset, (hp_pointer){table->texts_symbol, (int64_t)at});
}

hp_error *hp_table_add(hp_table *table, hp_entry entry) {
    const stored fixed = {HOTPATCH_FORMAT, entry.operation, .number = entry.number};
    uint64_t at = hp_put(hp_written(table->writer, table->entries), &fixed, sizeof fixed);
    HP_TRY(put_text(table, at + offsetof(stored, place), entry.place));
    HP_TRY(put_text(table, at + offsetof(stored, text), entry.text));
    return put_pointer(table, at + offsetof(stored, pointer), entry.pointer);
}

/* In a section of its own, because releases that do not know a section pass over it. */
static hp_error *add_origin(hp_writer *writer, const hp_provenance *origin) {
    const hp_new_section facts = {HP_PROVENANCE_SECTION, SHT_PROGBITS, .alignment = 1};
    uint32_t section = 0;
    HP_TRY(hp_write_section(writer, facts, &section));
    hp_provenance_write(origin, hp_written(writer, section));
    return NULL;
}

hp_error *hp_table_describe(hp_table *table, const hp_patch_metadata *metadata) {
    if (metadata->origin.tool)
        HP_TRY(add_origin(table->writer, &metadata->origin));
    if (metadata->name || metadata->description)
        HP_TRY(hp_table_add(
            table, (hp_entry){HOTPATCH_OP_INFO, metadata->name, .text = metadata->description}));
    HP_EACH (cve, &metadata->cves)
        HP_TRY(hp_table_add(table, (hp_entry){HOTPATCH_OP_CVE, .place = *cve}));
    HP_EACH (fix, &metadata->fixes)
        HP_TRY(hp_table_add(table, (hp_entry){HOTPATCH_OP_FIX, .place = *fix}));
    HP_EACH (fix, &metadata->open_fixes)
        HP_TRY(hp_table_add(table, (hp_entry){HOTPATCH_OP_OPEN_FIX, .place = *fix}));
    return metadata->marks
               ? hp_table_add(table, (hp_entry){HOTPATCH_OP_MARKS, .place = metadata->marks})
               : NULL;
}

hp_error *hp_table_begin(hp_writer *writer, const hp_patch_metadata *metadata,
                         const hp_image *target, hp_table *table) {
    const hp_new_section entries = {HOTPATCH_SECTION, SHT_PROGBITS, SHF_ALLOC | SHF_WRITE,
                                    .alignment = sizeof(uint64_t)};
    const hp_new_section texts = {".rodata.hotpatch", SHT_PROGBITS, SHF_ALLOC, .alignment = 1};
    uint32_t unused = 0;
    *table = (hp_table){.writer = writer};
    HP_TRY(hp_write_section(writer, entries, &table->entries));
    HP_TRY(hp_write_section(writer, texts, &table->texts));
    HP_TRY(hp_write_section(writer, (hp_new_section){".note.GNU-stack", .type = SHT_PROGBITS},
                            &unused));
    HP_TRY(hp_write_symbol(writer, (hp_new_symbol){"", STT_SECTION, .section = table->texts},
                           &table->texts_symbol));
    HP_TRY(hp_table_describe(table, metadata));
    return hp_table_add(table,
                        (hp_entry){HOTPATCH_OP_BUILD, metadata->module, .text = target->build_id});
}

const char *hp_address_place(hp_arena *arena, const char *module, uint64_t address) {
    return hp_format(arena, "%s:0x%" PRIx64, module, address);
}

hp_error *hp_table_pin(hp_table *table, const char *module, const hp_image *target, hp_range code) {
    hp_arena *arena = table->writer->arena;
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(target, code.start, &available);
    size_t size = hp_min(hp_min(hp_size(code), PINNED_BYTES), available);
    if (!bytes || !size)
        return NULL;
    return hp_table_add(table, (hp_entry){HOTPATCH_OP_ORIGINAL,
                                          hp_address_place(arena, module, code.start),
                                          .text = hp_hex(arena, bytes, size, "")});
}
