/* What a release has stored opens in every later one. The samples are never regenerated. */
#include "plan/edit.h"
#include "tests/support/product.h"

static const char every_entry[] =
    "entry a replacement;entry b wrapper (wrapper);entry c return -1;entry d trap;"
    "call e+1 replacement;call e+2 nop;jump e+3 e+30;jump e+4 always;jump e+5 never;far e+6 "
    "replacement;"
    "import lib.so:f replacement;immediate e+7 1000;displacement e+8 16;displacement e+9 "
    "own_data;nop e+10 jump e+30;"
    "nop e+11 call replacement;data g 7;data h+8 replacement;pair i own_data,replacement;";

static void assert_every_entry(const char *path) {
    HP_SCRATCH(arena);
    hp_request request;
    size_t size = 0;
    const char *bytes = read_file(path, &size);
    ck_assert_ptr_null(hp_request_from_patch(&arena, "stem", bytes, size, &request));
    HP_EACH (edit, &request.edits)
        assert_has(every_entry, format("%s %s %s;", hp_site_kind_name(edit->kind), edit->place,
                                       hp_edit_value(&arena, edit)));
    ck_assert_uint_eq(request.edits.count, count_of(every_entry, ";"));
    ck_assert_str_eq(request.name, "every-entry");
    ck_assert(request.off_stack.count == 1 && request.load_hooks.count == 1 &&
              request.unload_hooks.count == 1);
}

TEST(a_patch_file_of_version_1_opens) {
    assert_every_entry(format("%s/tests/formats/patch-1.elf", source_directory));
    shell(0, "clang -O2 -fPIC -I%s/lib/include -c %s/tests/formats/every-entry.c", source_directory,
          source_directory);
    assert_every_entry("every-entry.o");
}

TEST(a_record_of_version_1_opens) {
    HP_SCRATCH(arena);
    hp_header header;
    hp_record record;
    size_t size = 0;
    const uint8_t *bytes = (const uint8_t *)read_file(
        format("%s/tests/formats/record-1.bin", source_directory), &size);
    memcpy(&header, bytes, sizeof header);
    ck_assert_uint_eq(sizeof header + hp_size(header.body), size);
    ck_assert_ptr_null(hp_record_decode(&arena, &header, bytes + sizeof header, &record));
    ck_assert_str_eq(record.header.name.text, "fix-vat");
    ck_assert(record.header.status.order == 1 && record.sites.count == 1 &&
              record.functions.count == 1);
    const hp_site *site = &record.sites.items[0];
    ck_assert_str_eq(site->place.text, "price");
    ck_assert_str_eq(record.functions.items[0].name, "price_fixed");
    ck_assert(site->kind == HP_SITE_ENTRY && site->size == 5 && site->flags == HP_SITE_SPLIT);
    ck_assert_uint_eq(site->address + 5 + (uint64_t)hp_load_signed(site->patched + 1, 4),
                      record.functions.items[0].range.start);
}
