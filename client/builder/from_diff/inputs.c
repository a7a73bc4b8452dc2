#include "client/builder/from_diff/inputs.h"

#include "client/builder/support/files.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static hp_error *note_input(hp_arena *arena, const hp_strings *wanted, const char *path,
                            hp_strings *names) {
    const char *name = basename(path);
    const char **found =
        wanted->count ? bsearch(&name, wanted->items, wanted->count, sizeof name, hp_compare_texts)
                      : NULL;
    return found ? strings_add_once(arena, names, *found) : NULL;
}

/* The preprocessor marks each file that it enters with a line such as: # 1 "src/util.h" 1 */
static hp_error *read_unit(hp_arena *arena, const char *path, const hp_strings *wanted,
                           hp_strings *names) {
    HP_SCRATCH(scratch);
    hp_buffer text = {0};
    HP_TRY(file_read(&scratch, path, &text));
    for (char *at = (char *)text.bytes; (at = strstr(at, "\n# "));) {
        at += strlen("\n# ");
        char *quote = at + strspn(at, "0123456789 ");
        if (!isdigit((unsigned char)*at) || *quote != '"')
            continue;
        at = quote + 1 + strcspn(quote + 1, "\"\n");
        if (*at != '"')
            continue;
        *at++ = 0;
        HP_TRY(note_input(arena, wanted, quote + 1, names));
    }
    return NULL;
}

hp_error *inputs_read(hp_arena *arena, const build_records *records, const hp_strings *touched,
                      unit_inputs *inputs) {
    hp_strings wanted = {0};
    inputs->records = records;
    HP_NEW(arena, inputs->names, records->units.count + 1);
    HP_EACH (file, touched)
        APPEND(arena, &wanted, basename(*file));
    HP_SORT(&wanted, hp_compare_texts);
    HP_EACH (unit, &records->units) {
        hp_strings *names = &inputs->names[unit - records->units.items];
        HP_TRY(note_input(arena, &wanted, unit->source, names));
        HP_TRY(read_unit(arena, hp_format(arena, "%s/%s.i", records->directory, unit->key), &wanted,
                         names));
        HP_SORT(names, hp_compare_texts);
    }
    return NULL;
}

const hp_strings *inputs_of(const unit_inputs *inputs, const compilation *unit) {
    return &inputs->names[unit - inputs->records->units.items];
}
