#include "client/ctl/limits.h"

#include "client/ctl/output.h"
#include "client/ctl/table.h"

#include <string.h>
#include <time.h>

typedef struct {
    char text[64];
} moment;

static moment moment_of(const json_t *object, const char *key) {
    moment found = {""};
    time_t seconds = (time_t)number_of(object, key);
    struct tm local;
    if (localtime_r(&seconds, &local))
        strftime(found.text, sizeof found.text, "%F %T", &local);
    return found;
}

void limits_print_deadline(const command *request, const json_t *result) {
    if (!json_object_get(result, "expiresAt"))
        return;
    bool is_dry = json_object_get(json_object_get(request->parameters, "options"), "dryRun");
    moment when = moment_of(result, "expiresAt");
    output_line("the service %s %s it at %s", is_dry ? "would" : "will",
                strcmp(request->verb, "install") == 0 ? "uninstall" : "revert", when.text);
}

void limits_print_patch(const json_t *patch) {
    const json_t *suspensions = json_object_get(patch, "suspensions");
    moment when = moment_of(patch, "expiresAt");
    if (json_object_get(patch, "expiresAt"))
        output_line("  until %s", when.text);
    for (size_t i = 0; i < json_array_size(suspensions); i++) {
        const json_t *one = json_array_get(suspensions, i);
        when = moment_of(one, "suspendedAt");
        output_line("  suspended since %s for %s of user %lld", when.text, text_of(one, "program"),
                    number_of(one, "user"));
        output_line("    it crashed %lld times in a row with the patch, last of %s",
                    number_of(one, "deaths"), text_of(one, "signal"));
    }
    if (json_array_size(suspensions))
        output_line("  to try again, install it with --resume");
}

void limits_print_expiries(const json_t *expiries) {
    static const table_column columns[] = {{"PID", "pid"},       {"COMMAND", "command"},
                                           {"PATCH", "name"},    {"UNTIL", "until"},
                                           {"DETAIL", "detail"}, {0}};
    if (!json_array_size(expiries))
        return;
    json_t *rows = json_deep_copy(expiries);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        moment when = moment_of(row, "expiresAt");
        json_object_set_new(row, "until", json_string(when.text));
        const char *cause =
            *text_of(row, "message") ? text_of(row, "message") : "see the service's log";
        if (json_object_get(row, "overdue"))
            json_object_set_new(row, "detail",
                                json_sprintf("overdue; %.*s", (int)strcspn(cause, "\n"), cause));
    }
    putchar('\n');
    output_line("changes with a time limit:");
    table_print("  ", columns, rows);
    json_decref(rows);
}
