/* What the builder and its patches say about each fix, once the last trial has succeeded. */
#pragma once

#include "client/builder/from_diff/trial.h"

hp_error *claims_list_verdicts(const trial *self, const fix_list *fixes);
/* Gives each of the run's modules its patch, with the CVEs that it fixes and those that stay open.
 */
hp_error *claims_write_patches(trial *self, const fix_list *fixes);
