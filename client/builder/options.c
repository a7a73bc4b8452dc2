#include "client/builder/builder.h"
#include "client/builder/support/files.h"
#include "patch/request/edit.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

static const char help[] =
    "Usage: hotpatch-build SOURCE.c ... --target ELF -o OUT [-- CFLAGS]\n"
    "       hotpatch-build --source DIR --diff FILE --target ELF ... -o OUT -- BUILD COMMAND\n"
    "       hotpatch-build --rehearse PATCH -- TEST COMMAND\n"
    "       hotpatch-build --target OLD --new NEW -o OUT [--debug-file FILE ...] [--partial]\n"
    "\n"
    "Makes a patch for `hotpatchctl apply`, pinned to one build: from C or C++ files that use\n"
    "<hotpatch/patch.h>, from a diff and the command that built the target, or from a newer\n"
    "build of it.\n"
    "\n"
    "  --target ELF        the executable or library that is running; /proc/PID/exe will do.\n"
    "                      With --diff it may be repeated, which gives a bundle\n"
    "  --new NEW           the target's next build: a program, a library, a .deb or a jar\n"
    "  -o, --output OUT    the patch file\n"
    "  --source DIR        the target's source without the diff; it is copied, never changed\n"
    "  --diff FILE         anything that patch(1) takes, - for standard input, a quilt series, a\n"
    "                      folder of diffs or a debdiff; may be repeated\n"
    "  --partial           leave out the diffs or changes that are refused, and record them\n"
    "  --rehearse PATCH    run the command, and apply and revert the patch in its processes\n"
    "  --cache DIR         keep objects there, for later runs on the same source\n"
    "  --keep-data NAME    keep the process's variable, though the diff changes it; may be "
    "repeated\n"
    "  --debug-file FILE   symbols for a stripped target. With --new it may be repeated, and may\n"
    "                      be a debug package or a directory\n"
    "  --name NAME         by default the stem of the patch file\n"
    "  --description TEXT  by default a diff's subject\n"
    "  --cve ID            by default those that a diff's name or header gives; may be repeated\n"
    "  --author TEXT       who built it; by default $HOTPATCH_AUTHOR, or else your user name\n"
    "  -v, --verbose       show the output of the builds\n"
    "  -q, --quiet         show no progress\n"
    "  --json              print the result or the error as JSON\n"
    "  -h, --help, --version\n"
    "\n"
    "Exit codes: 0 done, 1 failed, 2 usage, 3 refused (unsafe, or not for this target),\n"
    "5 not permitted.\n";

#define usage(...) hp_fail(BAD_USAGE, __VA_ARGS__)

static hp_error *add_cves(builder *run, const char *list) {
    static const char separators[] = ",; \t\r\n";
    for (const char *at = list + strspn(list, separators); *at; at += strspn(at, separators)) {
        int length = (int)strcspn(at, separators);
        int end = 0;
        if (strncasecmp(at, "CVE-", 4) == 0)
            sscanf(at + 4, "%*4[0-9]-%*[0-9]%n", &end);
        if (end < 9 || end + 4 != length)
            return usage("%.*s is not a CVE ID, such as CVE-2025-12345", length, at);
        const char *id = hp_format(run->arena, "CVE-%.*s", end, at + 4);
        if (!hp_is_among(&run->metadata.cves, id))
            HP_PUSH(run->arena, &run->metadata.cves, id);
        HP_SORT(&run->metadata.cves, hp_compare_texts);
        at += length;
    }
    return NULL;
}

static hp_error *check_rehearsal(const builder *run) {
    if (run->sources.count || run->diffs.count || run->source_directory || run->target_path ||
        run->output || run->new_path)
        return usage("--rehearse takes only a command, after --; build the patch first");
    return run->command.count ? NULL
                              : usage("the command is missing; put it last, as in: -- make check");
}

static hp_error *check_update_form(const builder *run) {
    if (run->diffs.count || run->source_directory || run->cache || run->command.count)
        return usage("--new compares two finished builds; it takes no --source, --diff, --cache or "
                     "build command");
    if (run->sources.count)
        return usage("unexpected argument %s; each debug file goes after a --debug-file of its own",
                     run->sources.items[0]);
    if (run->target_paths.count != 1)
        return usage("--new needs one --target: the build or the package that is running");
    return run->output && *run->output ? NULL : usage("-o OUT is missing");
}

static hp_error *check_source_form(const builder *run) {
    bool is_diff = run->diffs.count || run->source_directory;
    if (is_diff && run->sources.count)
        return usage("unexpected argument %s; the build command goes after --, and each diff after "
                     "a --diff of its own",
                     run->sources.items[0]);
    if (!is_diff && !run->sources.count)
        return usage("give source files, or --source and --diff, or --new");
    if (is_diff && !run->diffs.count)
        return usage("--source needs --diff FILE");
    if (is_diff && !run->source_directory)
        return usage("--diff needs --source DIR");
    if (!run->target_path)
        return usage("--target ELF is missing: the executable or library that is to be patched");
    if (!run->output || !*run->output)
        return usage("-o OUT is missing");
    if (is_diff && !run->command.count)
        return usage("the build command is missing; put it last, as in: -- make");
    if (is_diff ? run->debug_files.count > 0 : run->cache != NULL)
        return usage("%s does not go with %s", is_diff ? "--debug-file" : "--cache",
                     is_diff ? "--diff" : "source files");
    if (run->sources.count && run->target_paths.count > 1)
        return usage("source files take one --target; build a patch for each");
    if (run->sources.count && run->is_partial)
        return usage("--partial does not go with source files");
    if (run->sources.count && run->keep_data.count)
        return usage("--keep-data does not go with source files");
    return run->debug_files.count > 1 ? usage("source files take one --debug-file") : NULL;
}

static hp_error *check_form(const builder *run) {
    HP_TRY(run->new_path ? check_update_form(run) : check_source_form(run));
    hp_error *error = run->metadata.name ? hp_check_name(run->metadata.name) : NULL;
    return error ? hp_first_error(usage("%s", error->message), error) : NULL;
}

hp_error *options_parse(builder *run, int argc, char **argv, bool *is_answered) {
    static const struct option options[] = {{"target", required_argument, NULL, 't'},
                                            {"new", required_argument, NULL, 'w'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"source", required_argument, NULL, 's'},
                                            {"diff", required_argument, NULL, 'd'},
                                            {"cache", required_argument, NULL, 'c'},
                                            {"keep-data", required_argument, NULL, 'k'},
                                            {"debug-file", required_argument, NULL, 'g'},
                                            {"name", required_argument, NULL, 'n'},
                                            {"description", required_argument, NULL, 'e'},
                                            {"cve", required_argument, NULL, 'i'},
                                            {"author", required_argument, NULL, 'a'},
                                            {"rehearse", required_argument, NULL, 'r'},
                                            {"partial", no_argument, NULL, 'p'},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {0}};
    const char **texts[] = {&run->output,
                            &run->source_directory,
                            &run->cache,
                            &run->new_path,
                            &run->metadata.name,
                            &run->metadata.description,
                            &run->metadata.origin.author};
    static const char text_options[] = "oscwnea";
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        run->as_json |= strcmp(argv[i], "--json") == 0;
    for (int option = 0, at = 1; (option = getopt_long(argc, argv, "-:o:vqh", options, NULL)) != -1;
         at = optind) {
        const char *text = strchr(text_options, option);
        run->is_verbose |= option == 'v';
        run->is_partial |= option == 'p';
        run->is_quiet |= option == 'q';
        *is_answered = option == 'h' || option == 'V';
        if (*is_answered) {
            fputs(option == 'h' ? help : "hotpatch-build " HOTPATCH_VERSION "\n", stdout);
            return NULL;
        }
        if (option == ':')
            return usage("%s needs a value", argv[at]);
        if (option == '?')
            return usage("unknown option %s; compiler flags and the build command go after --",
                         argv[at]);
        if (text)
            *texts[text - text_options] = optarg;
        else if (option == 1 || option == 'd')
            HP_PUSH(run->arena, option == 1 ? &run->sources : &run->diffs, optarg);
        else if (option == 'r')
            run->rehearsal.patch = optarg;
        else if (option == 't')
            HP_PUSH(run->arena, &run->target_paths, optarg);
        else if (option == 'g')
            HP_PUSH(run->arena, &run->debug_files, optarg);
        else if (option == 'k')
            HP_PUSH(run->arena, &run->keep_data, optarg);
        else if (option == 'i')
            HP_TRY(add_cves(run, optarg));
    }
    HP_TRY(strings_append(run->arena, &run->command, (const char *const *)argv + optind,
                          (size_t)(argc - optind)));
    run->target_path = run->target_paths.count ? run->target_paths.items[0] : NULL;
    return run->rehearsal.patch ? check_rehearsal(run) : check_form(run);
}
