#include "client/ctl/targets.h"

#include "client/ctl/output.h"
#include "client/ctl/table.h"

#include <string.h>

static bool is_true(const json_t *object, const char *key) {
    return json_object_get(object, key) == json_true();
}

/* Why a JVM that has taken a patch runs none of its code, or NULL if it does. */
static const char *why_waiting(const json_t *change) {
    const json_t *sites = json_object_get(change, "sites");
    const char *why = NULL;
    for (size_t i = 0; is_true(change, "byRuntime") && i < json_array_size(sites); i++) {
        const json_t *site = json_array_get(sites, i);
        if (strcmp(text_of(site, "after"), "as before") == 0)
            continue;
        if (strcmp(text_of(site, "kind"), "copy") == 0)
            why = text_of(site, "after");
        else if (strcmp(text_of(site, "loader"), "when it is loaded") != 0)
            return NULL;
        else if (!why)
            why = "no class that it is for is loaded";
    }
    return why;
}

static const char *word_for(const command *request, const json_t *row) {
    const char *outcome = text_of(row, "outcome");
    bool reverts = request->done && strncmp(request->done, "reverted", 8) == 0;
    if (strcmp(outcome, "unchanged") == 0)
        return reverts ? "not applied" : "already applied";
    if (strcmp(outcome, "done") != 0)
        return outcome;
    if (number_of(row, "exposed"))
        return "exposed";
    if (!request->done)
        return json_array_size(
                   json_object_get(json_array_get(json_object_get(row, "processes"), 0), "patches"))
                   ? "intact"
                   : "not patched";
    if (is_true(json_object_get(row, "change"), "dryRun"))
        return reverts ? "would be reverted" : "would be applied";
    if (reverts)
        return "reverted";
    return why_waiting(json_object_get(row, "change")) ? "waiting" : "applied";
}

static json_t *detail_of(const json_t *row) {
    const json_t *change = json_object_get(row, "change");
    const json_t *process = json_array_get(json_object_get(row, "processes"), 0);
    if (*text_of(row, "message"))
        return output_first_line(text_of(row, "message"));
    if (number_of(row, "exposed"))
        return json_string(json_array_size(json_object_get(process, "patches"))
                               ? "the patch is unloaded"
                               : "it lacks the patch");
    if (process) {
        size_t count = json_array_size(json_object_get(process, "patches"));
        return json_sprintf("%zu patch%s", count, count == 1 ? "" : "es");
    }
    if (!is_true(change, "changed") || is_true(change, "dryRun"))
        return json_string("");
    if (is_true(change, "byRuntime"))
        return json_string(why_waiting(change) ? why_waiting(change) : "by the JVM");
    return is_true(change, "threadsStopped")
               ? json_sprintf("pause %.2f ms",
                              (double)number_of(change, "pauseMicroseconds") / 1000)
               : json_string("threads not stopped");
}

static void print_rows(const command *request, const json_t *results) {
    static const table_column columns[] = {
        {"PID", "pid"}, {"COMMAND", "command"}, {"RESULT", "result"}, {"DETAIL", "detail"}, {0}};
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *row = json_array_get(results, i);
        json_array_append_new(rows, json_pack("{s:I,s:s,s:s,s:o}", "pid", number_of(row, "pid"),
                                              "command", text_of(row, "command"), "result",
                                              word_for(request, row), "detail", detail_of(row)));
    }
    table_print("", columns, rows);
    json_decref(rows);
}

/* A row shows only a message's first line, so the first failure with a longer one is printed in
 * full. Without rows, every failure is. */
static void explain_failures(const json_t *results, bool has_rows) {
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *row = json_array_get(results, i);
        char label[32];
        if (!*text_of(row, "error") || (has_rows && !strchr(text_of(row, "message"), '\n')))
            continue;
        snprintf(label, sizeof label, "%lld: ", number_of(row, "pid"));
        output_remark(label, text_of(row, "message"));
        if (has_rows)
            return;
    }
}

static void print_store_change(const command *request, const json_t *result, bool has_failures) {
    const char *name = text_of(result, "name");
    bool installs = strcmp(request->verb, "install") == 0;
    const char *rest = "";
    if (installs && !json_array_size(json_object_get(result, "results")))
        rest = "; no process runs its build yet";
    if (!is_true(result, "changed"))
        output_line("%s is %s installed%s", name, installs ? "already" : "not", rest);
    else if (is_true(result, "dryRun"))
        output_line("dry run: %s would be %sed%s", name, request->verb, rest);
    else
        output_line("%s is %s%sed%s", name, !installs && has_failures ? "not wholly " : "",
                    request->verb, rest);
}

/* To find nothing to revert is no error, so a note points out the two likely mistakes. */
static void print_nothing_found(const char *name) {
    output_line("no process that you may see has %s", name ? name : "patches");
    if (name && !name[strspn(name, "0123456789")])
        output_remark("note: ",
                      "--all means all processes; for all patches of one, use --all-patches");
    else if (name && strpbrk(name, "./"))
        output_remark("note: ", "give the patch's name, as `list` shows it, and not its file");
}

void targets_print(const command *request, const json_t *result) {
    const json_t *results = json_object_get(result, "results");
    bool has_rows = request->done || strcmp(request->verb, "verify") == 0;
    if (json_object_get(result, "name"))
        print_store_change(request, result, *text_of(result, "message"));
    else if (has_rows && !json_array_size(results) && !*text_of(result, "message"))
        print_nothing_found(request->subject);
    if (has_rows)
        print_rows(request, results);
    explain_failures(results, has_rows);
}

void targets_show_progress(const json_t *progress) {
    static bool is_shown;
    if (is_shown)
        fputs("\r\033[K", stderr);
    is_shown = progress != NULL;
    if (progress)
        fprintf(stderr, "%lld of %lld processes done", number_of(progress, "done"),
                number_of(progress, "total"));
}
