/* Bad input gets a message that names the cause, and target and daemon carry on. */
#include "patch/record/record.h"
#include "tests/support/product.h"

#define PROGRAM victim_source("price_and_other.c")
static const char fix[] =
    SOURCE(static long fixed(long x) { return 9; } HOTPATCH_REPLACE("price", fixed););

static void assert_both_carry_on(victim *target) {
    assert_answer(target, "price 1", 2);
    assert_pristine(target->pid);
    ctl(0, "redirect", target, "price other");
    assert_answer(target, "price 1", 3);
}

static const struct {
    const char *making; /* ./bad.o, from ./fix.o */
    int code;
    const char *cause;
} bad_files[] = {
    {"cp fix.c bad.o", 3, "not an ELF file"},
    {": >bad.o", 3, "empty"},
    {"head -c 40 fix.o >bad.o", 3, "truncated"},
    {"head -c 900 fix.o >bad.o", 3, "truncated"},
    {"echo 'int f;' | clang -target " BY_ARCH("aarch64", "x86_64") "-linux-gnu -xc -c - -o bad.o",
     3, "another architecture " BY_ARCH("(aarch64), not for x86-64", "(x86-64), not for aarch64")},
    {"echo 'int f;' | clang -m32 -xc -c - -o bad.o", 3,
     "another architecture " BY_ARCH("(32-bit x86)", "(32-bit Arm)")},
    {"cp victim bad.o", 3, "not a relocatable object"},
    {"echo 'int f;' | gcc -xc -c - -o bad.o", 3, "names no site"},
    {"echo 'int f;' | gcc -flto -xc -c - -o bad.o", 3, "without -flto"},
    {"echo 'int f;' | clang -flto -xc -c - -o bad.o", 3, "without -flto"},
    {"echo '__thread int f;' | gcc -xc -c - -o bad.o", 3, "thread-local"},
    {"echo 'char big[257 << 20];' | gcc -xc -c - -o bad.o", 3, "256 MiB, which is the limit"},
    {"echo '.section .ctors,\"aw\"; .quad 0' | as - -o bad.o", 3, "would never run"},
    {"strip fix.o -o bad.o", 3, "do not strip"},
    {"truncate -s 33M bad.o", 3, "larger than 32 MiB"},
    {"true", 1, "cannot read bad.o: No such file"},
    {"mkdir bad.o", 1, "Is a directory"},
};

TEST_EACH(a_bad_patch_file_is_refused_with_its_cause, bad_files) {
    victim target = start_victim(PROGRAM);
    build_patch("fix", fix);
    shell(0, "%s", bad_files[_i].making);
    assert_has(ctl(bad_files[_i].code, "apply", &target, "bad.o"), bad_files[_i].cause);
    assert_has(text_at(ctl_json(bad_files[_i].code, "apply", &target, "bad.o"), "message"),
               bad_files[_i].cause);
    assert_has(shell(bad_files[_i].code, "hotpatchctl inspect bad.o"), bad_files[_i].cause);
    assert_both_carry_on(&target);
}

TEST(a_record_of_another_architecture_is_refused_by_name) {
    victim target = start_victim(PROGRAM);
    ctl(0, "redirect", &target, "price other");
    uint64_t field = record_address(target.pid) + offsetof(hp_header, machine);
    hp_header header = {.machine = EM_S390};
    poke(target.pid, field, &header.machine, sizeof header.machine);
    assert_has(ctl(3, "revert", &target, "price"), "a patch record for s390x");
    assert_has(ctl(3, "redirect", &target, "other price"), "a patch record for s390x");
    assert_answer(&target, "price 1", 3);
}

TEST(an_unresolved_symbol_is_named_with_its_nearest_match) {
    victim target = start_victim(PROGRAM);
    build_patch("fix", patch_source("misspelled_import.c"));
    char *output = ctl(3, "apply", &target, "fix.o");
    assert_has(output, "unresolved symbol: the process has no symbol othre");
    assert_has(output, "victim:other");
    assert_both_carry_on(&target);
}

TEST(a_process_that_has_gone_is_an_error) {
    victim target = start_victim(PROGRAM);
    build_patch("fix", fix);
    fclose(target.input);
    AWAIT(strstr(proc_file(target.pid, "status"), "zombie"));
    assert_has(ctl(1, "apply", &target, "fix.o"), "has exited");
    /* No process can have this ID. */
    assert_has(shell(1, "hotpatchctl apply 2147483647 fix.o"), "no such process");
}

static const char *const bad_commands[][2] = {
    {"", "no command"},
    {"aply 1 fix.o", "unknown command"},
    {"apply fix.o", "usage: hotpatchctl apply PID PATCH"},
    {"apply fix.o 2147483647", "not one process ID"},
    {"verify '2147483646 2147483647'", "not one process ID"},
    {"redirect 2147483647 f", "usage"},
    {"revert 2147483647 fix --all-patches", "usage"},
    {"revert 2147483647 fix --timeout", "needs a value"},
    {"revert 2147483647 fix --timeout 1,5s", "takes a duration"},
    {"revert 2147483647 fix --timeout -1", "takes a duration"},
    {"revert 2147483647 fix --imediate", "unknown option --imediate"},
    {"redirect 2147483647 f g --name --dry-run", "--name needs a value"},
    {"verify --socket ''", "--socket needs a value"},
    {"uninstall ''", "name is empty"},
    {"apply 2147483646 2147483647 fix.o", "--exe PATH or --unit NAME"},
    {"verify nginx", "--exe PATH or --unit NAME"},
    {"list --immediate", "list does not take --immediate"},
};

TEST_EACH(a_bad_command_line_is_a_usage_error, bad_commands) {
    assert_has(shell(2, "hotpatchctl %s", bad_commands[_i][0]), bad_commands[_i][1]);
    assert_has(text_at(json_loads(shell(2, "hotpatchctl --json %s", bad_commands[_i][0]), 0, NULL),
                       "parameters.message"),
               bad_commands[_i][1]);
}

TEST(every_command_has_help) {
    static const char *const verbs[] = {"apply",   "redirect", "set",        "revert",
                                        "list",    "verify",   "symbols",    "sites",
                                        "inspect", "get",      "disassemble"};
    const char *overview = shell(0, "hotpatchctl --help");
    ck_assert_uint_le(count_of(overview, "\n"), 23);
    ck_assert_str_eq(shell(0, "hotpatchctl --help | awk 'length > 80'"), "");
    assert_has(shell(0, "hotpatchctl verify --help"), "--unit");
    ck_assert_ptr_null(strstr(shell(0, "hotpatchctl install --help"), "--unit"));
    for (size_t i = 0; i < COUNT(verbs); i++)
        assert_has(shell(0, "hotpatchctl %s --help", verbs[i]),
                   format("Usage: hotpatchctl %s", verbs[i]));
}

static const char *const spellings[] = {
    "' price '",
    "'price()'",
    "'<price>'",
    "victim:price",
    "./victim:price",
    "$PWD/victim:price",
    "\"$(printf 'price\\r')\"",
};

TEST_EACH(a_place_is_understood_as_people_type_it, spellings) {
    victim target = start_victim(PROGRAM);
    shell(0, "hotpatchctl --timeout='2 s' redirect ' %d' %s other --max-pause 1.5S", target.pid,
          spellings[_i]);
    assert_answer(&target, "price 1", 3);
}

static const char *const bad_messages[][2] = {
    {"{\"method\":", "malformed JSON"},
    {"", "malformed JSON"},
    {"{\"method\":\"\xff\"}", "malformed JSON"},
    {"[]", "\"parameter\": \"method\""},
    {"{\"method\":\"io.other.Apply\"}", "InterfaceNotFound"},
    {"{\"method\":\"io.hotpatch.Nothing\"}", "MethodNotFound"},
    {"{\"method\":\"io.hotpatch.Verify\"}", "\"parameter\": \"pid\""},
    {"{\"method\":\"io.hotpatch.Verify\",\"parameters\":7}", "\"parameter\": \"parameters\""},
    {"{\"method\":\"io.hotpatch.Verify\",\"parameters\":{\"pid\":-1}}", "\"parameter\": \"pid\""},
    {"{\"method\":\"io.hotpatch.Verify\",\"parameters\":{\"pid\":4294967297}}",
     "\"parameter\": \"pid\""},
    {"{\"method\":\"io.hotpatch.Verify\",\"parameters\":{\"pid\":2147483647,\"options\":{"
     "\"dryrun\":true}}}",
     "dryrun"},
    {"{\"method\":\"io.hotpatch.Set\",\"parameters\":{\"pid\":2147483647,\"edits\":[{\"site\":"
     "\"f\"}]}}",
     "\"parameter\": \"value\""},
    {"{\"method\":\"io.hotpatch.Inspect\",\"parameters\":{\"patch\":\"/etc/passwd!\"}}",
     "\"parameter\": \"patch\""},
};

TEST(a_malformed_message_is_answered_and_the_connection_goes_on) {
    victim target = start_victim(PROGRAM);
    varlink link = varlink_connect();
    for (size_t i = 0; i < COUNT(bad_messages); i++)
        assert_has(json_dumps(varlink_call(&link, bad_messages[i][0]), 0), bad_messages[i][1]);
    assert_both_carry_on(&target);
}
