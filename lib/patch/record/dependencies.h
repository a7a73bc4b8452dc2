/* The libraries that a patch relies on and the process can unload: those that hold its sites, its
 * destinations, and the symbols that it is bound to. program/lifetime.h says how they are known. */
#pragma once

#include "patch/link/link.h"
#include "patch/record/record.h"

/* Fills record->dependencies from the record's sites and the link's bindings. `link` is NULL for a
 * patch without a file. `others` are the records that the process has. */
hp_error *hp_collect_dependencies(hp_program *program, const hp_records *others,
                                  const hp_link *link, hp_record *record);
/* Whether both were bound to the same loads of the same libraries. If not, the older one's data may
 * point into a library that is gone, and its memory must not be reused. */
bool hp_has_same_dependencies(const hp_record *older, const hp_record *newer);

/* For a record that was just read: flags its lost libraries, and the sites in them. */
void hp_find_lost_dependencies(const hp_process *process, hp_record *record);
/* The same later on, and for a record that this request has planned. Sets `newly_lost` if a library
 * has gone since the last look. The answer lasts only while all threads are held. */
hp_error *hp_recheck_dependencies(const hp_program *program, hp_record *record,
                                  const hp_dependency **newly_lost);
/* Call it after hp_recheck_dependencies, in the same stop. */
hp_error *hp_write_cookies(const hp_process *process, hp_record *record);
/* The first lost library that has one of these roles, or NULL. */
const hp_dependency *hp_lost_dependency(const hp_record *record, unsigned roles);
