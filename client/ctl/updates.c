#include "client/ctl/updates.h"

#include "client/ctl/output.h"
#include "client/ctl/selector.h"
#include "client/ctl/status.h"
#include "client/ctl/table.h"

#include <string.h>

static const char *const states[] = {"stale", "partly upgraded", "upgraded", "unknown"};

static bool has_text(const json_t *object, const char *key, const char *text) {
    return strcmp(text_of(object, key), text) == 0;
}

static json_t *package_of(const json_t *module) {
    if (!*text_of(module, "package"))
        return json_string("");
    return json_sprintf("%s %s%s%s", text_of(module, "package"), text_of(module, "version"),
                        *text_of(module, "version") ? " -> " : "-> ",
                        text_of(module, "newVersion"));
}

static json_t *detail_of(const json_t *module) {
    const json_t *open = json_object_get(module, "openFixes");
    if (*text_of(module, "message") || !json_array_size(open))
        return output_first_line(text_of(module, "message"));
    json_t *names = output_joined(open);
    json_t *detail = json_sprintf("restart for %s", json_string_value(names));
    json_decref(names);
    return detail;
}

static json_t *result_of(const json_t *result, const json_t *module) {
    const char *state = text_of(module, "state");
    if (has_text(module, "outcome", "unchanged"))
        return json_sprintf("already %s", state);
    if (has_text(module, "outcome", "done"))
        return json_sprintf(
            "%s%s", json_is_true(json_object_get(result, "dryRun")) ? "would be " : "", state);
    if (has_text(module, "outcome", "busy"))
        return json_string("try again");
    if (!has_text(module, "outcome", "refused"))
        return json_string(*text_of(module, "outcome") ? text_of(module, "outcome") : state);
    return json_string(json_array_size(json_object_get(module, "missingDebugInfo"))
                           ? "debug files needed"
                           : "restart needed");
}

/* A process without modules could not be examined, and stands for itself. */
static void print_table(const json_t *result, const json_t *processes, const char *title) {
    const table_column columns[] = {
        {"PID", "pid"},         {"COMMAND", "command"}, {"UNIT", "unit"},     {"MODULE", "module"},
        {"PACKAGE", "package"}, {title, "result"},      {"DETAIL", "detail"}, {0}};
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        const json_t *modules = json_object_get(process, "modules");
        bool is_contained = json_is_true(json_object_get(process, "inContainer"));
        for (size_t j = 0; !j || j < json_array_size(modules); j++) {
            const json_t *module = json_array_size(modules) ? json_array_get(modules, j) : process;
            json_array_append_new(
                rows, json_pack("{s:I,s:o,s:s,s:s,s:o,s:o,s:o}", "pid", number_of(process, "pid"),
                                "command",
                                json_sprintf("%s%s", text_of(process, "command"),
                                             is_contained ? " (container)" : ""),
                                "unit", text_of(process, "unit"), "module",
                                basename(text_of(module, "path")), "package", package_of(module),
                                "result", result_of(result, module), "detail", detail_of(module)));
        }
    }
    table_print("", columns, rows);
    json_decref(rows);
}

/* Many processes have the same to be said about a module. */
static void remark_once(json_t *said, const json_t *module, const char *kind, const char *text) {
    json_t *label = json_sprintf("%s: %s", text_of(module, "path"), kind);
    json_t *key = json_sprintf("%s%s", json_string_value(label), text);
    if (!json_object_get(said, json_string_value(key)))
        output_remark(json_string_value(label), text);
    json_object_set_new(said, json_string_value(key), json_true());
    json_decref(key);
    json_decref(label);
}

/* A row has only a message's first line. */
static void explain(const json_t *processes) {
    json_t *said = json_object();
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *modules = json_object_get(json_array_get(processes, i), "modules");
        for (size_t j = 0; j < json_array_size(modules); j++) {
            const json_t *module = json_array_get(modules, j);
            const json_t *warnings = json_object_get(module, "warnings");
            if (strchr(text_of(module, "message"), '\n'))
                remark_once(said, module, "", text_of(module, "message"));
            for (size_t k = 0; has_text(module, "outcome", "done") && k < json_array_size(warnings);
                 k++)
                if (json_is_string(json_array_get(warnings, k)))
                    remark_once(said, module,
                                "warning: ", json_string_value(json_array_get(warnings, k)));
        }
    }
    json_decref(said);
}

/* Counts the processes for each set of labels, so that no series is tied to a process ID. */
static void print_module_metrics(const json_t *processes) {
    static const char *const labels[] = {"module", "package", "unit", "state"};
    json_t *series = json_object();
    const char *key = NULL;
    json_t *one = NULL;
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        const json_t *modules = json_object_get(process, "modules");
        for (size_t j = 0; j < json_array_size(modules); j++) {
            const json_t *module = json_array_get(modules, j);
            json_t *values =
                json_pack("[s,s,s,s]", text_of(module, "path"), text_of(module, "package"),
                          text_of(process, "unit"), text_of(module, "state"));
            json_t *name = output_joined(values);
            json_int_t count = number_of(json_object_get(series, json_string_value(name)), "count");
            json_object_set_new(series, json_string_value(name),
                                json_pack("{s:o,s:I}", "values", values, "count", count + 1));
            json_decref(name);
        }
    }
    puts("# HELP hotpatch_replaced_module_processes Processes that run a replaced module.\n"
         "# TYPE hotpatch_replaced_module_processes gauge");
    json_object_foreach (series, key, one) {
        for (size_t i = 0; i < sizeof labels / sizeof *labels; i++)
            status_print_label(
                i ? "," : "hotpatch_replaced_module_processes{", labels[i],
                json_string_value(json_array_get(json_object_get(one, "values"), i)));
        printf("} %lld\n", number_of(one, "count"));
    }
    json_decref(series);
}

static void print_metrics(const json_t *processes) {
    puts("# HELP hotpatch_stale_processes Processes that run a replaced file, by state.\n"
         "# TYPE hotpatch_stale_processes gauge");
    for (size_t i = 0; i < sizeof states / sizeof *states; i++) {
        size_t count = 0;
        for (size_t j = 0; j < json_array_size(processes); j++)
            count += has_text(json_array_get(processes, j), "state", states[i]);
        printf("hotpatch_stale_processes{state=\"%s\"} %zu\n", states[i], count);
    }
    print_module_metrics(processes);
}

static void print_line(json_int_t exposed) {
    if (exposed)
        output_line("hotpatch: %lld process%s replaced code; see `hotpatchctl stale` and "
                    "`hotpatchctl upgrade --all`",
                    exposed, exposed == 1 ? " still runs" : "es still run");
}

bool updates_concern(const command *request, const json_t *result) {
    return (json_object_get(result, "results") && strcmp(request->verb, "upgrade") == 0) ||
           (json_object_get(result, "exposed") && strcmp(request->verb, "stale") == 0);
}

void updates_print(const command *request, const json_t *result) {
    bool is_upgrade = strcmp(request->verb, "upgrade") == 0;
    const json_t *processes = json_object_get(result, is_upgrade ? "results" : "processes");
    if (json_object_get(request->local, "prometheus"))
        print_metrics(processes);
    else if (json_object_get(request->parameters, "withoutVersions"))
        print_line(number_of(result, "exposed"));
    else if (json_array_size(processes))
        print_table(result, processes, is_upgrade ? "RESULT" : "STATE");
    else if (request->pid)
        output_line("%d runs no file that has been replaced", request->pid);
    else
        output_line("no process%s runs a file that has been replaced",
                    selector_narrows(request) ? " among these" : " that you may see");
    explain(processes);
}
