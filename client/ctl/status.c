#include "client/ctl/status.h"

#include "client/ctl/limits.h"
#include "client/ctl/output.h"
#include "client/ctl/patches.h"
#include "client/ctl/table.h"
#include "proto/text.h"

#include <stdlib.h>
#include <string.h>

static const char *const states[] = {"patched", "pending", "failed",   "drifted",  "reverted",
                                     "hidden",  "unknown", "excluded", "suspended"};

enum {
    STATE_COUNT = sizeof states / sizeof *states
};

static size_t count_in(const json_t *patch, const char *state) {
    const json_t *processes = json_object_get(patch, "processes");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(processes); i++)
        count += strcmp(text_of(json_array_get(processes, i), "state"), state) == 0;
    return count;
}

static size_t count_exposed(const json_t *patch) {
    return json_array_size(json_object_get(patch, "processes")) - count_in(patch, "patched") -
           count_in(patch, "excluded");
}

static json_t *detail_of(const json_t *process) {
    json_t *cause = output_first_line(text_of(process, "message"));
    json_int_t tries = number_of(process, "tries");
    if (!tries)
        return cause;
    json_t *detail = json_sprintf(
        "%s (%s after %lld %s)", json_string_value(cause),
        json_object_get(process, "willRetry") == json_true() ? "still trying" : "given up", tries,
        tries == 1 ? "try" : "tries");
    json_decref(cause);
    return detail;
}

static void print_patch(const json_t *patch) {
    static const table_column columns[] = {
        {"PID", "pid"}, {"COMMAND", "command"}, {"STATE", "state"}, {"DETAIL", "detail"}, {0}};
    const char *description = text_of(patch, "description");
    json_t *cves = output_joined(json_object_get(patch, "cves"));
    json_t *open = output_joined(json_object_get(patch, "openFixes"));
    json_t *rows = json_deep_copy(json_object_get(patch, "processes"));
    output_line("%s%s%s", text_of(patch, "name"), *description ? ": " : "", description);
    if (json_string_length(cves))
        output_line("  fixes %s", json_string_value(cves));
    if (json_string_length(open))
        output_line("  leaves open %s", json_string_value(open));
    if (output_is_for_jvms(patch))
        output_line("  for every JVM");
    for (size_t i = 0; !output_is_for_jvms(patch) && output_module(patch, i); i++)
        output_line("  for %s, build %s", text_of(output_module(patch, i), "module"),
                    text_of(output_module(patch, i), "buildId"));
    limits_print_patch(patch);
    if (count_in(patch, "excluded"))
        output_line("  %zu patched, %zu exposed, %zu excluded and so not patched",
                    count_in(patch, "patched"), count_exposed(patch), count_in(patch, "excluded"));
    else if (json_array_size(rows))
        output_line("  %zu patched, %zu exposed", count_in(patch, "patched"), count_exposed(patch));
    else
        output_line(output_is_for_jvms(patch) ? "  no JVM that it is for is running"
                                              : "  no process runs that build");
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set_new(json_array_get(rows, i), "detail", detail_of(json_array_get(rows, i)));
    table_print("  ", columns, rows);
    json_decref(rows);
    json_decref(open);
    json_decref(cves);
}

void status_print(const json_t *result) {
    const json_t *patches = json_object_get(result, "patches");
    if (!json_array_size(patches))
        output_line("no patch is installed");
    for (size_t i = 0; i < json_array_size(patches); i++) {
        if (i)
            putchar('\n');
        print_patch(json_array_get(patches, i));
    }
    limits_print_expiries(json_object_get(result, "expiries"));
}

void status_print_label(const char *before, const char *name, const char *value) {
    char *plain = proto_escape(value, NULL);
    printf("%s%s=\"", before, name);
    for (const char *at = plain; at && *at; at++)
        printf(*at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    putchar('"');
    free(plain);
}

static void begin_sample(const char *metric, const json_t *patch) {
    fputs(metric, stdout);
    status_print_label("{", "patch", text_of(patch, "name"));
}

static void print_info(const char *metric, const json_t *patch) {
    for (size_t i = 0; output_module(patch, i); i++) {
        const json_t *module = output_module(patch, i);
        json_t *cves = output_joined(json_object_get(module, "cves"));
        begin_sample(metric, patch);
        status_print_label(",", "module", text_of(module, "module"));
        status_print_label(",", "build_id", text_of(module, "buildId"));
        status_print_label(",", "hash", text_of(patch, "hash"));
        status_print_label(",", "cves", json_string_value(cves));
        puts("} 1");
        json_decref(cves);
    }
}

static void print_states(const char *metric, const json_t *patch) {
    for (size_t i = 0; i < STATE_COUNT; i++) {
        begin_sample(metric, patch);
        printf(",state=\"%s\"} %zu\n", states[i], count_in(patch, states[i]));
    }
}

static void print_exposed(const char *metric, const json_t *patch) {
    begin_sample(metric, patch);
    printf("} %zu\n", count_exposed(patch));
}

static void print_open(const char *metric, const json_t *patch) {
    const json_t *open = json_object_get(patch, "openFixes");
    for (size_t i = 0; i < json_array_size(open); i++) {
        begin_sample(metric, patch);
        status_print_label(",", "fix", json_string_value(json_array_get(open, i)));
        puts("} 1");
    }
}

static void print_suspensions(const char *metric, const json_t *patch) {
    begin_sample(metric, patch);
    printf("} %zu\n", json_array_size(json_object_get(patch, "suspensions")));
}

static void print_calls(const json_t *patches) {
    static const char metric[] = "hotpatch_calls_total";
    printf("# HELP %s Calls through a site of an installed patch.\n# TYPE %s counter\n", metric,
           metric);
    for (size_t i = 0; i < json_array_size(patches); i++) {
        const json_t *patch = json_array_get(patches, i);
        const json_t *processes = json_object_get(patch, "processes");
        for (size_t j = 0; j < json_array_size(processes); j++)
            patches_print_calls(metric, text_of(patch, "name"),
                                number_of(json_array_get(processes, j), "pid"),
                                json_object_get(json_array_get(processes, j), "sites"));
    }
}

void status_print_metrics(const json_t *result) {
    static const struct {
        const char *name, *help;
        void (*print)(const char *metric, const json_t *patch);
    } metrics[] = {
        {"hotpatch_patch_info", "An installed patch.", print_info},
        {"hotpatch_processes", "Processes that run the patch's build, by state.", print_states},
        {"hotpatch_exposed_processes", "Those of them that are neither patched nor excluded.",
         print_exposed},
        {"hotpatch_suspensions", "Programs that the patch is kept out of, since they crashed.",
         print_suspensions},
        {"hotpatch_open_fix", "A CVE or a fix that the patch leaves out.", print_open},
    };
    const json_t *patches = json_object_get(result, "patches");
    printf("# HELP hotpatch_installed_patches Patches in the store.\n"
           "# TYPE hotpatch_installed_patches gauge\nhotpatch_installed_patches %zu\n",
           json_array_size(patches));
    printf("# HELP hotpatch_overdue_changes Changes that outlast their time limit, one for each "
           "process.\n"
           "# TYPE hotpatch_overdue_changes gauge\nhotpatch_overdue_changes %lld\n",
           number_of(result, "overdue"));
    for (size_t i = 0; i < sizeof metrics / sizeof *metrics; i++) {
        printf("# HELP %s %s\n# TYPE %s gauge\n", metrics[i].name, metrics[i].help,
               metrics[i].name);
        for (size_t j = 0; j < json_array_size(patches); j++)
            metrics[i].print(metrics[i].name, json_array_get(patches, j));
    }
    print_calls(patches);
}
