/* The sites that we find in libc and redis-server, against what binutils sees there. */
#include "tests/integration/objdump.h"
#include "commit/session.h"

typedef struct {
    HP_VECTOR(line) lines;
    size_t functions, instructions, sites, disagreements, undecoded_functions, unreached;
    struct {
        const char *reason;
        size_t count;
    } unlisted[16];
} comparison;

static hp_error *disassemble(hp_arena *arena, const char *path, comparison *all) {
    child objdump = spawn("exec objdump -d --no-show-raw-insn '%s'", path);
    char *next = NULL;
    for (size_t size = 0; getline(&next, &size, objdump.output) > 0;) {
        char *end = NULL;
        uint64_t address = strtoull(next, &end, 16);
        if (*next == ' ' && strncmp(end, ":\t", 2) == 0)
            HP_PUSH(arena, &all->lines, (line){address, strndup(end + 2, strcspn(end + 2, "\n"))});
    }
    ck_assert_int_eq(finish(&objdump, NULL), 0);
    return NULL;
}

static bool agrees(const hp_program *program, compared both, comparison *all) {
    const char *reason = NULL;
    both.kind_count = hp_site_kinds_of(program, both.ours, both.rest, both.kinds);
    all->sites += both.kind_count;
    bool does = agrees_with_objdump(&both, &reason);
    size_t i = 0;
    while (reason && all->unlisted[i].reason && strcmp(all->unlisted[i].reason, reason) != 0)
        i++;
    if (reason) {
        all->unlisted[i].reason = reason;
        all->unlisted[i].count++;
    }
    return does;
}

static void compare_function(hp_program *program, const hp_function *function, size_t *at,
                             comparison *all) {
    HP_SCRATCH(scratch);
    hp_instructions body = {0};
    uint64_t end = 0;
    uint64_t bias = function->module->bias;
    ck_assert_ptr_null(hp_decode_range(program, &scratch, function->range, &body, &end));
    all->functions++;
    all->undecoded_functions += end != function->range.end;
    size_t index = 0;
    const line *first = &all->lines.items[*at];
    for (; *at < all->lines.count && bias + all->lines.items[*at].address < function->range.end;
         ++*at) {
        const line *theirs = &all->lines.items[*at];
        all->instructions++;
        if (bias + theirs->address >= end) {
            all->unreached++;
            continue;
        }
        while (index + 1 < body.count && body.items[index].address < bias + theirs->address)
            index++;
        const hp_instruction *ours = &body.items[index];
        if ((ours->address != bias + theirs->address ||
             !agrees(program, (compared){ours, body.count - index - 1, theirs, first, .bias = bias},
                     all)) &&
            all->disagreements++ < 20)
            printf("%#lx: objdump has \"%s\", and we \"%s\"\n", theirs->address, theirs->text,
                   ours->text);
    }
}

static const char *const modules[] = {"libc.so.6", "redis-"};

TEST_EACH(sites_agree_with_objdump, modules) {
    child server = spawn("exec redis-server --port 0 --unixsocket redis.sock --save '' >redis.log");
    AWAIT(access("redis.sock", F_OK) == 0);
    HP_SCRATCH(arena);
    hp_session session = {.arena = &arena};
    ck_assert(!hp_session_open(&session, server.pid) && !hp_session_load_modules(&session));
    comparison all = {0};
    HP_EACH (module, &session.program.modules) {
        if (strncmp(module->name, modules[_i], strlen(modules[_i])) != 0)
            continue;
        ck_assert_ptr_null(disassemble(&arena, module->path, &all));
        for (size_t at = 0; at < all.lines.count;) {
            hp_function function;
            uint64_t address = module->bias + all.lines.items[at].address;
            if (hp_function_at(&session.program, address, &function) &&
                function.range.start == address)
                compare_function(&session.program, &function, &at, &all);
            else
                at++;
        }
    }
    printf("%s: %zu functions, %zu instructions, %zu sites, %zu disagreements; decoding stops "
           "early in %zu functions, before %zu instructions\n",
           modules[_i], all.functions, all.instructions, all.sites, all.disagreements,
           all.undecoded_functions, all.unreached);
    for (size_t i = 0; all.unlisted[i].reason; i++)
        printf("  not listed: %zu %s\n", all.unlisted[i].count, all.unlisted[i].reason);
    fflush(stdout);
    ck_assert_uint_eq(all.disagreements, 0);
    ck_assert_uint_gt(all.sites, 100000);
    ck_assert_uint_lt(all.unreached, all.instructions / 10);
}
