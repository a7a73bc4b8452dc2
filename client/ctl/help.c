#include "client/ctl/help.h"

#include <stdio.h>
#include <string.h>

static const char change_options[] =
    "\nOptions of the commands that change a process:\n"
    "  --dry-run            print the plan, and change nothing\n"
    "  --immediate          let running calls finish in the old code; where it can, stop no "
    "thread\n"
    "  --timeout TIME       how long to wait for a safe point, or for a file that hangs (5s)\n"
    "  --max-pause TIME     how long threads may be held at a time (100ms + 0.2ms a thread)\n"
    "  --replace            revert all other patches in the same commit\n"
    "  --count              count the calls of each replaced function or call site, for `list`\n"
    "  --name NAME          the name to list and revert it by\n"
    "  --off-stack FUNCTION wait until no thread is in this function too (also: --reader)\n"
    "  --debug-file FILE    a debug file, or an unstripped copy, of a stripped module\n"
    "  --allow-copies       accept that inlined copies and clones keep the old code\n"
    "  --allow-folded       accept that functions which share the code change too\n"
    "  --allow-hiding       accept that the patch undoes the fix of an earlier one\n"
    "  --install            set, redirect: keep it applied, in new processes too\n"
    "  --for TIME           apply, set, redirect, install: the service reverts it after TIME\n"
    "  --resume             install: lift the suspension of a patch whose processes crashed\n"
    "  --output FILE        set, redirect: only write the edits to a file, which can be signed\n"
    "  --signature FILE     apply, install: the patch's signature (PATCH.sig)\n"
    "  --loader TEXT        Java: only class loaders whose description holds this text\n"
    "  --with FILE          Java redirect: the class file or jar that has the destination\n"
    "  --drop-instrumentation  Java: accept that another agent's work on a method is lost\n"
    "  --keep-drifted       revert around sites that something else has changed\n"
    "  --ignore-seccomp     go on although the process's seccomp filter cannot be read\n";

static const char reading_options[] = "\n  --timeout TIME       how long to wait for another "
                                      "request, or for a file that hangs (5s)\n";

static const char target_options[] =
    "\nIn place of PID:\n"
    "  PID,PID,...          those processes\n"
    "  --unit NAME          every process of that systemd unit or slice, nested slices included\n"
    "  --exe PATH           every process that runs that program\n"
    "  --tree PID           that process and its descendants\n"
    "  --cgroup PATH        every process in that cgroup, or beneath it\n"
    "  --container ID       every process of that container; 12 hex digits will do\n"
    "  --all                apply: every process that runs the build which the patch is pinned "
    "to;\n"
    "                       set, redirect: every JVM;\n"
    "                       revert, list, verify: every process that holds a patch;\n"
    "                       stale, upgrade: every process that runs a replaced file;\n"
    "                       it patches no program that is in /etc/hotpatch/exclude\n"
    "\nA place is [MODULE:][FILE:]SYMBOL[@VERSION][+OFFSET], [MODULE:]0xADDRESS,\n"
    "jit:NAME[+OFFSET] or java:CLASS.METHOD[SIGNATURE].\n";

static const char common_options[] =
    "\nOptions of every command:\n"
    "  --json               print the daemon's reply\n"
    "  --verbose            show each decision on stderr, and log it in the daemon's journal\n"
    "  --socket PATH        the daemon's socket (also: HOTPATCH_SOCKET)\n"
    "  --help, --version\n"
    "\nExit codes: 0 done, 1 failed, 2 usage, 3 refused, 4 busy, 5 not permitted, 6 drift,\n"
    "7 a process is still exposed, a patch is suspended, or a change is overdue.\n";

static const char set_details[] =
    "\nSITE is a place, with /KIND where that is needed. VALUE depends on the site:\n"
    "  function             PLACE, \"return N\" or trap\n"
    "  call                 PLACE or nop\n"
    "  jump, branch         PLACE, always or never\n"
    "  far call or jump     PLACE\n"
    "  MODULE:SYMBOL@got    PLACE\n"
    "  .../immediate        NUMBER\n"
    "  .../displacement     NUMBER, or PLACE for a PC-relative one\n"
    "  no-op                \"jump PLACE\" or \"call PLACE\"\n"
    "  variable             NUMBER or PLACE; /8 /16 /32 /64 /float /double /relative give the "
    "type\n"
    "  .../pair             FIRST,SECOND, with --reader FUNCTION\n"
    "  java:CLASS.METHOD    return, \"return VALUE\" or \"throw CLASS\"\n"
    "--expect OLD, once for all sites or once for each, makes it a compare-and-swap.\n";

static const char install_details[] =
    "\nThe options are kept with the patch. To install it again also patches the processes where "
    "it\n"
    "was reverted or has failed. It takes none of --replace, --debug-file and --keep-drifted.\n";

static const char upgrade_details[] =
    "\n  --partial            take the changes that are safe, and leave the rest to a restart\n"
    "  --allow-warnings     accept an update of which the comparison warns\n"
    "\nBoth builds need debug information: in the files, under /usr/lib/debug, from the servers "
    "in\n"
    "DEBUGINFOD_URLS, or from --debug-file, which here also takes a debug package or a directory.\n"
    "It takes none of --replace, --name, --off-stack, --allow-copies and --allow-folded.\n";

static const struct {
    const char *synopsis, *summary, *details;
    bool changes;
} commands[] = {
    {"apply PID PATCH", "apply a patch file, or in a JVM a .class or .jar", "", .changes = true},
    {"redirect PID FROM TO [FROM TO ...]", "send a function or a call site to other code", "",
     .changes = true},
    {"set PID SITE VALUE [SITE VALUE ...]", "change constants, branches, imports and data",
     set_details, .changes = true},
    {"revert PID NAME | --all-patches", "put every byte back", "", .changes = true},
    {"list [PID]", "list the patches of one process, or of all",
     "\n  --core FILE          in place of PID: the patches in a core file\n"
     "  --prometheus         print the calls of the patches that have --count, as metrics\n",
     .changes = false},
    {"verify PID [NAME]", "compare sites and patch code with their records",
     "\nWith NAME it looks at that patch alone, and exits 7 if it is not there.\n",
     .changes = false},
    {"get PID PLACE ...", "print variables, in their types",
     "\nA patch's own variable is PATCH:NAME. PLACE/8 /16 /32 /64 /float /double give the type.\n"
     "  --debug-file FILE    a debug file, or an unstripped copy, of a stripped module\n",
     .changes = false},
    {"disassemble PID FUNCTION", "show a function as it is now, with its patches",
     "\n  --debug-file FILE    a debug file, or an unstripped copy, of a stripped module\n",
     .changes = false},
    {"symbols PID [PATTERN]", "list the symbols that match a glob", "", .changes = false},
    {"sites PID FUNCTION | --to SYMBOL", "list a function's sites, or the uses of a symbol", "",
     .changes = false},
    {"inspect PATCH", "show what a patch file holds, and who made it",
     "\n  --signature FILE     the patch's signature (PATCH.sig)\n", .changes = false},
    {"install PATCH", "apply a pinned patch to its build, now and later", install_details,
     .changes = true},
    {"uninstall NAME", "revert an installed patch everywhere, and remove it", "", .changes = true},
    {"status", "list the installed patches, and who is exposed",
     "\n  --prometheus         print metrics for node_exporter's textfile collector\n",
     .changes = false},
    {"stale [PID]", "list the processes that run a replaced file",
     "\n  --prometheus         print metrics for node_exporter's textfile collector\n"
     "  --brief              print one line if anything is stale, and else nothing\n",
     .changes = false},
    {"upgrade PID", "patch a process to the new versions of its files", upgrade_details,
     .changes = true},
};

enum {
    COMMAND_COUNT = sizeof commands / sizeof *commands
};

static int find(const char *verb) {
    for (int i = 0; i < COMMAND_COUNT; i++)
        if (strcspn(commands[i].synopsis, " ") == strlen(verb) &&
            strncmp(commands[i].synopsis, verb, strlen(verb)) == 0)
            return i;
    return -1;
}

const char *help_synopsis(const char *verb) {
    return find(verb) < 0 ? "COMMAND" : commands[find(verb)].synopsis;
}

/* It fits 80 columns and 24 lines, so a long synopsis loses its optional part. */
static void print_overview(void) {
    const int room = 24;
    puts("Usage: hotpatchctl COMMAND [OPTIONS]\nFixes a running process without restarting it.\n");
    for (int i = 0; i < COMMAND_COUNT; i++) {
        const char *synopsis = commands[i].synopsis;
        int length = (int)strlen(synopsis) > room ? (int)strcspn(synopsis, "[|") : room;
        printf("  %-*.*s  %s\n", room, length, synopsis, commands[i].summary);
    }
    puts("\n`hotpatchctl COMMAND --help` gives its options, and how to name many processes.\n"
         "Every command takes --json, --verbose and --socket PATH. See also --version.");
}

bool help_answer(int argc, char **argv) {
    bool is_asked = argc > 1 && strcmp(argv[1], "help") == 0;
    int topic = -1;
    for (int at = 1; at < argc && strcmp(argv[at], "--") != 0; at++) {
        if (strcmp(argv[at], "--version") == 0)
            return puts("hotpatchctl " HOTPATCH_VERSION) >= 0;
        is_asked = is_asked || strcmp(argv[at], "--help") == 0 || strcmp(argv[at], "-h") == 0;
        topic = topic < 0 ? find(argv[at]) : topic;
    }
    if (!is_asked)
        return false;
    if (topic < 0) {
        print_overview();
        return true;
    }
    printf("Usage: hotpatchctl %s\n  %s\n%s", commands[topic].synopsis, commands[topic].summary,
           commands[topic].details);
    if (!commands[topic].changes && topic != find("inspect"))
        fputs(reading_options, stdout);
    printf("%s%s%s", commands[topic].changes ? change_options : "",
           strstr(commands[topic].synopsis, "PID") ? target_options : "", common_options);
    return true;
}
