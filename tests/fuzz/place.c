/* SITE, a newline, and VALUE, as `set` takes them. */
#include "patch/request/edit.h"
#include "program/place_name.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    HP_SCRATCH(arena);
    char *value = hp_trimmed(&arena, (const char *)bytes, size);
    const char *site = strsep(&value, "\n");
    hp_request request;
    hp_place_name name;
    int64_t number = 0;
    if (!value || !hp_succeeded(hp_request_from_edits(
                      &arena, NULL, &(hotpatch_edit){site, value, NULL}, 1, size % 2, &request)))
        return 0;
    const hp_edit *edit = &request.edits.items[0];
    if (hp_succeeded(hp_parse_place(&arena, edit->place, &name)))
        REQUIRE(!name.symbol || *name.symbol);
    if (edit->value.form && !hp_parse_integer(edit->value.text, &number))
        hp_ignore(hp_parse_place(&arena, edit->value.text, &name));
    hp_edit_value(&arena, edit);
    return 0;
}
