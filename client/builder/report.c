/* Everything that hotpatch-build prints. Names and messages come from other people's files, so
 * they are escaped. */
#include "client/builder/builder.h"
#include "proto/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_NAME_COLUMN = 40
};

static void print_text(FILE *out, const char *before, const char *text, const char *after) {
    char *escaped = proto_escape(text, "\n  ");
    fprintf(out, "%s%s%s", before, escaped ? escaped : "", after);
    free(escaped);
}

void report_progress(const builder *run, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!run->is_quiet && !run->as_json)
        print_text(stderr, "", text, "\n");
}

static json_t *texts(const hp_strings *list) {
    json_t *array = json_array();
    HP_EACH (text, list)
        json_array_append_new(array, proto_string(*text));
    return array;
}

static json_t *result_as_json(const builder *run) {
    json_t *items = json_array();
    HP_EACH (item, &run->summary.items)
        json_array_append_new(items,
                              json_pack("{ss so so}", "action", item->action, "name",
                                        proto_string(item->name), "why", proto_string(item->why)));
    return json_pack("{so so ss so* so* so so sI so}", "output", proto_string(run->output),
                     "module", proto_string(run->metadata.module), "build_id",
                     run->target->build_id, "name", proto_string(run->metadata.name), "description",
                     proto_string(run->metadata.description), "cves", texts(&run->metadata.cves),
                     "contents", items, "bound", (json_int_t)run->summary.bound, "warnings",
                     texts(&run->summary.warnings));
}

static void print_summary(const builder *run) {
    const hp_patch_metadata *metadata = &run->metadata;
    size_t width = 0;
    print_text(stdout, "Wrote ", run->output, "");
    print_text(stdout, " for ", metadata->module, "");
    printf(", build ID %s\n", run->target->build_id);
    if (metadata->description)
        print_text(stdout, "  ", metadata->description, "\n");
    HP_EACH (cve, &metadata->cves)
        print_text(stdout, "  fixes     ", *cve, "\n");
    HP_EACH (item, &run->summary.items)
        width = hp_max(width, hp_min(strlen(item->name), MAX_NAME_COLUMN));
    HP_EACH (item, &run->summary.items) {
        printf("  %-10s", item->action);
        print_text(stdout, "", item->name, "");
        printf("%*s", (int)(width - hp_min(width, strlen(item->name))), "");
        print_text(stdout, "  ", item->why, "\n");
    }
    if (run->summary.bound)
        printf("  binds     %zu name%s to the running process\n", run->summary.bound,
               run->summary.bound == 1 ? "" : "s");
}

void report_result(const builder *run, const hp_error *error) {
    if (run->as_json) {
        json_t *reply =
            error ? json_pack("{so si}", "error", proto_string(error->message), "code", error->code)
                  : result_as_json(run);
        json_dumpf(reply, stdout, JSON_INDENT(2));
        putchar('\n');
        json_decref(reply);
        return;
    }
    if (!error)
        print_summary(run);
    fflush(stdout);
    HP_EACH (warning, &run->summary.warnings)
        print_text(stderr, "hotpatch-build: warning: ", *warning, "\n");
    if (error)
        print_text(stderr, "hotpatch-build: ", error->message,
                   error->code == BAD_USAGE ? "\nSee hotpatch-build --help.\n" : "\n");
}
