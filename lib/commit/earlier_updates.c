#include "commit/earlier_updates.h"

#include "commit/outline.h"
#include "patch/record/dependencies.h"
#include "patch/request/relation.h"

#include <string.h>

/* NULL unless the record is of another patch for the same load of the same build. */
static const char *marks_of_earlier(const hp_record *record, const hp_request *request) {
    const char *build_id = hp_fact_text(record, HP_FACT_BUILD_ID);
    if (!build_id || !request->build_id || strcmp(build_id, request->build_id) != 0 ||
        memcmp(record->header.hash, request->hash, HP_HASH_SIZE) == 0 ||
        hp_lost_dependency(record, HP_HOLDS_SITE))
        return NULL;
    return hp_fact_text(record, HP_FACT_REBUILT);
}

hp_error *hp_check_earlier_updates(const hp_session *session, const hp_request *request) {
    HP_EACH (record, &session->records) {
        const char *conflict =
            (*record)->is_wanted
                ? NULL
                : hp_state_conflict(request->marks, marks_of_earlier(*record, request));
        if (conflict)
            return hp_refuse("%s\nRestart the process. What %s has left in it outlasts a revert.",
                             conflict, (*record)->header.name.text);
    }
    return NULL;
}

bool hp_inherits_constructors(const hp_session *session, const hp_request *request) {
    HP_EACH (record, &session->records)
        if (!(*record)->is_wanted && (*record)->header.status.preparation == HP_PREPARED &&
            hp_have_same_constructors(request->marks, marks_of_earlier(*record, request)))
            return true;
    return false;
}
