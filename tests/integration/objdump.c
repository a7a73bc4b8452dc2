/* The sites that we find in libc and redis-server, against what binutils sees there. */
#include "commit/session.h"
#include "patch/sites/kind.h"
#include "tests/support/product.h"

#include <ctype.h>

typedef struct {
    uint64_t address;
    char *text;
} line;

typedef struct {
    HP_VECTOR(line) lines;
    size_t functions, instructions, sites, disagreements, undecoded_functions, unreached,
        unlisted_fields;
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

/* In AT&T syntax an immediate follows a dollar, any other 0x is a displacement, and a direct
 * target is a bare number before its symbol. */
static bool objdump_target(const char *text, uint64_t *target) {
    const char *symbol = strstr(text, " <");
    if (!symbol || strchr(text, '#'))
        return false;
    while (isxdigit((unsigned char)symbol[-1]))
        symbol--;
    *target = strtoull(symbol, NULL, 16);
    return true;
}

static bool objdump_displacement(const char *text, int64_t *value) {
    for (const char *at = text; (at = strstr(at, "0x")) && at < text + strcspn(text, "#"); at++) {
        if (at[-1] != '$') {
            *value = (int64_t)strtoull(at - (at[-1] == '-'), NULL, 16);
            return true;
        }
    }
    return false;
}

static bool mentions(const char *text, const char *word) {
    return memmem(text, strcspn(text, "<"), word, strlen(word)) != NULL;
}

static bool agrees(const hp_program *program, const hp_instruction *one, size_t rest,
                   const char *text, uint64_t bias, comparison *all) {
    hp_site_kind kinds[2] = {HP_SITE_ANY, HP_SITE_ANY};
    size_t count = hp_site_kinds_of(program, one, rest, kinds);
    all->sites += count;
    uint64_t target = 0;
    int64_t displacement = 0;
    if (mentions(text, "nop") || mentions(text, "xchg   %ax,%ax"))
        return one->is_nop && count == (one->size >= 5);
    if (objdump_target(text, &target))
        return count == 1 && one->target == bias + target &&
               (kinds[0] == HP_SITE_CALL) == mentions(text, "call") &&
               (kinds[0] == HP_SITE_JUMP) == mentions(text, "jmp");
    /* Newer binutils show the implicit count of a shift as $1, which is no field. */
    const char *dollar = strstr(text, "$0x");
    bool has_immediate = kinds[0] == HP_SITE_IMMEDIATE || kinds[0] == HP_SITE_FAR;
    bool has_displacement = kinds[0] == HP_SITE_DISPLACEMENT || kinds[1] == HP_SITE_DISPLACEMENT ||
                            kinds[0] == HP_SITE_IMPORT;
    bool shows_displacement = objdump_displacement(text, &displacement);
    uint64_t immediate = dollar ? strtoull(dollar + 1, NULL, 16) : 0;
    /* EVEX scales a one-byte displacement, so its field does not hold the value. */
    if (one->bytes[0] == 0x62 && shows_displacement && !has_displacement) {
        all->unlisted_fields++;
        shows_displacement = false;
    }
    size_t width = mentions(text, "xabort") ? 1 : one->operand_size;
    return has_immediate == (dollar != NULL) && has_displacement == shows_displacement &&
           (!dollar || hp_load(&immediate, width) == hp_load(&one->immediate.value, width)) &&
           (!shows_displacement || displacement == one->displacement.value);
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
             !agrees(program, ours, body.count - index - 1, theirs->text, bias, all)) &&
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
    printf("%s: %zu functions, %zu instructions, %zu sites, %zu disagreements; capstone stops "
           "early in %zu "
           "functions, before %zu instructions; %zu scaled displacements are not listed\n",
           modules[_i], all.functions, all.instructions, all.sites, all.disagreements,
           all.undecoded_functions, all.unreached, all.unlisted_fields);
    fflush(stdout);
    ck_assert_uint_eq(all.disagreements, 0);
    ck_assert_uint_gt(all.sites, 100000);
    ck_assert_uint_lt(all.unreached, all.instructions / 10);
}
