/* The directory for the symbol files that let a debugger name a patch's functions. */
#pragma once

/* Creates it if needed. NULL if it belongs to another user, or others may write to it. */
const char *symbol_directory(void);
