/* What runtimes publish, and Java's names and files. */
#include "java/classfile/code.h"
#include "java/fix/jar.h"
#include "program/generated.h"
#include "tests/support/support.h"

TEST(published_code_lives_exactly_while_nothing_later_overlaps_it) {
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        HP_SCRATCH(arena);
        hp_publications all = {0};
        hp_range ranges[24];
        char *map = format("%s", "");
        size_t bad_lines = 0;
        size_t expected = 0;
        for (size_t i = 0; i < COUNT(ranges); i++) {
            ranges[i] = hp_span(next_random(&seed) % 400, next_random(&seed) % 30);
            map = format("%s%lx %lx method %c\n", map, ranges[i].start, hp_size(ranges[i]),
                         (int)('A' + i));
        }
        ck_assert_ptr_null(hp_parse_perf_map(&arena, map, &all, &bad_lines));
        ck_assert_ptr_null(hp_drop_overwritten(&all));
        for (size_t i = 0; i < COUNT(ranges); i++) {
            bool lives = hp_size(ranges[i]) > 0;
            bool is_kept = false;
            for (size_t later = i + 1; later < COUNT(ranges); later++)
                lives = lives && !hp_overlap(ranges[i], ranges[later]);
            HP_EACH (one, &all)
                is_kept = is_kept || one->order == i;
            ck_assert_msg(lives == is_kept, "line %zu in round %d", i, round);
            expected += lives;
        }
        ck_assert(all.count == expected && bad_lines == 0);
    }
}

TEST(an_inner_entry_lives_with_its_method_and_a_stranger_evicts_it) {
    HP_SCRATCH(arena);
    hp_publications all = {0};
    size_t bad_lines = 0;
    char map[] = "100 40 a\n110 30 a [verified]\n200 40 b\n210 30 bb\n";
    ck_assert_ptr_null(hp_parse_perf_map(&arena, map, &all, &bad_lines));
    ck_assert_ptr_null(hp_drop_overwritten(&all));
    ck_assert_uint_eq(all.count, 3);
    ck_assert_str_eq(format("%s,%s,%s", all.items[0].name, all.items[1].name, all.items[2].name),
                     "a,a [verified],bb");
}

TEST(a_java_method_is_the_same_however_it_is_spelled) {
    static const char descriptor[] = "(I[Ljava/lang/String;Ljava/util/Map$Entry;)J";
    static const char *const same[] = {
        "java:com.acme.Cart.total",
        " java:com/acme/Cart.total ",
        "java:com.acme.Cart#total",
        "JAVA:com.acme.Cart::total",
        "java:com.acme.Cart.total(I[Ljava/lang/String;Ljava/util/Map$Entry;)J",
        "java:com.acme.Cart.total:(I[Ljava.lang.String;Ljava.util.Map$Entry;)",
        "java:com.acme.Cart.total(int, java.lang.String[], Map.Entry)"};
    static const char *const other[] = {"()", "(I)J", "(int, String, Entry)",
                                        "(int, ring[], Entry)", "(int,String[],Entry,int)"};
    static const char *const native[] = {"java:main", "java:main.c:parse", "java:0x1000",
                                         "javac:a.b"};
    HP_SCRATCH(arena);
    for (size_t i = 0; i < COUNT(same); i++) {
        hp_java_member method;
        ck_assert(hp_is_java_place(same[i]));
        ck_assert_ptr_null(hp_parse_java_place(&arena, same[i], &method));
        ck_assert_str_eq(format("%s %s", method.class_name, method.name), "com/acme/Cart total");
        ck_assert_msg(hp_java_descriptor_matches(method.descriptor, descriptor), "%s", same[i]);
    }
    for (size_t i = 0; i < COUNT(other); i++)
        ck_assert_msg(!hp_java_descriptor_matches(other[i], descriptor), "%s", other[i]);
    for (size_t i = 0; i < COUNT(native); i++)
        ck_assert(!hp_is_java_place(native[i]));
}

TEST(a_class_file_is_read_as_javap_reads_it_and_refused_when_cut_short) {
    HP_SCRATCH(arena);
    hp_class class;
    size_t references = 0;
    const char *path = format("%s/tests/java/Shop.class", build_directory);
    hp_bytes file = {0};
    file.bytes = (const uint8_t *)read_file(path, &file.size);
    ck_assert_ptr_null(hp_class_read(&arena, file, &class));
    HP_EACH (method, &class.methods) {
        hp_bytecodes code;
        ck_assert_ptr_null(hp_bytecodes_read(&class, method, &code));
        HP_EACH (one, &code.instructions)
            references += hp_bytecode_reference(&code, one, &(hp_java_reference){0});
    }
    const char *listing = shell(0, "javap -p -c %s", path);
    ck_assert_uint_eq(references, count_of(listing, "// Field ") + count_of(listing, "// Method ") +
                                      count_of(listing, "// InterfaceMethod "));
    for (size_t size = 0; size < file.size; size += 7) {
        HP_SCRATCH(scratch);
        ck_assert(!hp_succeeded(hp_class_read(
            &scratch, (hp_bytes){memcpy(malloc(size + 1), file.bytes, size), size}, &class)));
    }
}

static const char *const jar_options[] = {"cfM", "cfM0"}; /* deflated, and stored */

TEST_EACH(a_damaged_jar_is_refused_and_never_gives_other_bytes, jar_options) {
    HP_SCRATCH(arena);
    hp_jar read;
    size_t size = 0;
    size_t class_size = 0;
    shell(0,
          "cp %s/tests/java/Late.class . && touch ._Late.class notes && "
          "jar %s late.jar Late.class ._Late.class notes",
          build_directory, jar_options[_i]);
    const char *class = read_file("Late.class", &class_size);
    uint8_t *jar = (uint8_t *)read_file("late.jar", &size);
    ck_assert_ptr_null(hp_jar_read(&arena, (hp_bytes){jar, size}, &read));
    ck_assert(read.classes.count == 1 && strcmp(read.classes.items[0].path, "Late.class") == 0);
    size_t refusals = 0;
    for (size_t at = 1; at < size; at++) {
        ck_assert(!hp_succeeded(hp_jar_read(&arena, (hp_bytes){jar, at}, &read)));
        jar[at] ^= 0x10;
        bool is_read = hp_succeeded(hp_jar_read(&arena, (hp_bytes){jar, size}, &read));
        jar[at] ^= 0x10;
        refusals += !is_read;
        if (is_read && read.classes.count &&
            strcmp(read.classes.items[0].path, "Late.class") == 0) {
            ck_assert_uint_eq(read.classes.items[0].contents.size, class_size);
            ck_assert_mem_eq(read.classes.items[0].contents.bytes, class, class_size);
        }
    }
    ck_assert_uint_gt(refusals, class_size / 2);
}
