/* Keeps the idle daemon small. */
#pragma once

/* Unmaps the pages of code and constants that starting up touched. They stay in the page cache,
 * and workers lose nothing, since a fork does not inherit such pages. */
void footprint_shed(void);
