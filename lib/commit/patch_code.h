/* What the code of a patch does, as its record shows it. */
#pragma once

#include "commit/session.h"

typedef bool hp_instruction_test(const hp_record *record, const hp_instruction *instruction);

/* These decode the record's copy, so they work before the patch is loaded too. An instruction that
 * cannot be decoded counts as a match. */
bool hp_record_function_has(hp_decoder *decoder, const hp_record *record, hp_range function,
                            hp_instruction_test *matches);
bool hp_record_code_has(hp_decoder *decoder, const hp_record *record, hp_instruction_test *matches);

/* Whether the program may have been given a pointer to one of the patch's functions. */
bool hp_may_outlive_revert(hp_session *session, const hp_record *record);
/* The name of a function that the patch adds, and whose address it takes or stores; or NULL. */
const char *hp_added_callback(hp_session *session, const hp_record *record);
