#include "client/ctl/output.h"

#include "client/ctl/limits.h"
#include "client/ctl/patches.h"
#include "client/ctl/status.h"
#include "client/ctl/table.h"
#include "client/ctl/targets.h"
#include "client/ctl/updates.h"
#include "proto/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void output_line(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    char *escaped = proto_escape(text, NULL);
    puts(escaped ? escaped : "");
    free(escaped);
    free(text);
}

void output_remark(const char *label, const char *text) {
    char *start = proto_escape(label, NULL);
    char *rest = proto_escape(text ? text : "", "\n  ");
    fflush(stdout);
    if (start && rest)
        fprintf(stderr, "hotpatchctl: %s%s\n", start, rest);
    free(start);
    free(rest);
}

json_t *output_first_line(const char *text) {
    return json_stringn(text, strcspn(text, "\n"));
}

json_t *output_joined(const json_t *texts) {
    json_t *all = json_string("");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        json_t *longer = json_sprintf("%s%s%s", json_string_value(all), i ? ", " : "",
                                      json_string_value(json_array_get(texts, i)));
        json_decref(all);
        all = longer;
    }
    return all;
}

static void print_runtime_change(const command *request, const json_t *change) {
    static const table_column columns[] = {
        {"PLACE", "place"}, {"KIND", "kind"}, {"NOW", "after"}, {"LOADER", "loader"}, {0}};
    if (json_object_get(change, "dryRun") == json_true())
        output_line("dry run: %s would be %s %d (%s), by the JVM", text_of(change, "name"),
                    request->done, request->pid, text_of(change, "command"));
    else
        output_line("%s %s %d (%s): the JVM took %.2f ms", text_of(change, "name"), request->done,
                    request->pid, text_of(change, "command"),
                    (double)number_of(change, "windowMicroseconds") / 1000);
    table_print("  ", columns, json_object_get(change, "sites"));
}

static void print_change(const command *request, const json_t *change) {
    static const table_column columns[] = {{"PLACE", "place"},     {"KIND", "kind"},
                                           {"ADDRESS", "address"}, {"SEQUENCE", "sequence"},
                                           {"NOW", "after"},       {0}};
    const json_t *sites = json_object_get(change, "sites");
    const char *name = text_of(change, "name");
    const char *process = text_of(change, "command");
    bool stopped = json_is_true(json_object_get(change, "threadsStopped"));
    json_int_t threads = number_of(change, "threads");
    if (!json_is_true(json_object_get(change, "changed"))) {
        const char *state = strcmp(request->verb, "revert") == 0 ? "not " : "already ";
        output_line("%s is %sapplied to %d (%s); nothing changed", *name ? name : "no patch",
                    *name ? state : "", request->pid, process);
    } else if (json_object_get(change, "byRuntime")) {
        print_runtime_change(request, change);
    } else if (json_is_true(json_object_get(change, "dryRun"))) {
        output_line("dry run: %s would be %s %d (%s), %s", name, request->done, request->pid,
                    process, stopped ? "with its threads stopped" : "without stopping its threads");
        for (size_t i = 0; i < json_array_size(sites); i++) {
            const json_t *site = json_array_get(sites, i);
            output_line("  %s (%s at %s, %s)", text_of(site, "place"), text_of(site, "kind"),
                        text_of(site, "address"), text_of(site, "sequence"));
            output_line("    before: %s  %s", text_of(site, "beforeBytes"),
                        text_of(site, "before"));
            output_line("    after:  %s  %s", text_of(site, "afterBytes"), text_of(site, "after"));
        }
    } else {
        if (stopped)
            output_line("%s %s %d (%s): %lld thread%s stopped, pause %.2f ms", name, request->done,
                        request->pid, process, threads, threads == 1 ? "" : "s",
                        (double)number_of(change, "pauseMicroseconds") / 1000);
        else
            output_line("%s %s %d (%s): threads not stopped, one borrowed for %.2f ms", name,
                        request->done, request->pid, process,
                        (double)number_of(change, "windowMicroseconds") / 1000);
        table_print("  ", columns, sites);
    }
}

const json_t *output_module(const json_t *patch, size_t index) {
    const json_t *modules = json_object_get(patch, "modules");
    if (json_array_size(modules))
        return json_array_get(modules, index);
    return index || !*text_of(patch, "buildId") ? NULL : patch;
}

bool output_is_for_jvms(const json_t *patch) {
    return strcmp(text_of(patch, "buildId"), "java") == 0;
}

static void print_labelled(const char *label, const json_t *texts) {
    for (size_t i = 0; i < json_array_size(texts); i++)
        output_line("%-12s %s", i ? "" : label, json_string_value(json_array_get(texts, i)));
}

static void print_origin(const json_t *patch) {
    const json_t *provenance = json_object_get(patch, "provenance");
    if (*text_of(patch, "signedBy"))
        output_line("signed by:   %s", text_of(patch, "signedBy"));
    if (*text_of(provenance, "author"))
        output_line("built by:    %s", text_of(provenance, "author"));
    print_labelled("built from:", json_object_get(provenance, "sources"));
    print_labelled("compiler:", json_object_get(provenance, "compilers"));
    if (*text_of(provenance, "tool"))
        output_line("built with:  %s", text_of(provenance, "tool"));
}

static void print_contents(const json_t *patch) {
    static const table_column columns[] = {
        {"PLACE", "place"}, {"KIND", "kind"}, {"VALUE", "value"}, {"FOR", "loader"}, {0}};
    output_line("name:        %s", text_of(patch, "name"));
    if (*text_of(patch, "description"))
        output_line("description: %s", text_of(patch, "description"));
    print_labelled("fixes:", json_object_get(patch, "cves"));
    print_labelled("contains:", json_object_get(patch, "fixes"));
    print_labelled("stays open:", json_object_get(patch, "openFixes"));
    if (output_is_for_jvms(patch))
        output_line("for:         every JVM");
    for (size_t i = 0; !output_is_for_jvms(patch) && output_module(patch, i); i++)
        output_line("%-12s %s, build %s",
                    i ? "" : "pinned to:", text_of(output_module(patch, i), "module"),
                    text_of(output_module(patch, i), "buildId"));
    if (*text_of(patch, "architecture"))
        output_line("machine:     %s", text_of(patch, "architecture"));
    output_line("sha256:      %s", text_of(patch, "hash"));
    print_origin(patch);
    print_labelled("needs:", json_object_get(patch, "imports"));
    putchar('\n');
    table_print("", columns, json_object_get(patch, "sites"));
}

static void print_java_methods(const json_t *symbols) {
    static const table_column columns[] = {{"ENTRY", "verifiedEntry"},
                                           {"SIZE", "size"},
                                           {"TIER", "tier"},
                                           {"CURRENT", "current"},
                                           {"PLACE", "place"},
                                           {"MAY BE INLINED IN", "inlinedBy"},
                                           {0}};
    json_t *rows = json_deep_copy(symbols);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        bool is_current = json_object_get(row, "current") == json_true();
        if (!json_object_get(row, "tier")) {
            bool is_class = strcmp(text_of(row, "kind"), "java-class") == 0;
            json_object_set_new(row, "tier", json_string(is_class ? "loaded" : "interpreted"));
            json_object_del(row, "size");
            continue;
        }
        json_object_set_new(row, "current", json_string(is_current ? "yes" : "no"));
        json_object_set_new(row, "inlinedBy", output_joined(json_object_get(row, "inlinedBy")));
    }
    table_print("", columns, rows);
    json_decref(rows);
}

static void print_lines(const json_t *lines) {
    static const table_column columns[] = {{"PLACE", "place"},  {"INSTRUCTION", "instruction"},
                                           {"SITE", "kinds"},   {"PATCH", "patch"},
                                           {"WAS", "original"}, {0}};
    json_t *rows = json_deep_copy(lines);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        json_object_set_new(row, "kinds", output_joined(json_object_get(row, "kinds")));
    }
    table_print("", columns, rows);
    json_decref(rows);
}

static void print_result(const command *request, const json_t *result) {
    static const table_column symbol_columns[] = {
        {"ADDRESS", "address"}, {"SIZE", "size"}, {"KIND", "kind"}, {"PLACE", "place"}, {0}};
    static const table_column site_columns[] = {{"PLACE", "place"},
                                                {"KIND", "kind"},
                                                {"INSTRUCTION", "before"},
                                                {"VALUE", "value"},
                                                {"SEQUENCE", "sequence"},
                                                {"TESTS", "comparison"},
                                                {0}};
    static const table_column value_columns[] = {
        {"PLACE", "place"}, {"MEMBER", "member"}, {"TYPE", "type"}, {"VALUE", "value"}, {0}};
    const json_t *processes = json_object_get(result, "processes");
    const json_t *symbols = json_object_get(result, "symbols");
    const json_t *rows = symbols ? symbols : json_object_get(result, "sites");
    if (json_object_get(result, "change"))
        print_change(request, json_object_get(result, "change"));
    else if (json_object_get(result, "patch"))
        print_contents(json_object_get(result, "patch"));
    else if (processes)
        (strcmp(request->verb, "verify") == 0 ? patches_print_verified : patches_print)(request,
                                                                                        processes);
    else if (json_object_get(result, "values"))
        table_print("", value_columns, json_object_get(result, "values"));
    else if (json_object_get(result, "lines"))
        print_lines(json_object_get(result, "lines"));
    else if (strncmp(text_of(json_array_get(symbols, 0), "kind"), "java", 4) == 0)
        print_java_methods(symbols);
    else if (json_array_size(rows))
        table_print("", symbols ? symbol_columns : site_columns, rows);
    else if (rows)
        output_remark("", symbols ? "no symbol matches" : "no site found");
}

static void print_results(const command *request, const json_t *result) {
    const json_t *results = json_object_get(result, "results");
    const json_t *processes = json_object_get(result, "processes");
    if (strcmp(request->verb, "list") == 0 &&
        (json_array_size(processes) || !*text_of(result, "message")))
        patches_print(request, processes);
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *row = json_array_get(results, i);
        if (!json_object_get(row, "symbols") && !json_object_get(row, "sites") &&
            !json_object_get(row, "values") && !json_object_get(row, "lines"))
            continue;
        output_line("%lld (%s):", number_of(row, "pid"), text_of(row, "command"));
        print_result(request, row);
    }
    targets_print(request, result);
}

static void print_error(const command *request, const json_t *reply, int exit_code) {
    const json_t *details = json_object_get(reply, "parameters");
    const char *process = text_of(details, "command");
    const char *message = text_of(details, "message");
    char target[160] = "";
    char label[640] = "";
    char *other = *message ? NULL : json_dumps(reply, JSON_COMPACT);
    if (request->pid && exit_code != EXIT_USAGE)
        snprintf(target, sizeof target, *process ? "%d (%.64s)" : "%d%s", request->pid, process);
    if (*target && request->done && request->subject &&
        !strstr(message, "what state the process is in"))
        snprintf(label, sizeof label, "%.255s was not %s %s: ", request->subject, request->done,
                 target);
    else if (*target)
        snprintf(label, sizeof label, "%s: ", target);
    output_remark(label, other ? other : message);
    free(other);
    if (exit_code == EXIT_USAGE)
        fputs("  Try hotpatchctl --help.\n", stderr);
    if (exit_code == EXIT_BUSY && strstr(message, "stayed in use") &&
        !strstr(message, "could not be tidied"))
        fprintf(stderr, "  The process is unchanged. Retry with a longer --timeout%s.\n",
                json_object_get(json_object_get(request->parameters, "options"), "immediate")
                    ? ""
                    : ", or let running calls finish in the\n  old code with --immediate");
}

static bool has_text(const json_t *object, const char *key, const json_t *text) {
    const json_t *list = json_object_get(object, key);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), text))
            return true;
    return false;
}

/* A note about a process is given with its first patch. A dry run and --verbose give all. */
static bool is_known(const command *request, const json_t *result, const json_t *notice) {
    const json_t *options = json_object_get(request->parameters, "options");
    const json_t *results = json_object_get(result, "results");
    bool is_repeated = has_text(result, "repeatedNotices", notice);
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *row = json_array_get(results, i);
        if (has_text(row, "repeatedNotices", notice))
            is_repeated = true;
        else if (has_text(row, "notices", notice))
            return false;
    }
    return is_repeated && !json_object_get(options, "dryRun") &&
           !json_object_get(options, "verbose");
}

void output_reply(const command *request, const json_t *reply, int exit_code) {
    if (request->wants_json) {
        json_dumpf(reply, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
        return;
    }
    const json_t *result = json_object_get(reply, "parameters");
    const json_t *notices = json_object_get(result, "notices");
    if (updates_concern(request, result))
        updates_print(request, result);
    else if (json_object_get(result, "results"))
        print_results(request, result);
    else if (json_object_get(result, "exposed") && json_object_get(result, "patches"))
        (json_object_get(request->local, "prometheus") ? status_print_metrics
                                                       : status_print)(result);
    else
        print_result(request, result);
    limits_print_deadline(request, result);
    if (exit_code && exit_code != EXIT_EXPOSED)
        print_error(request, reply, exit_code);
    for (size_t i = 0; i < json_array_size(notices); i++)
        if (!is_known(request, result, json_array_get(notices, i)))
            output_remark("note: ", json_string_value(json_array_get(notices, i)));
}
