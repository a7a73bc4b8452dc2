#include "api/java.h"

#include "commit/change.h"
#include "commit/report.h"
#include "java/change.h"
#include "java/compiled.h"
#include "patch/plan/survey.h"

#include <string.h>

static hp_error *look(hp_session *session, hp_jvm *jvm) {
    return hp_jvm_look(&session->program, &session->options, jvm);
}

static hp_error *check_coexistence(const hp_session *session, const char *name, const char *other,
                                   const char *kind) {
    if (session->options.replace)
        return hp_refuse(
            "Java and native patches cannot be swapped in one commit; revert the %s patch %s first",
            kind, other);
    if (strcmp(name, other) == 0)
        return hp_refuse(
            "the name %s is taken by a %s patch; revert that first, or choose another name", name,
            kind);
    return NULL;
}

hp_error *hp_apply_java(hp_session *session, pid_t pid, hp_java_patch *patch) {
    hp_jvm jvm;
    HP_TRY(hp_check_name(patch->name));
    HP_TRY(hp_session_open(session, pid, true));
    HP_EACH (record, &session->records)
        if ((*record)->is_on)
            HP_TRY(check_coexistence(session, patch->name, (*record)->header.name.text, "native"));
    if (session->options.off_stack_count)
        return hp_refuse("a JVM cannot be made to wait until a function is off its stacks");
    HP_TRY(look(session, &jvm));
    hp_error *error = hp_java_apply(&jvm, patch, &session->report);
    hp_agent_close(jvm.agent);
    return error;
}

hp_error *hp_check_beside_java(hp_session *session, const char *name) {
    hp_jvm jvm;
    HP_TRY(look(session, &jvm));
    HP_EACH (patch, &jvm.ledger)
        HP_TRY(check_coexistence(session, name, patch->name, "Java"));
    return NULL;
}

static hp_error *revert_java(hp_jvm *jvm, const char *name, hotpatch_report *report) {
    hp_error *error = hp_java_revert(jvm, name, report);
    hp_agent_close(jvm->agent);
    return error;
}

hp_error *hp_revert_any(hp_session *session, const char *name) {
    hp_jvm jvm;
    HP_TRY(look(session, &jvm));
    if (name && hp_java_applied_as(&jvm, name))
        return revert_java(&jvm, name, &session->report);
    HP_TRY(hp_revert(session, name));
    if (!session->report.changed && name)
        HP_EACH (patch, &jvm.ledger)
            hp_notice(&session->program, "a Java patch that is applied: %s", patch->name);
    if (name || !jvm.ledger.count)
        return NULL;
    if (session->report.changed)
        hp_notice(&session->program,
                  "the native patches %s reverted first, in a commit of their own: %s",
                  session->options.dry_run ? "would be" : "were", session->report.name);
    return revert_java(&jvm, NULL, &session->report);
}

hp_error *hp_list_any(hp_session *session, const hotpatch_patch **patches) {
    hp_jvm jvm;
    HP_TRY(hp_report_patches(session, patches));
    HP_TRY(look(session, &jvm));
    if (!jvm.ledger.count)
        return NULL;
    HP_TRY(hp_session_take_turn(session));
    jvm.only_looks = session->options.dry_run;
    hp_error *error = hp_java_list(&jvm, (hotpatch_patch **)patches);
    /* Whoever looks at many processes passes over those that are refused, and tells of busy ones.
     */
    if (error && error->code == HOTPATCH_REFUSED)
        error->code = HOTPATCH_BUSY;
    hp_agent_close(jvm.agent);
    return error ? hp_explain(error, "cannot check the Java patch %s",
                              jvm.ledger.count ? jvm.ledger.items[0].name : "")
                 : NULL;
}

hp_error *hp_symbols_any(hp_session *session, const char *pattern,
                         const hotpatch_symbol **symbols) {
    const size_t length = strlen(HP_JAVA_PREFIX);
    hp_vm vm = {0};
    bool asks_for_java = pattern && strncmp(pattern, HP_JAVA_PREFIX, length) == 0;
    *symbols = NULL;
    if (asks_for_java)
        HP_TRY(hp_vm_open(&session->program, &vm));
    if (vm.library)
        HP_TRY(hp_list_compiled_methods(&vm, pattern + length, symbols));
    /* The launcher is a module called java, too. */
    if (!*symbols && (!vm.library || strcmp(pattern + length, "*") != 0))
        HP_TRY(hp_survey_symbols(&session->program, pattern, symbols));
    return asks_for_java && !vm.library && !*symbols ? hp_vm_require(&session->program, &vm) : NULL;
}
