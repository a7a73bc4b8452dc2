/* Says why a rebuild is not the target: another compiler, other flags, or other source. */
#include "client/builder/objects/provenance.h"
#include "client/builder/objects/rebuild.h"
#include "elf/frames.h"

#include <string.h>

enum {
    MAX_NAMED = 5
};

typedef struct {
    uint64_t size, taken;
} size_count;

typedef enum {
    SHOW_BOTH, /* where one list only adds to the other, the shorter is shown whole */
    SHOW_DIFFERENCES
} contrast_style;

static const char *joined(hp_arena *arena, const hp_strings *texts) {
    const char *all = texts->count ? texts->items[0] : "without that";
    for (size_t i = 1; i < hp_min(texts->count, MAX_NAMED); i++)
        all = hp_format(arena, "%s, %s", all, texts->items[i]);
    return texts->count > MAX_NAMED ? hp_format(arena, "%s, ...", all) : all;
}

/* Lists what `some` has and `others` lacks. Sorts both. */
static hp_error *find_missing(hp_arena *arena, hp_strings *some, hp_strings *others,
                              hp_strings *missing) {
    HP_SORT(some, hp_compare_texts);
    HP_SORT(others, hp_compare_texts);
    HP_EACH (text, some)
        if (!hp_is_among(others, *text) && !hp_is_among(missing, *text))
            HP_PUSH(arena, missing, *text);
    return NULL;
}

/* Describes how the lists that `read` gives for the target and the rebuild differ. `how` stays NULL
 * if they agree, or if one is empty. */
static hp_error *contrast(hp_rebuild *rebuild, hp_error *(*read)(const hp_image *, hp_strings *),
                          contrast_style style, const char **how) {
    hp_arena *arena = rebuild->image->arena;
    hp_strings own = {0};
    hp_strings there = {0};
    hp_strings only_own = {0};
    hp_strings only_there = {0};
    bool only_differences = style == SHOW_DIFFERENCES;
    HP_TRY(read(rebuild->image, &own));
    HP_TRY(read(rebuild->target, &there));
    HP_TRY(find_missing(arena, &own, &there, &only_own));
    HP_TRY(find_missing(arena, &there, &own, &only_there));
    if (own.count && there.count && (only_own.count || only_there.count))
        *how = hp_format(arena, "the target:  %s\nthe rebuild: %s",
                         joined(arena, only_there.count || only_differences ? &only_there : &there),
                         joined(arena, only_own.count || only_differences ? &only_own : &own));
    return NULL;
}

/* Without names in the target, a function counts as the same if one there has its size. */
static hp_error *find_resized(hp_rebuild *rebuild, const hp_strings *compiled, hp_strings *resized,
                              size_t *total) {
    hp_arena *arena = rebuild->image->arena;
    hp_range section = hp_image_section(rebuild->target, ".eh_frame");
    size_t available = 0;
    const uint8_t *bytes = hp_image_bytes(rebuild->target, section.start, &available);
    hp_frames frames;
    HP_VECTOR(size_count) sizes = {0};
    HP_TRY(hp_frames_of_bytes(
        arena, bytes, hp_span(section.start, hp_min(hp_size(section), available)), &frames));
    HP_EACH (entry, &frames.index)
        HP_PUSH(arena, &sizes, (size_count){hp_size(entry->function), 0});
    HP_SORT(&sizes, hp_compare_starts);
    size_t count = 0;
    const hp_symbol_entry *all =
        hp_symtab_within(&rebuild->symtab, (hp_range){0, UINT64_MAX}, &count);
    for (size_t i = 0; sizes.count && i < count; i++) {
        const hp_symbol *symbol = all[i].symbol;
        if (symbol->type != STT_FUNC || !symbol->size || !hp_is_among(compiled, symbol->name) ||
            (i + 1 < count && all[i + 1].address == symbol->address))
            continue;
        size_t last = HP_RANK(&sizes, symbol->size);
        size_t first = HP_RANK(&sizes, symbol->size - 1);
        const char *plain = hp_demangle(arena, symbol->name, false);
        ++*total;
        if (first == last || sizes.items[first].taken++ >= last - first)
            HP_PUSH(arena, resized, plain ? plain : symbol->name);
    }
    return NULL;
}

hp_error *hp_rebuild_explain(hp_rebuild *rebuild, const hp_strings *compiled, const char *symptom) {
    hp_arena *arena = rebuild->image->arena;
    const char *compilers = NULL;
    const char *flags = NULL;
    hp_strings resized = {0};
    size_t total = 0;
    HP_TRY(contrast(rebuild, hp_image_compilers, SHOW_BOTH, &compilers));
    if (compilers)
        return hp_refuse("%s\nThe compiler differs:\n%s", symptom, compilers);
    HP_TRY(contrast(rebuild, hp_image_flags, SHOW_DIFFERENCES, &flags));
    if (!flags)
        HP_TRY(contrast(rebuild, hp_image_traits, SHOW_DIFFERENCES, &flags));
    if (flags)
        return hp_refuse("%s\nThe flags differ:\n%s", symptom, flags);
    HP_TRY(find_resized(rebuild, compiled, &resized, &total));
    const char *sizes = resized.count
                            ? hp_format(arena, "\n%zu of its %zu functions have another size: %s",
                                        resized.count, total, joined(arena, &resized))
                            : "";
    if (resized.count > 1 && resized.count * 2 > total &&
        !(rebuild->target->has_dwarf && rebuild->image->has_dwarf))
        return hp_refuse("%s%s\nMost of the code differs, which points to other flags (such as -O) "
                         "or another compiler version.",
                         symptom, sizes);
    return hp_refuse("%s%s\nThat points to other source: another version, a diff that is applied "
                     "already, or other -D flags or headers.%s",
                     symptom, sizes,
                     rebuild->target->has_dwarf ? "" : " The target does not record its flags.");
}
