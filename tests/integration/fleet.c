/* The Ansible role, on three stand-in hosts. Each is a PID namespace with its own daemon, socket,
 * store and victim, and all run the same build. */
#include "tests/integration/pinned.h"
#include "tests/integration/signing.h"
#include "tests/support/programs.h"

#define REQUIRE_FLEET()                                                                            \
    REQUIRE_ROOT();                                                                                \
    REQUIRE_PROGRAM("ansible-playbook");                                                           \
    REQUIRE(!IS_SANITIZED, "it runs no code that other tests do not")

/* The victim talks through FIFOs, so that a health check can ask it too. */
static const char start_host[] =
    "mkdir $1 && cd $1 && mkfifo in out && "
    "printf '#!/bin/sh\\nexec nsenter --pid=/proc/%s/ns/pid_for_children hotpatchctl \"$@\"\\n' $$ "
    ">ctl && "
    "printf '#!/bin/sh\\necho f >%s/in; head -n1 %s/out\\n' $PWD $PWD >ask && chmod +x ctl ask && "
    "exec unshare --kill-child --pid --mount-proc sh -c "
    "'../victim <>in 1<>out & head -n1 out >/dev/null; exec hotpatchd --socket socket --store "
    "store --config config 2>log'";

/* On the host called `allergic` the patch gives a wrong answer. */
static void start_fleet(const char *allergic) {
    static const char *const hosts[] = {"a", "b", "c"};
    char *build_id = build_pinned_pair(PINNED_PROGRAM);
    build_pinned("fix", "victim", build_id, patch_source("allergic.c"));
    write_file("start", start_host, strlen(start_host));
    for (size_t i = 0; i < COUNT(hosts); i++) {
        spawn("%s exec sh start %s", strcmp(hosts[i], allergic) ? "" : "ALLERGIC=1", hosts[i]);
        AWAIT(access(format("%s/socket", hosts[i]), F_OK) == 0);
    }
    char *here = get_current_dir_name();
    char *inventory =
        format("all:\n  hosts: {a: , b: , c: }\n  vars:\n    ansible_connection: local\n    "
               "ansible_become: false\n"
               "    ansible_python_interpreter: /usr/bin/python3\n    host: '%s/{{ "
               "inventory_hostname }}'\n"
               "    hotpatch_ctl: '{{ host }}/ctl'\n    hotpatch_socket: '{{ host }}/socket'\n"
               "    hotpatch_patch: fix.o\n    hotpatch_retries: 1\n    hotpatch_delay: 0\n"
               "    hotpatch_health_check: 'echo {{ inventory_hostname }} >>%s/checked; [ $({{ "
               "host }}/ask) = 2 ]'\n",
               here, here);
    write_file("hosts.yml", inventory, strlen(inventory));
}

static char *roll_out(int code, const char *arguments) {
    return shell(
        code,
        "HOME=$PWD LC_ALL=C.UTF-8 ANSIBLE_PIPELINING=1 ANSIBLE_REMOTE_TMP=$PWD/tmp "
        "ansible-playbook -i hosts.yml %s/deploy/ansible/rollout.yml %s >play.log 2>&1 </dev/null; "
        "code=$?; grep -v '^\\(TASK\\|skipping\\|ok\\|$\\)' play.log | cut -c-700; exit $code",
        source_directory, arguments);
}

static char *answers(void) {
    return shell(0, "echo $(a/ask) $(b/ask) $(c/ask) $(ls */store/* 2>/dev/null | wc -l)");
}

/* Only one of the hosts asks for the signature. */
TEST(a_rollout_has_a_check_mode_is_idempotent_and_can_be_taken_back) {
    REQUIRE_FLEET();
    start_fleet("");
    make_key("alice");
    sign("alice", "fix.o");
    shell(0, "install -Dm644 -t b/config/keys alice.pub");
    ck_assert_uint_eq(count_of(roll_out(0, "--check -e hotpatch_canaries=3"), "changed=1"), 3);
    ck_assert_str_eq(answers(), "1 1 1 0\n");
    ck_assert_uint_eq(count_of(roll_out(0, "-e hotpatch_batch=2"), "changed=1"), 3);
    ck_assert_str_eq(answers(), "2 2 2 3\n");
    ck_assert_str_eq(shell(0, "head -n1 checked; wc -l <checked"), "a\n3\n");
    ck_assert_uint_eq(count_of(roll_out(0, "-e hotpatch_canaries=3"), "changed=0"), 3);
    ck_assert_uint_eq(count_of(roll_out(0, "-e hotpatch_state=absent"), "changed=1"), 3);
    ck_assert_str_eq(answers(), "1 1 1 0\n");
}

static const char *const mishaps[][4] = {
    {"b", "-e hotpatch_batch=2", "2 1 1 1\n", "a\nb\nc\n"},
    {"b", "-e hotpatch_revert=all", "1 1 1 0\n", "a\nb\n"},
};

TEST_EACH(a_failed_health_check_reverts_and_halts_the_rollout, mishaps) {
    REQUIRE_FLEET();
    start_fleet(mishaps[_i][0]);
    char *output = roll_out(2, mishaps[_i][1]);
    assert_has(output, format("because %s failed", mishaps[_i][0]));
    assert_has(output, "Could not be reverted: none");
    ck_assert_str_eq(answers(), mishaps[_i][2]);
    ck_assert_str_eq(shell(0, "sort -u checked"), mishaps[_i][3]);
}

/* Stands in for ssh and sudo. A host with a file `down` is unreachable, and only sudo finds `ctl`.
 * Returns the arguments that make Ansible use them. */
static const char *go_remote(void) {
    static const char *const files[][2] = {
        {"ssh", "#!/bin/sh\nfor word; do host=$last last=$word; done\n"
                "cd ${0%/*}/$host && [ ! -e down ] || exit 255\nexec sh -c \"$last\"\n"},
        {"sudo", "#!/bin/sh\nfor last; do :; done\nPATH=$PWD:$PATH exec sh -c \"$last\"\n"},
        {"remote.yml", "{ansible_connection: ssh, ansible_user: deploy, hotpatch_ctl: ctl,\n"
                       " ansible_ssh_executable: '{{ inventory_dir }}/ssh',\n"
                       " ansible_become_exe: '{{ inventory_dir }}/sudo'}\n"}};
    for (size_t i = 0; i < COUNT(files); i++)
        write_file(files[i][0], files[i][1], strlen(files[i][1]));
    shell(0, "chmod +x ssh sudo && sed -i /ansible_become/d hosts.yml");
    return "-e @remote.yml";
}

TEST(an_unreachable_canary_halts_a_rollout_but_not_a_rollback) {
    REQUIRE_FLEET();
    start_fleet("");
    const char *remote = go_remote();
    shell(0, "touch a/down");
    assert_has(roll_out(2, remote), "may have the patch: a.");
    ck_assert_str_eq(answers(), "1 1 1 0\n");
    shell(0, "for host in a c; do $host/ctl --socket $host/socket install fix.o; done");
    roll_out(4, format("%s -e hotpatch_state=absent", remote));
    ck_assert_str_eq(answers(), "2 1 1 1\n");
}

TEST(a_host_that_is_lost_once_patched_is_named_and_the_others_are_reverted) {
    REQUIRE_FLEET();
    start_fleet("");
    char *output =
        roll_out(2, format("%s -e hotpatch_revert=all -e hotpatch_soak=1 "
                           "-e '{hotpatch_health_check: \"[ $PWD != '$PWD'/b ] || touch down\"}'",
                           go_remote()));
    assert_has(output, "because b failed. Reverted: a. Could not be reverted: b.\"");
    ck_assert_str_eq(answers(), "1 2 1 1\n");
    ck_assert_str_eq(shell(0, "grep -A1 'Let it run' play.log | grep ^ok"), "ok: [a]\nok: [b]\n");
}

TEST(a_soak_with_a_unit_is_refused_and_not_skipped) {
    REQUIRE_FLEET();
    start_fleet("");
    assert_has(roll_out(2, "-e hotpatch_soak=5m"), "hotpatch_soak is whole seconds");
    ck_assert_str_eq(answers(), "1 1 1 0\n");
}

TEST(a_rollout_can_have_a_time_limit_and_programs_to_leave_alone) {
    REQUIRE_FLEET();
    start_fleet("");
    roll_out(0, "--limit a -e hotpatch_for=2h -e hotpatch_resume=true -e hotpatch_health_check=: "
                "-e '{hotpatch_exclude: [other, vic*], hotpatch_exclude_file: \"{{ host "
                "}}/config/exclude\"}'");
    ck_assert_str_eq(read_file("a/config/exclude", NULL), "other\nvic*\n");
    ck_assert_str_eq(shell(0, "a/ask"), "1\n");
    char *status = shell(0, "a/ctl --socket a/socket status");
    assert_has(status, "1 excluded");
    assert_has(status, "  until ");
}
