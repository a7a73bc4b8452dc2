/* What planning does to save time must not change its answers. */
#include "arch/instruction.h"
#include "elf/lookup.h"
#include "process/pages.h"
#include "tests/support/product.h"

#include <fcntl.h>
#include <sys/mman.h>

TEST(an_address_is_decoded_anew_when_its_bytes_have_changed) {
    HP_SCRATCH(arena);
    hp_decoder *decoder = NULL;
    hp_instruction one;
    ck_assert_ptr_null(hp_decoder_new(&arena, &decoder));
    /* More than are remembered, and far enough apart to share their slots. */
    for (uint32_t round = 0; round < 2; round++)
        for (uint64_t address = 0x1000; address < 0x1000 + 20000 * 16; address += 16) {
            /* The two differ in their last byte only. */
            const uint64_t target = address + 8 + 4 * (uint64_t)round;
            const uint64_t further = target + BY_ARCH(0x1000000, 0x4000000);
            uint8_t jump[HP_JUMP_SIZE];
            bool is_right = hp_encode_jump(address, target, jump) &&
                            hp_decode(decoder, jump, sizeof jump, address, &one) &&
                            one.target == target &&
                            !hp_decode(decoder, jump, sizeof jump - 1, address, &one);
            if (address % 4096 == 0)
                is_right = is_right && hp_encode_jump(address, further, jump) &&
                           hp_decode(decoder, jump, sizeof jump, address, &one) &&
                           one.target == further;
            if (!is_right)
                ck_abort_msg("the jump at %#lx is wrong", address);
        }
}

TEST(a_read_of_copied_pages_gives_what_a_direct_read_does) {
    HP_SCRATCH(arena);
    const size_t page = (size_t)getpagesize();
    const size_t pages = 200;
    hp_process process = {.memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC)};
    hp_page_copies copies = {&process, .arena = &arena};
    uint8_t *area =
        mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unsigned seed = 1;
    size_t short_reads = 0;
    for (size_t i = 0; i < pages * page; i++)
        area[i] = (uint8_t)rand_r(&seed);
    for (size_t i = 3; i < pages; i += 7)
        munmap(area + i * page, page);
    for (int i = 0; i < 5000; i++) {
        uint8_t bytes[2][16] = {0};
        uint64_t address = (uintptr_t)area + (1 + (size_t)rand_r(&seed) % (pages - 2)) * page -
                           (size_t)rand_r(&seed) % 32;
        size_t count = hp_read_some(&process, address, bytes[0], 16);
        if (hp_read_some_copied(&copies, address, bytes[1], 16) != count ||
            memcmp(bytes[0], bytes[1], 16) != 0)
            ck_abort_msg("the reads at %#lx differ", address - (uintptr_t)area);
        short_reads += count > 0 && count < 16;
    }
    ck_assert_uint_gt(short_reads, 0);
}

/* Each puts the imported name in another part of the hash table, or has none. */
static const char *const linkings[] = {
    "-no-pie -fno-pie", "-no-pie -fno-pie -DBY_ADDRESS",   "-rdynamic", "-fuse-ld=lld",
    "-fuse-ld=mold",    "-rdynamic -Wl,--hash-style=sysv",
};

TEST_EACH(an_imported_name_is_found_however_the_program_was_linked, linkings) {
    static const char source[] = "#include <ucontext.h>\n"
                                 "int main(void) {\n"
                                 "#ifdef BY_ADDRESS\n"
                                 "return (int)(long)swapcontext;\n"
                                 "#endif\n"
                                 "return swapcontext(0, 0); }\n";
    static const char *const names[] = {"makecontext", "context", "swapcontext"};
    HP_SCRATCH(arena);
    hp_image *image = NULL;
    write_file("main.c", source, strlen(source));
    compile("program", "gcc %s main.c", linkings[_i]);
    ck_assert_ptr_null(hp_image_open(&arena, open("program", O_RDONLY | O_CLOEXEC), &image));
    ck_assert(hp_image_mentions(image, names, 3));
    ck_assert(!hp_image_mentions(image, names, 2));
}
