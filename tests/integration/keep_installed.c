/* deploy/container/keep-installed, which the image runs. tests/vm runs it in a container. */
#include "tests/integration/isolated.h"
#include "tests/integration/pinned.h"
#include "tests/integration/signing.h"

#include <signal.h>

#define IS_IN_STEP (access("socket.in-step", F_OK) == 0)
#define await_report(text) AWAIT(strstr(read_file("keeper.log", NULL), text))

static child start_keeper(void) {
    write_file("keeper.log", "", 0);
    return spawn("HOTPATCH_INTERVAL=0.1 exec %s/deploy/container/keep-installed patches "
                 ">>keeper.log 2>&1",
                 source_directory);
}

/* The folder changes all at once, as a ConfigMap does. */
static void publish(const char *commands) {
    shell(0,
          "next=$(mktemp -d folder-XXXXXX) && cd $next && %s && cd .. && ln -s $next link && "
          "mv -T link patches",
          commands);
}

TEST(a_folder_of_patches_is_kept_installed) {
    REQUIRE_ROOT();
    REQUIRE(!IS_SANITIZED, "it runs no code that other tests do not");
    isolate_test();
    char *build_id = build_pinned_pair(PINNED_PROGRAM);
    build_pinned("other", "victim", build_id, "HOTPATCH_RETURN(\"f\", 5);");
    make_trusted_key("alice");
    sign("alice", "fix.o");
    sign("alice", "other.o");
    victim target = run_victim("./victim");
    publish("cp ../fix.o 'a $fix.o' && cp ../fix.o.sig 'a $fix.o.sig'");
    assert_has(shell(2, "%s/deploy/container/keep-installed patches --for 1s", source_directory),
               "--for cannot be used");
    child keeper = start_keeper();
    AWAIT(IS_IN_STEP);
    assert_answer(&target, "f", 2);

    publish("cp ../other.o 'a $fix.o'");
    await_report("nothing is uninstalled while a $fix.o is refused");
    ck_assert(!IS_IN_STEP);
    assert_answer(&target, "f", 2);

    build_patch("loose", "HOTPATCH_RETURN(\"f\", 6);");
    sign("alice", "loose.o");
    publish("cp ../loose.o ../loose.o.sig .");
    await_report("nothing is uninstalled while loose.o is refused");
    assert_answer(&target, "f", 2);

    publish("cp ../other.o 'a $fix.o' && cp ../other.o.sig 'a $fix.o.sig'");
    AWAIT(IS_IN_STEP);
    assert_answer(&target, "f", 5);

    kill(keeper.pid, SIGTERM);
    ck_assert_int_eq(finish(&keeper, NULL), 0);
    ck_assert(!IS_IN_STEP);
    assert_answer(&target, "f", 5);
    publish("true");
    start_keeper();
    AWAIT(IS_IN_STEP);
    assert_answer(&target, "f", 1);
}
