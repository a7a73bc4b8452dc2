#include "tests/integration/random_program.h"

#include <ctype.h>

enum {
    FILES = 2,
    HELPERS_PER_FILE = 3,
    MAX_PARTS = 64
};

typedef struct {
    uint64_t *state;
    FILE *out;
    int instance;
    const char *linkage;
    /* The helpers that the current line may call. */
    int helpers[(FILES + 1) * HELPERS_PER_FILE];
    size_t helper_count;
} generator;

static unsigned below(const generator *from, size_t limit) {
    return (unsigned)(next_random(from->state) % limit);
}

static char *operand(const generator *from) {
    if (!from->helper_count || below(from, 3) == 0)
        return format("(word)x");
    int helper = from->helpers[below(from, from->helper_count)];
    return format("h%d(%s)", helper, below(from, 3) ? "x" : "5");
}

/* What a placeholder stands for, in the old source and in the new. */
static void expand(const generator *from, char kind, const char **texts) {
    unsigned constant = 2 + below(from, 9000);
    bool changes = strchr("CV", kind) && below(from, 5) == 0;
    const char *left = operand(from);
    const char *right = operand(from);
    char operation = "+^*"[below(from, 3)];
    for (unsigned i = 0; i < 2; i++) {
        unsigned value = constant + (changes ? i : 0);
        if (kind == 'L')
            texts[i] = from->linkage;
        else if (strchr("KC", kind))
            texts[i] = format("%u", value);
        else
            texts[i] = format("(%s * %u %c %s)", left, value, operation, right);
    }
}

/* `mark` is "-", "+", or "" for a line that both versions have. */
static void write_line(const generator *from, const char *mark, const char *line) {
    const char *versions[2] = {"", ""};
    for (; *line; line++) {
        const char *same = *line == '@' ? format("%d", from->instance) : format("%c", *line);
        const char *texts[2] = {same, same};
        if (*line == '$')
            expand(from, *++line, texts);
        for (size_t i = 0; i < 2; i++)
            versions[i] = format("%s%s", versions[i], texts[i]);
    }
    if (*mark || strcmp(versions[0], versions[1]) == 0)
        fprintf(from->out, "%s%s\n", mark, versions[0]);
    else
        fprintf(from->out, "-%s\n+%s\n", versions[0], versions[1]);
}

static void write_part(generator *from, const char *part) {
    static const char *const linkages[] = {"static", "static NOINLINE", "", "NOINLINE", "OPAQUE"};
    char *rest = format("%s", strchr(part, '\n') + 1);
    unsigned edits = below(from, 1024);
    from->linkage = linkages[below(from, COUNT(linkages))];
    for (char *line = NULL; (line = strsep(&rest, "\n")) && rest && *line != '=';) {
        if (!*line || !strchr("-+", *line) || !isdigit((unsigned char)line[1]))
            write_line(from, "", line);
        else if (edits >> (line[1] - '0') & 1)
            write_line(from, format("%c", *line), line + 2);
        else if (*line == '-')
            write_line(from, "", line + 2);
    }
}

static void write_helper(generator *from, int number, const char *linkage) {
    write_line(from, "", format("%s word h%d(word x) {", linkage, number));
    write_line(from, "", "    if (x % 4 == 1)");
    write_line(from, "", "        return $K;");
    write_line(from, "", "    return $V;");
    write_line(from, "", "}");
    from->helpers[from->helper_count++] = number;
}

static char *read_parts(const char *name) {
    return read_file(format("%s/tests/projects/random/%s.txt", source_directory, name), NULL);
}

static size_t list_parts(const char *name, const char **parts, size_t count) {
    for (const char *at = read_parts(name); (at = strstr(at, "\n=== ")); parts[count++] = ++at)
        ck_assert_uint_lt(count, MAX_PARTS);
    return count;
}

/* The header has inline helpers, and declares the first helper of the first file. */
static void write_header(generator *from, bool is_cxx) {
    fprintf(from->out, "=== shared.h\n%s", read_parts("shared"));
    for (int i = 0; i < HELPERS_PER_FILE; i++)
        write_helper(from, i, is_cxx && below(from, 2) ? "inline" : "static inline");
    fprintf(from->out, "word h%d(word x);\n", HELPERS_PER_FILE);
}

static void write_helpers(generator *from, int file) {
    static const char *const linkages[] = {"static", "static NOINLINE", "NOINLINE"};
    from->helper_count = HELPERS_PER_FILE + (file > 0);
    for (int i = 0; i < HELPERS_PER_FILE; i++)
        write_helper(from, (file + 1) * HELPERS_PER_FILE + i,
                     i ? linkages[below(from, COUNT(linkages))] : "");
}

char *random_program(uint64_t *state, bool is_cxx) {
    char *text = NULL;
    size_t size = 0;
    generator from = {.out = open_memstream(&text, &size)};
    from.state = state;
    const char *parts[MAX_PARTS];
    size_t count = list_parts("both", parts, 0);
    /* A language's own parts are listed twice, so that they come up more often. */
    for (int i = 0; i < 2; i++)
        count = list_parts(is_cxx ? "c++" : "c", parts, count);
    write_header(&from, is_cxx);
    for (int file = 0; file < FILES; file++) {
        fprintf(from.out, "=== file%d.%s\n#include \"shared.h\"\n", file, is_cxx ? "cc" : "c");
        write_helpers(&from, file);
        for (; from.instance < (file + 1) * RANDOM_PROBES / FILES; from.instance++)
            write_part(&from, parts[below(&from, count)]);
    }
    fputs("-PROBE(version) { return 1; }\n+PROBE(version) { return 2; }\n", from.out);
    fclose(from.out);
    return text;
}
