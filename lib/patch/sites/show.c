#include "patch/sites/show.h"

#include "patch/sites/kind.h"
#include "patch/sites/real.h"
#include "program/generated.h"
#include "program/resolve.h"

#include <inttypes.h>
#include <string.h>

const char *hp_show_address(hp_program *program, uint64_t address) {
    if (!hp_module_at(program, address))
        return hp_describe(program, address);
    const hp_import *import = hp_plt_import(program, address);
    if (import && *import->name && !hp_is_patched(program, address)) {
        hp_function function;
        if (!hp_function_at(program, address, &function) || !function.symbol)
            return hp_format(program->arena, "%s@plt", import->name);
    }
    import = hp_import_at(program, address);
    return import && *import->name ? hp_format(program->arena, "%s@got", import->name)
                                   : hp_describe(program, address);
}

const char *hp_show_instruction(hp_program *program, const hp_instruction *one) {
    bool has_target = one->relative.size || one->pc_relative || one->target;
    return hp_instruction_text(program->arena, one,
                               has_target ? hp_show_address(program, one->target) : NULL);
}

const char *hp_show_number(hp_program *program, int64_t value, size_t size) {
    bool is_address = false;
    HP_EACH (addition, &program->additions)
        is_address = is_address || hp_contains(addition->range, (uint64_t)value);
    if (size == sizeof value && (is_address || hp_module_at(program, (uint64_t)value) ||
                                 hp_generated_at(program, (uint64_t)value)))
        return hp_show_address(program, (uint64_t)value);
    return hp_format(program->arena, "%" PRId64, value);
}

/* A jump into a pad or a thunk says nothing by its address, so it is shown by what it is for. */
static const char *show_at_site(hp_program *program, const hp_site *site, const uint8_t *bytes,
                                const hp_instruction *one) {
    const char *value = site->value.text;
    if (!value || !*value || !one->relative.size || one->target == site->destination ||
        memcmp(bytes, site->patched, site->size) != 0 || hp_module_at(program, one->target) ||
        hp_generated_at(program, one->target))
        return hp_show_instruction(program, one);
    if (strncmp(value, "return", 6) == 0 && !site->destination)
        return value;
    return hp_instruction_text(
        program->arena, one,
        hp_format(program->arena, "%s for %s", site->is_counted ? "counter" : "thunk", value));
}

static const char *show_code(hp_program *program, const hp_site *site, const uint8_t *bytes) {
    /* The last instruction may reach past the site, or begin an address that later ones complete.
     */
    uint8_t code[HP_SITE_MAX + HP_INSTRUCTION_MAX] = {0};
    hp_read_some_code(program, site->address, code, sizeof code);
    memcpy(code, bytes, site->size);
    HP_SCRATCH(scratch);
    hp_instruction *decoded =
        hp_allocate(&scratch, sizeof code / HP_INSTRUCTION_ALIGNMENT, sizeof *decoded);
    if (!decoded)
        return "(unknown)";
    hp_instructions body = {decoded, 0, 0};
    hp_instruction one = {0};
    size_t at = 0;
    for (; at < (HP_SITES_HAVE_PARTS ? sizeof code : site->size) && hp_falls_through(&one) &&
           hp_decode(program->decoder, code + at, sizeof code - at, site->address + at, &one);
         at += one.size)
        decoded[body.count++] = one;
    hp_ignore(hp_join_instructions(&body));
    const char *text = "";
    HP_EACH (shown, &body)
        if (shown->address < site->address + site->size)
            text = hp_format(program->arena, "%s%s%s", text, *text ? "; " : "",
                             show_at_site(program, site, bytes, shown));
    return at < site->size && hp_falls_through(&one)
               ? hp_format(program->arena, "%s%s(unknown)", text, at ? "; " : "")
               : text;
}

const char *hp_show_site(hp_program *program, const hp_site *site, const uint8_t *bytes) {
    const size_t word = sizeof(uint64_t);
    if (site->flags & HP_SITE_REAL && site->size <= sizeof(long double))
        return hp_show_real(program->arena, bytes, site->size);
    if (site->is_counted && site->kind == HP_SITE_IMPORT &&
        memcmp(bytes, site->patched, site->size) == 0)
        return hp_format(program->arena, "counter for %s", site->value.text);
    if (!hp_traits(site->kind)->is_code) {
        const char *first = hp_show_number(program, hp_load_signed(bytes, hp_min(site->size, word)),
                                           hp_min(site->size, word));
        return site->size <= word
                   ? first
                   : hp_format(program->arena, "%s,%s", first,
                               hp_show_number(program, hp_load_signed(bytes + word, word), word));
    }
    return show_code(program, site, bytes);
}
