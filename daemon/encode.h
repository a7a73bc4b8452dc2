/* Converts the library's results to the JSON of the interface's types. */
#pragma once

#include <hotpatch/hotpatch.h>
#include <jansson.h>

json_t *encode_texts(const hotpatch_text *texts);
json_t *encode_sites(const hotpatch_site *sites);
json_t *encode_patch(const hotpatch_patch *patch);
json_t *encode_process(pid_t pid, const char *command, const hotpatch_patch *patches);
json_t *encode_symbols(const hotpatch_symbol *symbols);
json_t *encode_values(const hotpatch_value *values);
json_t *encode_lines(const hotpatch_line *lines);
json_t *encode_change(pid_t pid, const char *command, bool dry_run, const hotpatch_report *report);
