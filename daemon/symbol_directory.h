/* Where workers leave the files that debuggers read patches' names from. */
#pragma once

/* NULL if there can be none that is ours alone. */
const char *symbol_directory(void);
