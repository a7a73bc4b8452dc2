/* hotpatch-build --rehearse. It patches only the descendants of the command that it runs. */
#include "tests/integration/build_project.h"

#define MAKE "cc -O2 -fPIC -shared part.c timer.c -o libpart.so"
#define BUILD "hotpatch-build --source old --target libpart.so --cache cache "

TEST(a_rehearsal_shows_whether_objects_survive_the_switch) {
    unpack_project("rehearsed");
    build_target(MAKE);
    shell(0, "cc old/test.c -L. -lpart -Wl,-rpath,$PWD -o test && " BUILD
             "--diff fix.diff -o unsafe.hp -- " MAKE " && diff -u old/part.c new/part.c | " BUILD
             "--diff - -o safe.hp -- " MAKE);

    json_t *result = json_loads(
        shell(0, "hotpatch-build --rehearse safe.hp --json -- './test && sh -c ./test'"), 0, NULL);
    ck_assert_int_ge(json_integer_value(json_at(result, "applies")), 2);
    ck_assert_int_ge(json_integer_value(json_at(result, "reverts")), 2);
    assert_has(shell(1, "hotpatch-build --rehearse unsafe.hp -- ./test"),
               "the command failed with exit code 9");
    assert_has(shell(1, "hotpatch-build --rehearse safe.hp -- false"), "before the patch was ever");
    assert_has(shell(3, "hotpatch-build --rehearse safe.hp -- true"), "never applied");
    assert_has(shell(2, "hotpatch-build --rehearse safe.hp"), "the command is missing");
    assert_has(shell(2, BUILD "--rehearse safe.hp -- true"), "takes only a command");
}
