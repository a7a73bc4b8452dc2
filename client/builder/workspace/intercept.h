/* hotpatch-build in the place of a compiler. It makes what the compiler would, and leaves records:
 *
 *     RECORDS/KEY.unit   the compilation          CACHE/KEY.o     its object, marked with the key
 *     RECORDS/KEY.i      its preprocessed source  CACHE/KEY.log   what the compiler printed
 *     RECORDS/NAME.elf   a linker's output, with its symbols
 *     RECORDS/NAME.link  where it went, and its flags; NAME.foreign has its inputs without a mark
 *     RECORDS/progress   a byte for each object */
#pragma once

/* Returns the exit code. */
int intercept(const char *program, int argc, char **argv);
