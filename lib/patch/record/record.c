/* Finds, reads and writes the records in a target. A header is the first thing in an anonymous
 * read-execute mapping. The patch's writable pages lie just below, so the kernel never merges that
 * mapping with a lower one. */
#include "patch/record/record.h"

#include "patch/record/dependencies.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

bool hp_site_is_mapped(const hp_process *process, const hp_site *site) {
    const hp_mapping *mapping = hp_mapping_at(process, site->address);
    return mapping && mapping->inode == site->inode && !mapping->is_shared &&
           !(site->flags & (HP_SITE_EVICTED | HP_SITE_UNLOADED));
}

hp_error *hp_record_refresh(const hp_process *process, hp_record *record) {
    uint8_t chosen = 0;
    uint64_t mark = 0;
    HP_TRY(hp_read(process, record->header.region.start, &record->control, sizeof record->control));
    if (hp_read_some(process, record->control.selector, &chosen, 1) != 1) {
        HP_TRY(hp_process_check(process));
        return hp_fail(HOTPATCH_DRIFT, "the switch of %s has been overwritten",
                       record->header.name.text);
    }
    hp_read_some(process, record->header.workspace.start, &mark, sizeof mark);
    record->is_on = record->is_wanted = chosen != 0;
    record->has_stale_stub = mark != 0;
    return NULL;
}

hp_error *hp_check_header(const hp_header *header, hp_range mapping, uint64_t *budget,
                          bool *is_record) {
    if (memcmp(header->magic, "HOTPATCH", sizeof header->magic) != 0 ||
        header->address != mapping.start)
        return NULL;
    if (header->version == 0 || header->version > HP_RECORD_VERSION)
        return hp_refuse(
            "it holds a patch record of version %u, and this release reads up to version %u; "
            "use a newer hotpatch",
            header->version, HP_RECORD_VERSION);
    if (header->site_count == 0) /* a rewrite was cut short */
        return NULL;
    if (!hp_covers(mapping, header->body) || !hp_covers(mapping, header->workspace) ||
        hp_size(header->body) > *budget)
        return hp_fail(HOTPATCH_DRIFT, "the patch record at %#" PRIx64 " is damaged",
                       header->address);
    *budget -= hp_size(header->body);
    *is_record = true;
    return NULL;
}

static hp_error *read_one(hp_process *process, const hp_mapping *mapping, uint64_t *budget,
                          hp_records *records) {
    hp_header header;
    bool is_record = false;
    if (hp_read_some(process, mapping->range.start, &header, sizeof header) == sizeof header)
        HP_TRY(hp_check_header(&header, mapping->range, budget, &is_record));
    if (!is_record)
        return NULL;
    uint8_t *body = NULL;
    hp_record *record = NULL;
    HP_NEW(process->arena, body, hp_size(header.body));
    HP_NEW(process->arena, record, 1);
    HP_TRY(hp_read(process, header.body.start, body, hp_size(header.body)));
    HP_TRY(hp_record_decode(process->arena, &header, body, record));
    HP_TRY(hp_record_refresh(process, record));
    hp_find_lost_dependencies(process, record);
    HP_PUSH(process->arena, records, record);
    return NULL;
}

static int compare_orders(const void *a, const void *b) {
    return hp_compare((*(hp_record *const *)a)->header.status.order,
                      (*(hp_record *const *)b)->header.status.order);
}

void hp_sort_records(hp_records *records) {
    HP_SORT(records, compare_orders);
}

hp_error *hp_records_read(hp_process *process, hp_records *records) {
    uint64_t budget = HP_MAX_RECORD_BYTES;
    *records = (hp_records){0};
    HP_EACH (mapping, &process->mappings)
        if (mapping->protection == (PROT_READ | PROT_EXEC) && !mapping->inode &&
            !mapping->is_shared)
            HP_TRY(read_one(process, mapping, &budget, records));
    hp_sort_records(records);
    return NULL;
}

hp_error *hp_record_write(const hp_process *process, const hp_record *record) {
    HP_SCRATCH(scratch);
    hp_header header;
    hp_buffer body;
    HP_TRY(hp_record_encode(&scratch, record, &header, &body));
    if (header.body.end > header.workspace.start)
        return hp_fail(HOTPATCH_FAILED, "the patch's record has outgrown its room");
    /* A header without sites is ignored, so a kill here leaves no record with half a body. */
    hp_header empty = header;
    empty.site_count = 0;
    HP_TRY(hp_write_verified(process, header.address, &empty, sizeof empty));
    HP_TRY(hp_write_verified(process, header.body.start, body.bytes, body.size));
    return hp_write_verified(process, header.address, &header, sizeof header);
}

hp_error *hp_record_write_status(const hp_process *process, const hp_record *record) {
    return hp_write_verified(process, record->header.address + offsetof(hp_header, status),
                             &record->header.status, sizeof(hp_status));
}

hp_error *hp_record_write_original(const hp_process *process, const hp_record *record,
                                   const hp_site *site) {
    uint64_t stored =
        record->header.body.start + (uint64_t)(site - record->sites.items) * sizeof *site;
    return hp_write_verified(process, stored + offsetof(hp_site, original), site->original,
                             sizeof site->original);
}

hp_error *hp_planned_memory(hp_arena *arena, const hp_records *records, hp_ranges *ranges) {
    HP_EACH (entry, records) {
        const hp_record *record = *entry;
        for (size_t i = 0; record->is_wanted && !record->is_on && i < record->sealed.count; i++)
            HP_PUSH(arena, ranges, i ? record->sealed.items[i].range : record->header.region);
    }
    return NULL;
}
