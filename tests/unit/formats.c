/* What a release has stored opens in every later one. The samples are never regenerated. */
#include "api/edit_file.h"
#include "api/provenance.h"
#include "arch/relocation.h"
#include "java/patch/format.h"
#include "patch/request/bundle.h"
#include "patch/request/relation.h"
#include "tests/support/product.h"

static const char every_entry[] =
    "entry a replacement;entry b wrapper (wrapper);entry c return -1;entry d trap;"
    "call e+1 replacement;call e+2 nop;jump e+3 e+30;jump e+4 always;jump e+5 never;far e+6 "
    "replacement;"
    "import lib.so:f replacement;immediate e+7 1000;displacement e+8 16;displacement e+9 "
    "own_data;nop e+10 jump e+30;"
    "nop e+11 call replacement;data g 7;data h+8 replacement;pair i own_data,replacement;";

static hp_bytes sample(const char *name) {
    hp_bytes file = {0};
    file.bytes = (const uint8_t *)read_file(format("%s/tests/formats/%s", source_directory, name),
                                            &file.size);
    return file;
}

/* The samples were made for x86-64. Nothing in the formats differs elsewhere but the machine's
 * number and the relocations. */
static void make_native(uint8_t *object) {
    Elf64_Ehdr *header = (Elf64_Ehdr *)object;
    Elf64_Shdr *sections = (Elf64_Shdr *)(object + header->e_shoff);
    header->e_machine = HP_MACHINE;
    for (Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        Elf64_Rela *entries = (Elf64_Rela *)(object + section->sh_offset);
        if (section->sh_type == SHT_X86_64_UNWIND)
            section->sh_type = HP_UNWIND_SECTION_TYPE;
        for (size_t i = 0; section->sh_type == SHT_RELA && i < section->sh_size / sizeof *entries;
             i++)
            entries[i].r_info = ELF64_R_INFO(
                ELF64_R_SYM(entries[i].r_info),
                ELF64_R_TYPE(entries[i].r_info) == R_X86_64_64 ? hp_pointer_relocation() : 0);
    }
}

static hp_bytes native_sample(const char *name) {
    hp_bytes file = sample(name);
    uint8_t *copy = memcpy(malloc(file.size), file.bytes, file.size);
    for (size_t at = 0; HP_MACHINE != EM_X86_64 && at + SELFMAG < file.size; at++)
        if (memcmp(copy + at, ELFMAG, SELFMAG) == 0)
            make_native(copy + at);
    return (hp_bytes){copy, file.size};
}

static void assert_every_entry(hp_bytes file) {
    HP_SCRATCH(arena);
    hp_request request;
    ck_assert_ptr_null(hp_request_from_patch(&arena, "stem", file.bytes, file.size, &request));
    HP_EACH (edit, &request.edits)
        assert_has(every_entry, format("%s %s %s;", hp_site_kind_name(edit->kind), edit->place,
                                       hp_edit_value(&arena, edit)));
    ck_assert_uint_eq(request.edits.count, count_of(every_entry, ";"));
    ck_assert_str_eq(request.name, "every-entry");
    ck_assert(request.off_stack.count == 1 && request.load_hooks.count == 1 &&
              request.unload_hooks.count == 1);
}

TEST(a_patch_file_of_version_1_opens) {
    assert_every_entry(native_sample("patch-1.elf"));
    shell(0, "clang -O2 -fPIC -I%s/lib/include -c %s/tests/formats/every-entry.c", source_directory,
          source_directory);
    hp_bytes file = {0};
    file.bytes = (const uint8_t *)read_file("every-entry.o", &file.size);
    assert_every_entry(file);
}

TEST(a_bundle_of_version_1_opens) {
    HP_SCRATCH(arena);
    hp_bundle bundle;
    hp_bytes file = native_sample("bundle-1.bin");
    ck_assert_ptr_null(hp_bundle_read(&arena, "stem", file.bytes, file.size, &bundle));
    ck_assert_uint_eq(bundle.count, 2);
    const hp_request *library = &bundle.items[0];
    const hp_request *program = &bundle.items[1];
    ck_assert_str_eq(library->module, "libpart.so");
    ck_assert_str_eq(library->exports.items[0].name, "clamp");
    ck_assert_str_eq(program->fixes.items[0], "CVE-2099-0001.diff");
    ck_assert_str_eq(program->open_fixes.items[0], "CVE-2099-0002");
    ck_assert(hp_marks_contain(program->marks, program->marks));
    ck_assert(!hp_marks_contain(library->marks, program->marks));
    for (size_t size = 0; size < file.size; size++) {
        HP_SCRATCH(scratch);
        ck_assert(!hp_succeeded(hp_bundle_read(&scratch, "stem", file.bytes, size, &bundle)));
    }
}

static hp_record open_record(hp_arena *arena, const char *name) {
    hp_header header;
    hp_record record;
    hp_bytes file = sample(name);
    memcpy(&header, file.bytes, sizeof header);
    ck_assert_uint_eq(sizeof header + hp_size(header.body), file.size);
    if (HP_MACHINE != EM_X86_64) {
        hp_error *refusal = hp_record_decode(arena, &header, file.bytes + sizeof header, &record);
        ck_assert_ptr_nonnull(refusal);
        assert_has(refusal->message, "a patch record for x86-64");
        header.machine = HP_RECORD_MACHINE;
    }
    ck_assert_ptr_null(hp_record_decode(arena, &header, file.bytes + sizeof header, &record));
    return record;
}

TEST(a_record_of_version_1_opens) {
    HP_SCRATCH(arena);
    hp_record record = open_record(&arena, "record-1.bin");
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

TEST(a_record_of_version_2_opens) {
    HP_SCRATCH(arena);
    hp_record record = open_record(&arena, "record-2.bin");
    ck_assert_uint_eq(record.dependencies.count, 0);
    const char *facts = "";
    HP_EACH (fact, &record.facts)
        facts = format("%s%d %s %lu;", facts, fact->kind, fact->value.text, hp_size(fact->range));
    ck_assert_str_eq(
        facts,
        "1 runtime 0;2 c0ffee0123456789 0;3 CVE-2000-0001 0;4 Cart.total 45;6 Cart.total 45;");
    ck_assert(record.sites.count == 1 && record.facts.items[3].has_shape &&
              !record.facts.items[3].is_registered);
    ck_assert_uint_eq(record.sites.items[0].address, record.facts.items[3].range.start + 16);
}

TEST(a_record_of_version_3_opens) {
    HP_SCRATCH(arena);
    hp_record record = open_record(&arena, "record-3.bin");
    ck_assert(record.header.version == 3 && record.dependencies.count == 1);
    const hp_dependency *library = &record.dependencies.items[0];
    ck_assert_str_eq(library->path.text, "/opt/plugin.so");
    ck_assert_uint_eq(library->roles, HP_HOLDS_SITE | HP_HOLDS_IMPORT);
    ck_assert(hp_contains(library->range, record.sites.items[0].address) &&
              hp_contains(library->range, library->cookie.address));
    ck_assert_uint_eq(library->cookie.value >> 48, 'H' << 8 | 'P');
}

TEST(a_ledger_of_version_1_opens) {
    HP_SCRATCH(arena);
    hp_ledger ledger = {0};
    hp_class class;
    ck_assert_ptr_null(hp_ledger_decode(&arena, sample("ledger-1.bin"), &ledger));
    ck_assert_uint_eq(ledger.patches.count, 2);
    const hp_java_edit *redirect = ledger.patches.items[0].edits.items;
    ck_assert_str_eq(hp_java_place(&arena, &redirect->from), "java:Cart.total(I)I");
    ck_assert_str_eq(hp_java_place(&arena, &redirect->to.member), "java:Fix.flat(I)I");
    ck_assert(redirect->to.use == HP_JAVA_INVOKE_STATIC && redirect->drops_receiver);
    ck_assert_str_eq(ledger.patches.items[1].name, "Late");
    ck_assert_ptr_null(
        hp_class_read(&arena, ledger.patches.items[1].edits.items[0].class_file, &class));
    ck_assert_str_eq(class.name, "Late");
}

static void assert_is_sample_fix(hp_arena *arena, const hp_java_patch *patch) {
    hp_class class;
    ck_assert_str_eq(patch->name, "client");
    ck_assert_str_eq(patch->cves.items[0], "CVE-2099-0001");
    ck_assert(patch->edits.count == 1 && patch->edits.items[0].kind == HP_JAVA_REPLACE);
    ck_assert_ptr_null(hp_class_read(arena, patch->edits.items[0].pin, &class));
    ck_assert_str_eq(class.name, "acme/Client");
}

TEST(a_java_patch_of_version_1_and_a_ledger_of_version_2_open) {
    HP_SCRATCH(arena);
    hp_java_patch patch;
    hp_ledger ledger = {0};
    ck_assert_ptr_null(hp_java_file_decode(&arena, sample("java-patch-1.bin"), &patch));
    assert_is_sample_fix(&arena, &patch);
    ck_assert_ptr_null(hp_ledger_decode(&arena, sample("ledger-2.bin"), &ledger));
    ck_assert(ledger.patches.count == 1 && ledger.reverted.count == 1 && ledger.last_serial == 7);
    assert_is_sample_fix(&arena, ledger.patches.items);
    ck_assert_str_eq(ledger.patches.items[0].spared.items[0], "Loader@1");
}

TEST(a_java_patch_of_version_2_and_provenance_of_version_1_open) {
    HP_SCRATCH(arena);
    hp_java_patch patch;
    hp_provenance found;
    hp_bytes file = sample("java-patch-2.bin");
    ck_assert_ptr_null(hp_java_file_decode(&arena, file, &patch));
    assert_is_sample_fix(&arena, &patch);
    ck_assert_ptr_null(hp_provenance_of(&arena, file.bytes, file.size, &found));
    ck_assert_str_eq(found.author, "Sample");
    ck_assert_str_eq(found.tool, "hotpatch-build 0.1.0");
    ck_assert(found.sources.count == 2 && found.compilers.count == 1);
}

TEST(installed_edits_of_version_1_open) {
    HP_SCRATCH(arena);
    hp_bytes file = sample("edits-1.bin");
    hp_patch_input input = {HP_FROM_FILE, .file = file.bytes, .file_size = file.size};
    ck_assert_ptr_null(hp_edit_file_open(&arena, &input));
    ck_assert(input.origin == HP_FROM_SET && input.edit_count == 1);
    ck_assert_str_eq(input.build_id, HOTPATCH_JAVA_BUILD);
    ck_assert_str_eq(input.edits[0].site, "java:acme.Lookup.lookup");
    ck_assert_str_eq(input.edits[0].value, "return null");
}
