/* Applies fixes to the copy on the stage, with patch(1). */
#pragma once

#include "client/builder/series/fixes.h"
#include "client/builder/workspace/workspace.h"

/* A series holds the fixes of earlier releases too. This finds those that the source may have. The
 * stage must be empty. */
hp_error *fixes_find_present(workspace *space, fix_list *fixes);
/* Fills in the fix's files, or finds it needless. After a refusal the copy is as it was. */
hp_error *fix_apply(workspace *space, fix *one);
