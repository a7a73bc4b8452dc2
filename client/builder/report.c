/* Everything that hotpatch-build prints. Names and messages come from other people's files, so
 * they are escaped. */
#include "client/builder/builder.h"
#include "client/builder/support/strings.h"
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

static json_t *module_as_json(const builder *run) {
    json_t *items = json_array();
    HP_EACH (item, &run->summary.items)
        json_array_append_new(items,
                              json_pack("{ss so so}", "action", item->action, "name",
                                        proto_string(item->name), "why", proto_string(item->why)));
    return json_pack("{so ss so* so* so so sI so}", "module", proto_string(run->metadata.module),
                     "build_id", run->target ? run->target->build_id : HOTPATCH_JAVA_BUILD, "name",
                     proto_string(run->metadata.name), "description",
                     proto_string(run->metadata.description), "cves", texts(&run->metadata.cves),
                     "contents", items, "bound", (json_int_t)run->summary.bound, "open_fixes",
                     texts(&run->metadata.open_fixes));
}

static const char *const verdict_names[] = {
    [VERDICT_IN] = "in", [VERDICT_NO_CODE] = "no code", [VERDICT_REFUSED] = "refused"};

static json_t *verdicts_as_json(const builder *run) {
    json_t *all = json_array();
    HP_EACH (one, &run->verdicts)
        json_array_append_new(all, json_pack("{so ss so* so}", "name", proto_string(one->name),
                                             "verdict", verdict_names[one->kind], "why",
                                             proto_string(one->why), "cves", texts(&one->cves)));
    return all;
}

static hp_error *list_all_cves(hp_arena *arena, const builder *run, hp_strings *cves) {
    HP_EACH (module, &run->modules)
        HP_EACH (cve, &module->metadata.cves)
            HP_TRY(strings_add_once(arena, cves, *cve));
    HP_SORT(cves, hp_compare_texts);
    return NULL;
}

/* The first module's fields stand at the top too, where programs that know no bundles look. */
static json_t *result_as_json(const builder *run) {
    HP_SCRATCH(scratch);
    hp_strings cves = {0};
    json_t *result = json_pack("{so}", "output", proto_string(run->output));
    json_t *modules = json_array();
    HP_EACH (module, &run->modules)
        json_array_append_new(modules, module_as_json(module));
    hp_ignore(list_all_cves(&scratch, run, &cves));
    json_object_update(result, json_array_get(modules, 0));
    json_object_update_new(result, json_pack("{so so}", "cves", texts(&cves), "modules", modules));
    return result;
}

static void print_verdicts(const builder *run) {
    /* What became of a lone diff shows in the result. */
    for (size_t i = 0; run->verdicts.count > 1 && i < run->verdicts.count; i++) {
        const fix_verdict *one = &run->verdicts.items[i];
        const char *why = one->why;
        if (!why && one->kind == VERDICT_NO_CODE)
            why = "it changes no code here";
        printf("%-9s", verdict_names[one->kind]);
        print_text(stdout, "", one->name, why ? "" : "\n");
        if (why)
            print_text(stdout, ": ", why, "\n");
    }
}

static void print_summary(const builder *run) {
    const hp_patch_metadata *metadata = &run->metadata;
    size_t width = 0;
    print_text(stdout, "Wrote ", run->output, "");
    print_text(stdout, " for ", metadata->module, "");
    printf("%s%s\n", run->target ? ", build ID " : "", run->target ? run->target->build_id : "");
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

static void report_rehearsal(const builder *run) {
    if (!run->as_json) {
        printf("The command passed, with the patch applied %zu times and reverted %zu times.\n",
               run->rehearsal.applies, run->rehearsal.reverts);
        fflush(stdout);
        HP_EACH (warning, &run->summary.warnings)
            print_text(stderr, "hotpatch-build: warning: ", *warning, "\n");
        return;
    }
    json_t *reply =
        json_pack("{sI sI so}", "applies", (json_int_t)run->rehearsal.applies, "reverts",
                  (json_int_t)run->rehearsal.reverts, "warnings", texts(&run->summary.warnings));
    json_dumpf(reply, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(reply);
}

json_t *report_as_json(const builder *run, const hp_error *error) {
    json_t *reply =
        error ? json_pack("{so si}", "error", proto_string(error->message), "code", error->code)
              : result_as_json(run);
    json_object_update_new(reply, json_pack("{so so}", "warnings", texts(&run->summary.warnings),
                                            "fixes", verdicts_as_json(run)));
    return reply;
}

void report_result(const builder *run, const hp_error *error) {
    if (run->rehearsal.patch && !error) {
        report_rehearsal(run);
        return;
    }
    if (run->as_json) {
        json_t *reply = report_as_json(run, error);
        json_dumpf(reply, stdout, JSON_INDENT(2));
        putchar('\n');
        json_decref(reply);
        return;
    }
    print_verdicts(run);
    for (size_t i = 0; !error && i < run->modules.count; i++)
        print_summary(&run->modules.items[i]);
    for (size_t i = 0; !error && i < run->modules.items[0].metadata.open_fixes.count; i++)
        print_text(stdout, "Stays open: ", run->modules.items[0].metadata.open_fixes.items[i],
                   "\n");
    fflush(stdout);
    HP_EACH (warning, &run->summary.warnings)
        print_text(stderr, "hotpatch-build: warning: ", *warning, "\n");
    if (error)
        print_text(stderr, "hotpatch-build: ", error->message,
                   error->code == BAD_USAGE ? "\nSee hotpatch-build --help.\n" : "\n");
}
