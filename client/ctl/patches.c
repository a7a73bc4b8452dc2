#include "client/ctl/patches.h"

#include "client/ctl/output.h"
#include "client/ctl/status.h"
#include "client/ctl/table.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    MAX_SITES_UNASKED = 20
};

/* NULL unless some site is counted. */
static json_t *total_calls(const json_t *sites) {
    uint64_t total = 0;
    bool is_counted = false;
    for (size_t i = 0; i < json_array_size(sites); i++) {
        is_counted = is_counted || json_object_get(json_array_get(sites, i), "calls");
        total += (uint64_t)number_of(json_array_get(sites, i), "calls");
    }
    return is_counted ? json_integer((json_int_t)(total & INT64_MAX)) : NULL;
}

/* A hop only leads to the padding that holds the site before it. */
static json_t *shown_sites(const json_t *patch) {
    const json_t *all = json_object_get(patch, "sites");
    json_t *sites = json_array();
    for (size_t i = 0; i < json_array_size(all); i++)
        if (strcmp(text_of(json_array_get(all, i), "kind"), "hop") != 0)
            json_array_append(sites, json_array_get(all, i));
    return sites;
}

static json_t *patch_row(const json_t *process, const json_t *patch) {
    char when[32] = "";
    time_t applied = (time_t)number_of(patch, "appliedAt");
    struct tm local;
    if (localtime_r(&applied, &local))
        strftime(when, sizeof when, "%F %T", &local);
    json_t *sites = shown_sites(patch);
    size_t count = json_array_size(sites);
    const json_t *first = json_array_get(sites, 0);
    json_t *row = json_pack(
        "{s:I,s:s,s:s,s:s,s:s,s:o,s:s,s:o*,s:s,s:o}", "pid", number_of(process, "pid"), "command",
        text_of(process, "command"), "name", text_of(patch, "name"), "state",
        text_of(patch, "state"), "since", when, "sites",
        count > 1 ? json_sprintf("%s and %zu more", text_of(first, "place"), count - 1)
                  : json_string(text_of(first, "place")),
        "now", count > 1 ? "" : text_of(first, "value"), "calls", total_calls(sites), "description",
        text_of(patch, "description"), "cves", output_joined(json_object_get(patch, "cves")));
    json_decref(sites);
    return row;
}

static const table_column site_columns[] = {
    {"PLACE", "place"}, {"NOW", "value"}, {"CALLS", "calls"}, {"LOADER", "loader"}, {0}};

/* A Java patch has a site for each loader's copy of a method. */
static bool has_copies(const json_t *patch) {
    return *text_of(json_array_get(json_object_get(patch, "sites"), 0), "loader");
}

/* For a patch whose row cannot tell all. */
static void print_sites(const json_t *patch) {
    json_t *sites = shown_sites(patch);
    json_t *calls = total_calls(sites);
    size_t count = json_array_size(sites);
    if (has_copies(patch) || (count > 1 && (calls || count <= MAX_SITES_UNASKED))) {
        putchar('\n');
        output_line("%s:", text_of(patch, "name"));
        table_print("  ", site_columns, sites);
    }
    json_decref(calls);
    json_decref(sites);
}

static void print_details(const json_t *patches) {
    bool has_files = false;
    for (size_t i = 0; i < json_array_size(patches); i++)
        print_sites(json_array_get(patches, i));
    for (size_t i = 0; i < json_array_size(patches); i++) {
        const char *file = text_of(json_array_get(patches, i), "symbolFile");
        if (*file && !has_files)
            puts("\nIf gdb does not know these patches, tell it:");
        if (*file)
            output_line("  add-symbol-file %s", file);
        has_files = has_files || *file;
    }
}

void patches_print_calls(const char *metric, const char *patch, json_int_t pid,
                         const json_t *sites) {
    for (size_t i = 0; i < json_array_size(sites); i++) {
        const json_t *site = json_array_get(sites, i);
        if (!json_object_get(site, "calls"))
            continue;
        fputs(metric, stdout);
        status_print_label("{", "patch", patch);
        status_print_label(",", "place", text_of(site, "place"));
        /* The modules of a bundle may have places of one name. */
        status_print_label(",", "address", text_of(site, "address"));
        printf(",pid=\"%lld\"} %lld\n", pid, number_of(site, "calls"));
    }
}

static void print_metrics(const json_t *processes) {
    static const char metric[] = "hotpatch_applied_calls_total";
    printf("# HELP %s Calls through a site of an applied patch.\n# TYPE %s counter\n", metric,
           metric);
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        const json_t *patches = json_object_get(process, "patches");
        for (size_t j = 0; j < json_array_size(patches); j++)
            patches_print_calls(metric, text_of(json_array_get(patches, j), "name"),
                                number_of(process, "pid"),
                                json_object_get(json_array_get(patches, j), "sites"));
    }
}

void patches_print(const command *request, const json_t *processes) {
    static const table_column columns[] = {{"PID", "pid"},
                                           {"COMMAND", "command"},
                                           {"PATCH", "name"},
                                           {"STATE", "state"},
                                           {"SINCE", "since"},
                                           {"SITES", "sites"},
                                           {"NOW", "now"},
                                           {"CALLS", "calls"},
                                           {"CVES", "cves"},
                                           {"DESCRIPTION", "description"},
                                           {0}};
    const json_t *first = json_array_get(processes, 0);
    bool is_dumped = json_object_get(request->local, "core");
    if (json_object_get(request->local, "prometheus")) {
        print_metrics(processes);
        return;
    }
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        const json_t *patches = json_object_get(process, "patches");
        for (size_t j = 0; j < json_array_size(patches); j++)
            json_array_append_new(rows, patch_row(process, json_array_get(patches, j)));
    }
    table_print("", columns, rows);
    if (request->pid || is_dumped)
        print_details(json_object_get(first, "patches"));
    if (!json_array_size(rows) && (request->pid || is_dumped))
        output_line("%lld (%s) %s no patches", number_of(first, "pid"), text_of(first, "command"),
                    is_dumped ? "had" : "has");
    else if (!json_array_size(rows))
        output_line(json_array_size(processes) ? "none of these processes has patches"
                                               : "no process that you may see has patches");
    json_decref(rows);
}

/* A Java class has no address. */
static json_t *differences_of(const json_t *patch) {
    json_t *rows = json_deep_copy(json_object_get(patch, "differences"));
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (strcmp(text_of(json_array_get(rows, i), "address"), "0x0") == 0)
            json_object_del(json_array_get(rows, i), "address");
    return rows;
}

void patches_print_verified(const command *request, const json_t *processes) {
    static const table_column columns[] = {{"PLACE", "place"},
                                           {"ADDRESS", "address"},
                                           {"EXPECTED", "expected"},
                                           {"FOUND", "found"},
                                           {0}};
    const json_t *process = json_array_get(processes, 0);
    const json_t *patches = json_object_get(process, "patches");
    if (!json_array_size(patches) && request->subject)
        output_line("%s is not applied to %d (%s)", request->subject, request->pid,
                    text_of(process, "command"));
    else if (!json_array_size(patches))
        patches_print(request, processes);
    for (size_t i = 0; i < json_array_size(patches); i++) {
        const json_t *patch = json_array_get(patches, i);
        size_t sites = json_array_size(json_object_get(patch, "sites"));
        if (strcmp(text_of(patch, "state"), "applied") == 0)
            output_line("%s: intact (%zu site%s and its code match the record)",
                        text_of(patch, "name"), sites, sites == 1 ? "" : "s");
        else
            output_line("%s: %s", text_of(patch, "name"), text_of(patch, "state"));
        json_t *differences = differences_of(patch);
        if (has_copies(patch))
            table_print("  ", site_columns, json_object_get(patch, "sites"));
        table_print("  ", columns, differences);
        json_decref(differences);
    }
}
