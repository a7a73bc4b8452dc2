/* What `make install` leaves, used from outside the checkout; and a client that is not ours. */
#include "tests/integration/isolated.h"
#include "tests/integration/pinned.h"
#include "tests/support/programs.h"

#define REQUIRE_PLAIN_BUILD() REQUIRE(!IS_SANITIZED, "it runs no code that other tests do not")

static void install_here(void) {
    shell(0, "MAKEFLAGS= make -s -C %s BUILD=%s PREFIX=$PWD/usr -o all install", source_directory,
          build_directory);
}

TEST(systemd_accepts_the_units) {
    REQUIRE_PROGRAM("systemd-analyze");
    REQUIRE_PLAIN_BUILD();
    install_here();
    ck_assert_str_eq(
        shell(0, "MANPATH=$PWD/usr/share/man systemd-analyze verify usr/lib/systemd/system/* 2>&1"),
        "");
    assert_has(shell(0, "mkdir -p root/etc && systemd-sysusers --dry-run --root=root "
                        "$PWD/usr/lib/sysusers.d/hotpatch.conf"),
               "group 'hotpatch'");
}

TEST(the_example_links_with_the_installed_library_and_patches) {
    REQUIRE(!IS_SANITIZED, "a program without the sanitizers cannot load this library");
    install_here();
    build_pinned_pair(PINNED_PROGRAM);
    victim target = run_victim("./victim");
    shell(0,
          "cc -Wall -Wextra -Werror %s/examples/apply-with-library.c "
          "$(PKG_CONFIG_PATH=usr/lib/pkgconfig pkg-config --cflags --libs hotpatch) -o example",
          source_directory);
    ck_assert_str_eq(shell(0, "LD_LIBRARY_PATH=usr/lib ./example %d fix.o", target.pid),
                     "applied\n");
    assert_answer(&target, "f", 2);
    ck_assert_str_eq(shell(0, "nm -D --defined-only usr/lib/libhotpatch.so | sed -n 's/.* [^A] "
                              "\\(.*\\)@@HOTPATCH_.*/\\1/p; t; / A /!p' | sort"),
                     shell(0, "cd usr/include/hotpatch && grep -ohE '\\bhotpatch_[a-z_]+\\(' "
                              "hotpatch.h view.h | tr -d '(' | sort -u"));
}

TEST(the_manuals_name_every_command_and_option) {
    REQUIRE_PROGRAM("man");
    REQUIRE_PLAIN_BUILD();
    install_here();
    ck_assert_str_eq(
        shell(0,
              "for program in $(ls usr/bin); do MANWIDTH=300 LC_ALL=C man --warnings -M "
              "usr/share/man $program >page; "
              "$program --version | grep -q ' " HOTPATCH_VERSION
              "$' || echo $program has no version; "
              "for word in $({ $program --help; [ $program != hotpatchctl ] || for verb in "
              "$($program --help | grep -oE '^  [a-z]+ '); do $program $verb --help | tail -n +3 "
              "| sed 's/^ *//'; done; } | grep -oE -- '--[a-z][a-z-]+|^  [a-z]+ '); do "
              "grep -q -e $word page || echo $program lacks $word; done; done"),
        "");
}

static char *complete_in_bash(const char *line) {
    return shell(0,
                 "bash -c '. %s/client/completion/hotpatch.bash; COMP_WORDS=(%s); "
                 "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); "
                 "_hotpatchctl hotpatchctl; echo \"${COMPREPLY[*]}\"'",
                 source_directory, line);
}

TEST(bash_and_zsh_complete_commands_options_and_names) {
    REQUIRE_PROGRAM("zsh");
    REQUIRE_PLAIN_BUILD();
    start_isolated_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    victim target = run_victim("./victim");
    shell(0, "hotpatchctl install fix.o --name 'x$(touch ran)'");
    ck_assert_str_eq(complete_in_bash("hotpatchctl --json ins"), "inspect install\n");
    ck_assert_str_eq(complete_in_bash("hotpatchctl status --pro"), "--prometheus\n");
    ck_assert_str_eq(complete_in_bash("hotpatchctl inspect --verb"), "--verbose\n");
    ck_assert_str_eq(complete_in_bash("hotpatchctl install --res"), "--resume\n");
    assert_has(complete_in_bash(format("hotpatchctl revert --tree %d x", target.pid)), "touch");
    ck_assert_str_eq(complete_in_bash("hotpatchctl apply --unit a fix.o"), "fix.o\n");
    /* Bash splits --socket=socket into three words. */
    assert_has(complete_in_bash("hotpatchctl --socket = socket --timeout = 1 uninstall x"),
               "touch");
    ck_assert_str_eq(complete_in_bash("hotpatchctl list --exe = vict"),
                     complete_in_bash("hotpatchctl list --exe vict"));
    ck_assert_str_eq(complete_in_bash("hotpatchctl uninstall x"), "x\\$\\(touch\\ ran\\)\n");
    ck_assert_str_eq(complete_in_bash(format("hotpatchctl revert %d x", target.pid)),
                     "x\\$\\(touch\\ ran\\)\n");
    ck_assert_str_eq(complete_in_bash(format("hotpatchctl verify %d x", target.pid)),
                     "x\\$\\(touch\\ ran\\)\n");
    ck_assert_str_eq(complete_in_bash("hotpatchctl list --cor"), "--core\n");
    char *settings = format("fpath=($PWD $fpath); autoload compinit; compinit -uD; PS1='ready>'\n"
                            "hotpatchctl() { if [[ $* == *--(help|json)* ]] command hotpatchctl "
                            "$@; print -ru2 -- got:$@ }\n");
    write_file(".zshrc", settings, strlen(settings));
    shell(0, "cp %s/client/completion/hotpatch.zsh _hotpatch; : >screen", source_directory);
    child zsh = spawn("ZDOTDIR=$PWD TERM=xterm exec script -qfc 'zsh -di' screen >/dev/null");
    AWAIT(strstr(read_file("screen", NULL), "ready>"));
    dprintf(fileno(zsh.input), "hotpatchctl unin\tx\t--dry\t\n");
    AWAIT(strstr(read_file("screen", NULL), "got:uninstall x$(touch ran) --dry-run"));
    dprintf(fileno(zsh.input), "hotpatchctl revert --exe=victim x\t\n");
    AWAIT(strstr(read_file("screen", NULL), "got:revert --exe=victim x$(touch ran)"));
    ck_assert_int_ne(access("ran", F_OK), 0);
}

static void assert_step(child *client, const char *expected) {
    char line[512] = "";
    ck_assert_ptr_nonnull(fgets(line, sizeof line, client->output));
    ck_assert_str_eq(line, expected);
}

TEST(a_generated_go_client_drives_the_daemon) {
    REQUIRE_PROGRAM("varlink-go-interface-generator");
    REQUIRE_PLAIN_BUILD();
    start_daemon();
    build_pinned_pair(PINNED_PROGRAM);
    victim target = run_victim("./victim");
    /* The client has the bindings of release 0.1.0. Today's must compile too. */
    shell(0,
          "top=%s; generate() { mkdir -p go/src/$1 && cp $top/$2/io.hotpatch.varlink go/src/$1 && "
          "varlink-go-interface-generator go/src/$1/io.hotpatch.varlink; }; "
          "export GO111MODULE=off GOFLAGS= GOPATH=$PWD/go:/usr/share/gocode; "
          "generate today proto && go build today && generate iohotpatch tests/compatibility/0.1.0 "
          "&& go build -o client $top/tests/varlink/client.go",
          source_directory);
    static const struct {
        const char *line;
        long answer;
    } steps[] = {{"hotpatchd true f\n", 2},
                 {"true\n", 1},
                 {"1 done\n", 2},
                 {"CVE-2099-0001 patched 0 true\n", 1}};
    child client = spawn("exec ./client socket %d fix.o 2>&1", target.pid);
    for (size_t i = 0; i < COUNT(steps); i++) {
        assert_step(&client, steps[i].line);
        assert_answer(&target, "f", steps[i].answer);
        dprintf(fileno(client.input), "\n");
    }
    ck_assert_int_eq(finish(&client, NULL), 0);
}
