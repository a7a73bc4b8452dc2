#include "daemon/encode.h"

#include "proto/text.h"

#include <inttypes.h>

static json_t *address_of(uint64_t address) {
    return json_sprintf("0x%" PRIx64, address);
}

json_t *encode_texts(const hotpatch_text *texts) {
    json_t *list = json_array();
    for (; texts; texts = texts->next)
        json_array_append_new(list, proto_string(texts->text));
    return list;
}

static json_t *with_extras(json_t *encoded, const hotpatch_site *site) {
    if (site->comparison)
        json_object_set_new(encoded, "comparison", proto_string(site->comparison));
    if (site->is_counted)
        json_object_set_new(encoded, "calls", json_integer((json_int_t)(site->calls & INT64_MAX)));
    return encoded;
}

json_t *encode_sites(const hotpatch_site *sites) {
    json_t *list = json_array();
    for (const hotpatch_site *site = sites; site; site = site->next)
        json_array_append_new(
            list,
            with_extras(json_pack("{s:o,s:s,s:o*,s:o*,s:s*,s:o*,s:o*,s:s*,s:s*,s:o*}", "place",
                                  proto_string(site->place), "kind", site->kind, "address",
                                  site->address ? address_of(site->address) : NULL, "value",
                                  proto_string(site->value), "sequence", site->sequence, "before",
                                  proto_string(site->before), "after", proto_string(site->after),
                                  "beforeBytes", site->before_bytes, "afterBytes",
                                  site->after_bytes, "loader", proto_string(site->loader)),
                        site));
    return list;
}

static json_t *encode_modules(const hotpatch_patch *patch) {
    json_t *list = json_array();
    for (const hotpatch_patch *one = patch->modules ? patch->modules : patch; one; one = one->next)
        json_array_append_new(
            list, json_pack("{s:o,s:o,s:o,s:o*}", "module", proto_string(one->module), "buildId",
                            proto_string(one->build_id), "cves", encode_texts(one->cves), "marks",
                            proto_string(one->marks)));
    return list;
}

/* Each is left out where it says nothing, so that a released patch reads as it did. */
static json_t *with_fixes(json_t *encoded, const hotpatch_patch *patch) {
    if (patch->symbol_file)
        json_object_set_new(encoded, "symbolFile", proto_string(patch->symbol_file));
    if (patch->fixes)
        json_object_set_new(encoded, "fixes", encode_texts(patch->fixes));
    if (patch->open_fixes)
        json_object_set_new(encoded, "openFixes", encode_texts(patch->open_fixes));
    if (!patch->state && (patch->modules || patch->marks))
        json_object_set_new(encoded, "modules", encode_modules(patch));
    return encoded;
}

json_t *encode_patch(const hotpatch_patch *patch) {
    json_t *differences = json_array();
    for (const hotpatch_difference *one = patch->differences; one; one = one->next)
        json_array_append_new(
            differences, json_pack("{s:o,s:o,s:o,s:o}", "place", proto_string(one->place),
                                   "address", address_of(one->address), "expected",
                                   proto_string(one->expected), "found", proto_string(one->found)));
    json_t *encoded = json_pack(
        "{s:o,s:o,s:s,s:s*,s:o*,s:o,s:o,s:o,s:o*,s:o*,s:o}", "name", proto_string(patch->name),
        "description", proto_string(patch->description), "hash", patch->hash, "state", patch->state,
        "appliedAt", patch->state ? json_integer(patch->applied_at) : NULL, "sites",
        encode_sites(patch->sites), "differences", differences, "imports",
        encode_texts(patch->imports), "module", proto_string(patch->module), "buildId",
        proto_string(patch->build_id), "cves", encode_texts(patch->cves));
    return with_fixes(encoded, patch);
}

json_t *encode_process(pid_t pid, const char *command, const hotpatch_patch *patches) {
    json_t *list = json_array();
    for (; patches; patches = patches->next)
        json_array_append_new(list, encode_patch(patches));
    return json_pack("{s:i,s:o,s:o}", "pid", pid, "command", proto_string(command), "patches",
                     list);
}

static json_t *encode_symbol(const hotpatch_symbol *one) {
    json_t *symbol =
        json_pack("{s:o,s:o,s:o,s:s,s:o,s:I}", "place", proto_string(one->place), "name",
                  proto_string(one->name), "module", proto_string(one->module), "kind", one->kind,
                  "address", address_of(one->address), "size", (json_int_t)one->size);
    if (one->verified_entry)
        json_object_update_new(symbol, json_pack("{s:I,s:o,s:b,s:o}", "tier", (json_int_t)one->tier,
                                                 "verifiedEntry", address_of(one->verified_entry),
                                                 "current", one->is_current, "inlinedBy",
                                                 encode_texts(one->inlined_by)));
    return symbol;
}

json_t *encode_symbols(const hotpatch_symbol *symbols) {
    json_t *list = json_array();
    for (; symbols; symbols = symbols->next)
        json_array_append_new(list, encode_symbol(symbols));
    return list;
}

json_t *encode_values(const hotpatch_value *values) {
    json_t *list = json_array();
    for (const hotpatch_value *one = values; one; one = one->next)
        json_array_append_new(
            list, json_pack("{s:o,s:o,s:o*,s:o*,s:o}", "place", proto_string(one->place), "address",
                            address_of(one->address), "member", proto_string(one->member), "type",
                            proto_string(one->type), "value", proto_string(one->value)));
    return list;
}

json_t *encode_lines(const hotpatch_line *lines) {
    json_t *list = json_array();
    for (const hotpatch_line *one = lines; one; one = one->next)
        json_array_append_new(
            list,
            json_pack("{s:o,s:o,s:s,s:o,s:o,s:o*,s:o*}", "place", proto_string(one->place),
                      "address", address_of(one->address), "bytes", one->bytes, "instruction",
                      proto_string(one->instruction), "kinds", encode_texts(one->kinds), "patch",
                      proto_string(one->patch), "original", proto_string(one->original)));
    return list;
}

json_t *encode_change(pid_t pid, const char *command, bool dry_run, const hotpatch_report *report) {
    return json_pack("{s:i,s:o,s:o,s:s*,s:b,s:b,s:b,s:I,s:I,s:I,s:I,s:o,s:o*}", "pid", pid,
                     "command", proto_string(command), "name", proto_string(report->name), "hash",
                     report->hash, "changed", report->changed, "dryRun", dry_run, "threadsStopped",
                     report->threads_stopped, "threads", (json_int_t)report->threads, "attempts",
                     (json_int_t)report->attempts, "pauseMicroseconds",
                     (json_int_t)(report->pause_ns / 1000), "windowMicroseconds",
                     (json_int_t)(report->window_ns / 1000), "sites", encode_sites(report->sites),
                     "byRuntime", report->by_runtime ? json_true() : NULL);
}
