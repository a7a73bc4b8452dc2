/* Selectors for hosts without systemd, the programs to leave alone, and pins to a library. */
#include "tests/integration/isolated.h"
#include "tests/integration/pinned.h"

#include <sys/mount.h>

#define ID "4f1c9a7be2d04c6a8b35e7f09d1a2c3b4e5f60718293a4b5c6d7e8f901234567"

TEST(pids_with_commas_are_each_served_once_and_a_missing_one_fails) {
    start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    victim one = run_victim("./victim");
    victim two = run_victim("./victim");
    victim other = run_victim("./victim");
    json_t *reply = json_of(0, "apply '%d, %d,%d,' fix.o", two.pid, one.pid, two.pid);
    ck_assert_uint_eq(json_array_size(json_at(reply, "results")), 2);
    assert_answer(&one, "f", 2);
    assert_answer(&two, "f", 2);
    assert_answer(&other, "f", 1);
    ck_assert_uint_eq(count_of(shell(0, "hotpatchctl list %d,%d", one.pid, two.pid), "applied"), 2);
    assert_has(shell(0, "hotpatchctl stale %d,%d", one.pid, two.pid), "among these");
    assert_has(shell(1, "hotpatchctl stale %d,2147483647", one.pid), "2147483647: no such process");
    assert_has(shell(1, "hotpatchctl revert %d,2147483647 fix", one.pid), "no such process");
    assert_answer(&one, "f", 1);
    assert_has(shell(2, "hotpatchctl list %d,,%d", one.pid, two.pid), "not a list of process IDs");
    assert_has(shell(2, "hotpatchctl list %d,nginx", one.pid), "not a list of process IDs");
    varlink link = varlink_connect();
    static const char *const invalid[] = {"\"pids\":[]", "\"pids\":[0]", "\"tree\":0",
                                          "\"cgroup\":\"\"", "\"container\":\"4f\""};
    for (size_t i = 0; i < COUNT(invalid); i++) {
        char *call = format("{\"method\":\"io.hotpatch.List\",\"parameters\":{%s}}", invalid[i]);
        assert_has(invalid[i], text_at(varlink_call(&link, call), "parameters.parameter"));
    }
}

TEST(a_tree_is_a_process_and_all_its_descendants) {
    start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    victim under_shell = run_victim("sh -c './victim; exit'");
    victim outside = run_victim("./victim");
    ask(&under_shell, "bear");
    char *output = shell(0, "hotpatchctl apply --tree %d fix.o", under_shell.pid);
    ck_assert_uint_eq(count_of(output, "skipped"), 1);
    assert_answer(&under_shell, "f", 2);
    AWAIT(access("patched", F_OK) == 0);
    assert_answer(&outside, "f", 1);
    output = shell(0, "hotpatchctl verify --tree %d fix", under_shell.pid);
    ck_assert_uint_eq(count_of(output, "skipped"), 1);
    assert_has(shell(1, "hotpatchctl list --tree 2147483647"), "no process runs in the tree of");
    assert_has(shell(2, "hotpatchctl list --tree nginx"), "--tree takes one process ID");
}

/* Within the test's own mount namespace, /proc then shows the process in these cgroups. */
static void pretend_cgroups(const victim *target, const char *text) {
    char *file = format("cgroup-%d", target->pid);
    bool is_mounted = access(file, F_OK) == 0;
    write_file(file, text, strlen(text));
    ck_assert(is_mounted ||
              mount(file, format("/proc/%d/cgroup", target->pid), NULL, MS_BIND, NULL) == 0);
}

static const struct {
    const char *selector, *inside, *outside;
} placements[] = {
    {"--cgroup /shop/web", "0::/shop/web\n", "0::/shop/webmail\n"},
    {"--cgroup shop/web/", "0::/shop/web/worker\n", "0::/shop\n"},
    {"--cgroup 0::/shop", "0::/shop/web\n", "0::/old/shop\n"},
    {"--cgroup /sys/fs/cgroup/shop", "0::/shop\n", "3:cpu:/shop\n0::/\n"},
    {"--cgroup /sys/fs/cgroup/cpu/shop", "3:cpu:/shop\n0::/\n", "4:memory:/shop\n3:cpu:/\n"},
    {"--cgroup /sys/fs/cgroup/systemd/shop", "1:name=systemd:/shop\n", "3:cpu:/shop\n"},
    {"--container " ID, "0::/system.slice/docker-" ID ".scope\n", "0::/docker-0" ID ".scope\n"},
    {"--container 4F1C9A7BE2D0", "5:pids:/docker/" ID "\n", "0::/docker/4f1c9a7be2d0\n"},
    {"--container 4f1c9a7be2d0", "0::/machine.slice/libpod-" ID ".scope/container\n",
     "0::/machine.slice/libpod-conmon-" ID ".scope\n"},
    {"--container containerd://" ID, "0::/../../kubepods.slice/cri-containerd-" ID ".scope\n",
     "0::/kubepods.slice\n"},
};

TEST(cgroups_and_containers_are_told_from_their_neighbours) {
    REQUIRE_ROOT();
    start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    victim inside = run_victim("./victim");
    victim outside = run_victim("./victim");
    for (size_t i = 0; i < COUNT(placements); i++) {
        pretend_cgroups(&inside, placements[i].inside);
        pretend_cgroups(&outside, placements[i].outside);
        shell(0, "hotpatchctl apply %s fix.o", placements[i].selector);
        assert_answer(&inside, "f", 2);
        ck_assert_msg(ask(&outside, "f") == 1, "%s took too much", placements[i].selector);
        shell(0, "hotpatchctl revert %s fix", placements[i].selector);
        assert_answer(&inside, "f", 1);
    }
    assert_has(shell(1, "hotpatchctl list --container 000000000000"), "in the container 0000");
    assert_has(shell(2, "hotpatchctl list --container web"), "use --cgroup or --tree");
    assert_has(shell(2, "hotpatchctl list --cgroup ' '"), "is empty");
}

static void exclude(const char *text) {
    shell(0, "mkdir -p config");
    write_file("config/exclude", text, strlen(text));
}

TEST(excluded_programs_are_patched_only_when_they_are_named) {
    child daemon = start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    char *here = get_current_dir_name();
    shell(0, "mkdir real && ln -s real link && for name in db-main gone real/tool 'a b'; do "
             "cp victim \"$name\"; done");
    exclude(format(
        "\xef\xbb\xbf# Not these.\r\n  db-*  # the databases\r\n\n%s/link/tool\n%s/go?e\n'a b'",
        here, here));
    victim plain = run_victim("./victim");
    victim spared[] = {run_victim("./db-main"), run_victim("./gone"), run_victim("real/tool"),
                       run_victim("'./a b'")};
    shell(0, "rm gone");
    ck_assert_uint_eq(count_of(shell(0, "hotpatchctl apply --all fix.o"), "exclude list"), 4);
    assert_answer(&plain, "f", 2);
    finish(&plain, NULL);
    assert_has(shell(3, "hotpatchctl apply --all fix.o"), "is excluded");
    shell(0, "hotpatchctl install fix.o");
    victim late = run_victim("./db-main");
    await_sweep(&daemon);
    assert_answer(&late, "f", 1);
    for (size_t i = 0; i < COUNT(spared); i++)
        assert_answer(&spared[i], "f", 1);
    assert_has(shell(0, "hotpatchctl status"), "0 patched, 0 exposed, 5 excluded");
    shell(0, "hotpatchctl apply --exe real/tool fix.o");
    assert_answer(&spared[2], "f", 2);
    shell(0, "hotpatchctl revert --all fix");
    assert_answer(&spared[2], "f", 1);

    /* A list that cannot be read spares everything, and nothing looks green. */
    exclude("db-*\nbin/tool\n");
    plain = run_victim("./victim");
    await_sweep(&daemon);
    assert_has(shell(1, "hotpatchctl status"), "exclude: line 2 is neither");
    shell(1, "hotpatchctl apply --all fix.o");
    shell(1, "hotpatchctl install fix.o");
    assert_answer(&plain, "f", 1);
    exclude("");
    await_sweep(&daemon);
    await_answer(&late, "f", 2);
}

TEST(an_excluded_program_is_known_by_its_links_and_its_folder) {
    start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    char *here = get_current_dir_name();
    shell(0, "mkdir real && mv victim real/tool-1.2 && ln -s tool-1.2 real/tool && "
             "ln -s real link && ln -s real/tool a-name-that-the-kernel-cuts");
    run_victim("./a-name-that-the-kernel-cuts");
    const char *const matching[] = {"a-name-that-the-kernel-cuts",
                                    "a-n*",
                                    "tool",
                                    "\"tool\"",
                                    format("%s/real/", here),
                                    format("%s/real", here),
                                    format("%s/link", here),
                                    format("%s/link/t*", here)};
    for (size_t i = 0; i < COUNT(matching); i++) {
        exclude(matching[i]);
        assert_has(shell(3, "hotpatchctl apply --all fix.o --dry-run"), "is excluded");
    }
    exclude(format("too\na-name\nreal\n%s/rea\n%s/link/x*\n", here, here));
    shell(0, "hotpatchctl apply --all fix.o --dry-run");
    static const char *const unclear[] = {"tool,other", "tool other", "\"tool", "'tool' 'other'"};
    for (size_t i = 0; i < COUNT(unclear); i++) {
        exclude(unclear[i]);
        assert_has(shell(1, "hotpatchctl status"), "line 1 is not one program");
    }
    shell(0, "ln -sf unmounted config/exclude");
    assert_has(shell(1, "hotpatchctl status"), "link to a file that is missing");
}

TEST(upgrading_all_leaves_an_excluded_program_alone) {
    REQUIRE_ROOT();
    start_isolated_daemon();
    build_victim("gcc -O2 -g",
                 SOURCE(
                     OPAQUE long f(long x) { return 1; } PROBE(f) { return f(x); }),
                 "");
    victim target = run_victim("./victim");
    shell(0, "rm victim");
    build_victim("gcc -O2 -g",
                 SOURCE(
                     OPAQUE long f(long x) { return 2; } PROBE(f) { return f(x); }),
                 "");
    exclude("victim\n");
    assert_has(shell(0, "hotpatchctl upgrade --all"), "exclude list");
    assert_answer(&target, "f", 1);
    shell(0, "hotpatchctl upgrade --tree %d", target.pid);
    assert_answer(&target, "f", 2);
}

static void write_fix(const char *more) {
    char *text = format("#include <hotpatch/patch.h>\n%s\n%s\n", PINNED_FIX, more);
    write_file("written.c", text, strlen(text));
}

TEST(a_patch_for_a_function_of_a_library_is_pinned_to_the_library_that_runs) {
    start_daemon();
    char *running = build_pinned_library();
    build_victim("gcc -O2", victim_source("libf_host.c"), "");
    victim target = run_victim("./victim");
    assert_answer(&target, "open", 1);
    write_fix("");
    const char *build = format("hotpatch-build written.c --target /proc/%d/exe", target.pid);
    assert_has(shell(0, "%s -o before.hp", build), "so it is pinned to that and not to victim");
    assert_has(shell(0, "hotpatchctl inspect before.hp"), format("libf.so, build %s", running));

    shell(0, "rm libf.so");
    build_pinned_library();
    victim upgraded = run_victim("./victim");
    assert_answer(&upgraded, "open", 1);
    assert_has(ctl(3, "apply", &upgraded, "before.hp"), "another build of libf.so");
    assert_answer(&upgraded, "f", 1);
    if (geteuid() != 0) {
        assert_has(shell(3, "%s -o after.hp", build), "only root can read");
        return;
    }
    shell(0, "%s -o after.hp", build);
    ctl(0, "apply", &target, "after.hp");
    assert_answer(&target, "f", 2);

    write_fix("HOTPATCH_REPLACE(\"probe_close\", fixed);");
    assert_has(shell(0, "%s -o both.hp", build), "changes any build of libf.so");
    assert_has(shell(0, "hotpatchctl inspect both.hp"), "pinned to:   victim");
}
