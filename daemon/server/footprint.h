/* Keeps the idle daemon small. */
#pragma once

/* Drops the read-only pages that start-up touched from the resident set. They stay in the page
 * cache, and fork would not have copied their page-table entries to a worker anyway. */
void footprint_shed(void);
