/* Calling a function in the target, on a borrowed thread, while the others run. */
#pragma once

#include "commit/session.h"

/* Holds a thread that is known to be free to call the C library. If none becomes so within the
 * timeout, the error shows where each one is. */
hp_error *hp_borrow_for_call(hp_session *session, uint64_t timeout, hp_thread *thread);
/* Holds one for an IFUNC resolver, which takes no locks. */
hp_error *hp_borrow_for_resolver(hp_session *session, uint64_t timeout, hp_thread *thread);

/* Runs the function on the record's stack, keeping the thread's errno, and gives the thread back.
 */
hp_error *hp_call_and_give_back(hp_session *session, hp_thread *thread, const hp_record *record,
                                uint64_t function, bool is_resolver, int64_t *result);
