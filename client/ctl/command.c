#include "client/ctl/command.h"

#include "client/ctl/files.h"
#include "client/ctl/help.h"
#include "client/ctl/selector.h"
#include "client/ctl/signature.h"
#include "proto/text.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Groups of commands, as bits, so that an option can list those that take it. */
enum {
    APPLY = 1,
    EDIT = 2,
    REVERT = 4,
    LIST = 8,
    SYMBOLS = 16,
    SITES = 32,
    INSPECT = 64,
    INSTALL = 128,
    UNINSTALL = 256,
    STATUS = 512,
    STALE = 1024,
    UPGRADE = 2048,
    VERIFY = 1 << 12,
    GET = 1 << 13,
    DISASSEMBLE = 1 << 14
};
enum {
    PATCHING = APPLY | EDIT,
    CHANGING = PATCHING | REVERT | UPGRADE,
    STORING = INSTALL | UNINSTALL,
    TARGETED = CHANGING | LIST | VERIFY | SYMBOLS | SITES | GET | DISASSEMBLE | STALE,
    ANY = INT_MAX
};

static const struct {
    const char *verb, *method, *done;
    int group;
} verbs[] = {
    {"apply", "Apply", "applied to", APPLY},
    {"redirect", "Redirect", "applied to", EDIT},
    {"set", "Set", "applied to", EDIT},
    {"revert", "Revert", "reverted in", REVERT},
    {"list", "List", NULL, LIST},
    {"verify", "Verify", NULL, VERIFY},
    {"get", "Get", NULL, GET},
    {"disassemble", "Disassemble", NULL, DISASSEMBLE},
    {"symbols", "Symbols", NULL, SYMBOLS},
    {"sites", "Sites", NULL, SITES},
    {"inspect", "Inspect", NULL, INSPECT},
    {"install", "Install", "applied to", INSTALL},
    {"uninstall", "Uninstall", "reverted in", UNINSTALL},
    {"status", "Status", NULL, STATUS},
    {"stale", "Stale", NULL, STALE},
    {"upgrade", "Upgrade", "applied to", UPGRADE},
};

typedef enum {
    FLAG,
    DURATION,
    SPAN, /* a duration that may be long, and must not be 0 */
    TEXT,
    TEXTS
} option_type;

/* `home` is the object that the value goes to: "options", the call itself (""), or "local". */
static const struct {
    const char *name, *home, *key;
    option_type type;
    int groups;
} known_options[] = {
    {"dry-run", "options", "dryRun", FLAG, CHANGING | STORING},
    {"immediate", "options", "immediate", FLAG, CHANGING | STORING},
    {"replace", "options", "replace", FLAG, PATCHING},
    {"count", "options", "count", FLAG, PATCHING | INSTALL},
    {"timeout", "options", "timeoutSeconds", DURATION, ANY & ~INSPECT},
    {"verbose", "options", "verbose", FLAG, ANY},
    {"max-pause", "options", "maxPauseSeconds", DURATION, CHANGING | STORING},
    {"allow-copies", "options", "allowCopies", FLAG, PATCHING | INSTALL},
    {"allow-hiding", "options", "allowHiding", FLAG, APPLY | INSTALL | UPGRADE},
    {"allow-folded", "options", "allowFolded", FLAG, PATCHING | INSTALL},
    {"keep-drifted", "options", "keepDrifted", FLAG, CHANGING | UNINSTALL},
    {"ignore-seccomp", "options", "ignoreSeccomp", FLAG, CHANGING | STORING | LIST | VERIFY},
    {"off-stack", "options", "offStack", TEXTS, PATCHING | INSTALL},
    {"reader", "options", "offStack", TEXTS, PATCHING | INSTALL},
    {"loader", "options", "loader", TEXT, PATCHING | INSTALL},
    {"drop-instrumentation", "options", "dropInstrumentation", FLAG, PATCHING | INSTALL},
    {"with", "local", "with", TEXT, EDIT},
    {"install", "local", "install", FLAG, EDIT},
    {"for", "", "forSeconds", SPAN, PATCHING | INSTALL},
    {"resume", "", "resume", FLAG, EDIT | INSTALL},
    {"output", "local", "output", TEXT, EDIT},
    {"signature", "local", "signature", TEXT, APPLY | INSTALL | INSPECT},
    {"name", "", "name", TEXT, PATCHING | INSTALL | INSPECT},
    {"all-patches", "", "allPatches", FLAG, REVERT},
    {"to", "", "to", TEXT, SITES},
    {"unit", "", "unit", TEXT, TARGETED},
    {"exe", "local", "exe", TEXT, TARGETED},
    {"tree", "local", "tree", TEXT, TARGETED},
    {"cgroup", "", "cgroup", TEXT, TARGETED},
    {"container", "", "container", TEXT, TARGETED},
    {"all", "", "all", FLAG, TARGETED},
    {"prometheus", "local", "prometheus", FLAG, STATUS | STALE | LIST},
    {"core", "local", "core", TEXT, LIST},
    {"brief", "", "withoutVersions", FLAG, STALE},
    {"partial", "", "partial", FLAG, UPGRADE},
    {"allow-warnings", "", "allowWarnings", FLAG, UPGRADE},
    {"expect", "local", "expect", TEXTS, EDIT},
    {"debug-file", "local", "debug-file", TEXTS, CHANGING | SYMBOLS | SITES | GET | DISASSEMBLE},
    {"socket", "local", "socket", TEXT, ANY},
    {"json", "local", "json", FLAG, ANY},
};

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
    command *parsed;
    int group;
    json_t *local;
    char **words; /* the arguments that are not options, after the verb */
    size_t word_count;
    size_t *used; /* indices into known_options */
    size_t used_count;
    size_t selectors; /* how many options stand in place of a PID */
} command_parser;

int command_reject(command *parsed, int code, const char *format, ...) {
    char text[PATH_MAX + 256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    parsed->failure = proto_error(code == EXIT_USAGE ? EXIT_REFUSED : code, text);
    return code;
}

#define BLANKS " \t\r\n"
#define DIGITS "0123456789."

/* 0 if it is no unit. */
static double seconds_in(const char *unit, size_t length) {
    static const struct {
        const char *unit;
        double seconds;
    } units[] = {
        {"", 1},        {"s", 1},        {"sec", 1},     {"secs", 1},         {"seconds", 1},
        {"ms", 1e-3},   {"msec", 1e-3},  {"us", 1e-6},   {"\xc2\xb5s", 1e-6}, {"m", 60},
        {"min", 60},    {"mins", 60},    {"minute", 60}, {"minutes", 60},     {"h", 3600},
        {"hour", 3600}, {"hours", 3600}, {"d", 86400},   {"day", 86400},      {"days", 86400}};
    for (size_t i = 0; i < COUNT(units); i++)
        if (strlen(units[i].unit) == length && strncasecmp(unit, units[i].unit, length) == 0)
            return units[i].seconds;
    return 0;
}

/* Of several parts each needs a unit, and a smaller one than the last: "1h30" could mean either. */
static bool parse_time(const char *text, double *seconds) {
    double last_unit = 0;
    *seconds = 0;
    for (text += strspn(text, BLANKS); *text; text += strspn(text, BLANKS)) {
        size_t digits = strspn(text, DIGITS);
        char *end = NULL;
        double count = strtod(text, &end);
        if (digits == 0 || end != text + digits)
            return false;
        text = end + strspn(end, BLANKS);
        size_t length = strcspn(text, BLANKS DIGITS);
        double unit = seconds_in(text, length);
        if (unit <= 0 || (!length && (*text || last_unit > 0)) ||
            (last_unit > 0 && unit >= last_unit))
            return false;
        *seconds += count * unit;
        last_unit = unit;
        text += length;
    }
    return last_unit > 0;
}

bool command_parse_duration(const char *text, double *seconds) {
    return parse_time(text, seconds) && *seconds <= 86400;
}

static json_t *get_or_add(json_t *object, const char *key, json_t *(*make)(void)) {
    if (!json_object_get(object, key))
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

static int store_option(command_parser *state, size_t index, const char *value) {
    command *parsed = state->parsed;
    const char *key = known_options[index].key;
    const char *home = known_options[index].home;
    json_t *object = *home ? state->local : parsed->parameters;
    double seconds = 0;
    if (strcmp(home, "options") == 0)
        object = get_or_add(parsed->parameters, home, json_object);
    state->used[state->used_count++] = index;
    state->selectors += known_options[index].groups == TARGETED;
    if (known_options[index].type == FLAG) {
        json_object_set_new(object, key, json_true());
    } else if (known_options[index].type == DURATION) {
        if (!command_parse_duration(value, &seconds))
            return command_reject(
                parsed, EXIT_USAGE,
                "--%s takes a duration of up to a day, such as 5, 1.5s or 100ms, not \"%s\"",
                known_options[index].name, value);
        json_object_set_new(object, key, json_real(seconds));
    } else if (known_options[index].type == SPAN) {
        if (!parse_time(value, &seconds) || seconds <= 0 || seconds > PROTO_MAX_FOR_SECONDS)
            return command_reject(parsed, EXIT_USAGE,
                                  "--%s takes a duration above 0 and of up to a year, such as 90s, "
                                  "10m, 1h30m or 3d, not \"%s\"",
                                  known_options[index].name, value);
        json_object_set_new(object, key, json_real(seconds));
    } else {
        /* A path need not be UTF-8. It is never sent, so it is kept unchecked. */
        json_t *text = object == state->local && strcmp(key, "expect") != 0
                           ? json_string_nocheck(value)
                           : proto_string(value);
        if (known_options[index].type == TEXTS)
            json_array_append_new(get_or_add(object, key, json_array), text);
        else
            json_object_set_new(object, key, text);
    }
    return EXIT_DONE;
}

static int take_option(command_parser *state, int argc, char **argv, int *at) {
    const char *name = argv[*at] + 2;
    size_t length = strcspn(name, "=");
    for (size_t i = 0; argv[*at][1] == '-' && i < COUNT(known_options); i++) {
        if (strlen(known_options[i].name) != length ||
            strncmp(known_options[i].name, name, length) != 0)
            continue;
        const char *value = name[length] ? name + length + 1 : NULL;
        /* With a shell variable that is unset, `--name $NAME --dry-run` must not swallow the flag,
         * and `--socket "$SOCKET"` must not select the default daemon. */
        if (known_options[i].type != FLAG && !value && *at + 1 < argc &&
            strncmp(argv[*at + 1], "--", 2) != 0)
            value = argv[++*at];
        if (value && !*value && strcmp(known_options[i].name, "socket") == 0)
            value = NULL;
        if ((known_options[i].type == FLAG) == (value != NULL))
            return command_reject(state->parsed, EXIT_USAGE, "--%s %s", known_options[i].name,
                                  value ? "takes no value" : "needs a value");
        return store_option(state, i, value);
    }
    return command_reject(state->parsed, EXIT_USAGE, "unknown option %s", argv[*at]);
}

static bool is_number(const char *word) {
    return *word && !word[strspn(word, "0123456789")];
}

/* The call becomes Install. A PID only says which build the edits are for. */
static int turn_into_install(command *parsed) {
    json_t *parameters = parsed->parameters;
    if (!parsed->pid && !json_object_get(parameters, "all"))
        return command_reject(parsed, EXIT_USAGE,
                              "--install covers all processes: give --all for Java, or for native "
                              "code the PID of one that runs the build");
    if (parsed->pid)
        json_object_set_new(parameters, "pinTo", json_integer(parsed->pid));
    json_object_set_new(parameters, "redirect",
                        json_boolean(strcmp(parsed->verb, "redirect") == 0));
    json_object_del(parameters, "pid");
    json_object_del(parameters, "all");
    parsed->pid = 0;
    parsed->verb = "install";
    parsed->method = "Install";
    return EXIT_DONE;
}

static int take_edits(command_parser *state) {
    const json_t *expected = json_object_get(state->local, "expect");
    size_t count = state->word_count / 2;
    if (json_array_size(expected) > 1 && json_array_size(expected) != count)
        return command_reject(state->parsed, EXIT_USAGE,
                              "give --expect once for all sites, or once for each");
    json_t *edits = get_or_add(state->parsed->parameters, "edits", json_array);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            edits, json_pack("{s:o,s:o,s:O*}", "site", proto_string(state->words[2 * i]), "value",
                             proto_string(state->words[2 * i + 1]), "expect",
                             json_array_get(expected, json_array_size(expected) > 1 ? i : 0)));
    state->parsed->subject = state->words[0];
    const char *classes = json_string_value(json_object_get(state->local, "with"));
    if (classes && strcmp(state->parsed->verb, "redirect") != 0)
        return command_reject(state->parsed, EXIT_USAGE, "only redirect takes --with");
    if (json_object_get(state->parsed->parameters, "resume") &&
        !json_object_get(state->local, "install"))
        return command_reject(state->parsed, EXIT_USAGE, "--resume goes with --install");
    int code =
        classes ? files_take_classes(state->parsed, classes,
                                     get_or_add(state->parsed->parameters, "options", json_object))
                : EXIT_DONE;
    if (!code && json_object_get(state->local, "output"))
        return signature_turn_into_pack(state->parsed);
    return code || !json_object_get(state->local, "install") ? code
                                                             : turn_into_install(state->parsed);
}

static int take_places(const command_parser *state) {
    json_t *places = get_or_add(state->parsed->parameters, "places", json_array);
    for (size_t i = 0; i < state->word_count; i++)
        json_array_append_new(places, proto_string(state->words[i]));
    return EXIT_DONE;
}

static bool has_right_count(const command_parser *state) {
    const json_t *parameters = state->parsed->parameters;
    size_t count = state->word_count + state->selectors;
    switch (state->group) {
    case EDIT:
        return count >= 3 && count % 2 == 1;
    case LIST:
        return count <= (json_object_get(state->local, "core") ? 0U : 1U);
    case GET:
        return count >= 2;
    case VERIFY:
    case SYMBOLS:
        return count == 1 || count == 2;
    case INSPECT:
    case INSTALL:
    case UNINSTALL:
        return count == 1;
    case STALE:
        return count <= 1;
    case UPGRADE:
        return count == 1;
    case STATUS:
        return count == 0;
    default:
        return count ==
               (json_object_get(parameters, "allPatches") || json_object_get(parameters, "to")
                    ? 1U
                    : 2U);
    }
}

static int take_words(command_parser *state) {
    command *parsed = state->parsed;
    if (state->selectors > 1)
        return command_reject(
            parsed, EXIT_USAGE,
            "give one of PID, --unit, --exe, --tree, --cgroup, --container and --all");
    if (parsed->wants_json && json_object_get(state->local, "prometheus"))
        return command_reject(parsed, EXIT_USAGE, "give either --json or --prometheus");
    bool has_pid = state->group & TARGETED && state->word_count && !state->selectors;
    bool has_pids = has_pid && state->word_count > 1 && is_number(state->words[1]);
    if (!has_right_count(state))
        return command_reject(parsed, EXIT_USAGE, "usage: hotpatchctl %s%s",
                              help_synopsis(parsed->verb), has_pids ? SELECTOR_HINT : "");
    int code = has_pid ? selector_take_pids(parsed, *state->words++) : selector_take(parsed);
    state->word_count -= has_pid;
    if (code || !state->word_count)
        return code;
    if (state->group == EDIT)
        return take_edits(state);
    if (state->group == GET)
        return take_places(state);
    if (state->group & (APPLY | INSPECT | INSTALL))
        return files_take_patch(parsed, state->words[0]);
    if (state->group & (REVERT | UNINSTALL | VERIFY) && !*state->words[0])
        return command_reject(parsed, EXIT_USAGE, "the patch's name is empty");
    const char *key = state->group & (SITES | DISASSEMBLE) ? "function" : "name";
    json_object_set_new(parsed->parameters, state->group == SYMBOLS ? "pattern" : key,
                        proto_string(state->words[0]));
    return EXIT_DONE;
}

static int take_verb(command_parser *state) {
    command *parsed = state->parsed;
    if (!state->word_count)
        return command_reject(parsed, EXIT_USAGE, "no command given");
    for (size_t i = 0; i < COUNT(verbs); i++) {
        if (strcmp(verbs[i].verb, state->words[0]) == 0) {
            parsed->verb = verbs[i].verb;
            parsed->method = verbs[i].method;
            parsed->done = verbs[i].done;
            state->group = verbs[i].group;
        }
    }
    if (!parsed->verb)
        return command_reject(parsed, EXIT_USAGE, "unknown command \"%s\"", state->words[0]);
    state->words++;
    state->word_count--;
    for (size_t i = 0; i < state->used_count; i++)
        if (!(known_options[state->used[i]].groups & state->group))
            return command_reject(parsed, EXIT_USAGE, "%s does not take --%s", parsed->verb,
                                  known_options[state->used[i]].name);
    return take_words(state);
}

static int parse(command_parser *state, int argc, char **argv) {
    command *parsed = state->parsed;
    bool options_ended = false;
    for (int at = 1; at < argc; at++) {
        const char *word = argv[at];
        /* A negative number is a value. */
        if (options_ended || word[0] != '-' || !word[1] || isdigit((unsigned char)word[1]) ||
            word[1] == '.') {
            state->words[state->word_count++] = argv[at];
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else {
            int code = take_option(state, argc, argv, &at);
            if (code)
                return code;
        }
    }
    int code = take_verb(state);
    const char *name = json_string_value(json_object_get(parsed->parameters, "name"));
    parsed->subject = name ? name : parsed->subject;
    parsed->socket = json_string_value(json_object_get(state->local, "socket"));
    const char *core = json_string_value(json_object_get(state->local, "core"));
    if (!code && core)
        return files_take_core(parsed, core);
    /* Those of `upgrade` may have to be unpacked, which is no part of parsing. */
    return code || state->group == UPGRADE
               ? code
               : files_open_debug_files(parsed, json_object_get(state->local, "debug-file"));
}

int command_parse(int argc, char **argv, command *parsed) {
    *parsed = (command){.parameters = json_object(), .local = json_object()};
    for (int at = 1; at < argc && strcmp(argv[at], "--") != 0; at++)
        parsed->wants_json = parsed->wants_json || strcmp(argv[at], "--json") == 0;
    char **words = calloc((size_t)argc, sizeof *words);
    size_t *used = calloc((size_t)argc, sizeof *used);
    command_parser state = {parsed, .local = parsed->local, .words = words, .used = used};
    int code = words && used ? parse(&state, argc, argv)
                             : command_reject(parsed, EXIT_FAILED, "out of memory");
    free(words);
    free(used);
    return code;
}

void command_clear(command *parsed) {
    while (parsed->debug_file_count)
        close(parsed->debug_files[--parsed->debug_file_count]);
    json_decref(parsed->parameters);
    json_decref(parsed->local);
    json_decref(parsed->failure);
}
