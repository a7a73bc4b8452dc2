/* The bridge: a few functions in the target that tell its unwinders about patches' code.
 *
 * An unwinder asks the C library which library an address lies in. The bridge wraps those look-ups,
 * so one piece of code serves every unwinder, and none has to be called to register anything. */
#pragma once

#include "program/program.h"
#include "runtime/bridge/table.h"

/* `header->code` is 0 if the process has no bridge. */
hp_error *hp_bridge_find(const hp_process *process, hp_bridge_header *header);

/* The memory that a bridge needs: a read-only table, followed by read-execute code. */
uint64_t hp_bridge_table_size(void);
uint64_t hp_bridge_code_size(void);
/* Fills such memory. The header must have `code` and the look-ups, and gets the rest. */
hp_error *hp_bridge_install(const hp_process *process, hp_bridge_header *header);

/* Makes `code` known to unwinders, unless it is already. `eh_frame` ends with a zero word. */
hp_error *hp_bridge_add(const hp_process *process, const hp_bridge_header *header, hp_range code,
                        uint64_t eh_frame);
