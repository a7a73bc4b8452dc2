/* Addresses, instructions and the contents of sites, as people read them. */
#pragma once

#include "patch/record/record.h"

/* "price+0x31", "getpid@plt" or "getpid@got". */
const char *hp_show_address(hp_program *program, uint64_t address);
const char *hp_show_instruction(hp_program *program, const hp_instruction *one);
/* A word that points into a module, a patch or generated code is shown as an address. */
const char *hp_show_number(hp_program *program, int64_t value, size_t size);
/* What these bytes would be at the site: instructions or a value, with symbols. */
const char *hp_show_site(hp_program *program, const hp_site *site, const uint8_t *bytes);
