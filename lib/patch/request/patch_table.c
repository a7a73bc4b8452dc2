/* Edits as a patch file lists them. */
#include "elf/machine.h"
#include "patch/request/edit.h"
#include "patch/request/literal.h"
#include "patch/sites/kind.h"

#include <ctype.h>
#include <hotpatch/patch.h>
#include <inttypes.h>
#include <string.h>

static const struct {
    hp_site_kind kind;
    hp_action action;
    int form;
} meanings[] = {
    [HOTPATCH_OP_REPLACE] = {HP_SITE_ENTRY, HP_SET, HP_POINTER_OPERAND},
    [HOTPATCH_OP_WRAP] = {HP_SITE_ENTRY, HP_WRAP, HP_POINTER_OPERAND},
    [HOTPATCH_OP_RETURN] = {HP_SITE_ENTRY, HP_RETURN, HP_NUMBER_OPERAND},
    [HOTPATCH_OP_TRAP] = {HP_SITE_ENTRY, HP_TRAP, HP_NO_OPERAND},
    [HOTPATCH_OP_CALL] = {HP_SITE_CALL, HP_SET, HP_POINTER_OPERAND},
    [HOTPATCH_OP_SKIP_CALL] = {HP_SITE_CALL, HP_SKIP, HP_NO_OPERAND},
    [HOTPATCH_OP_JUMP] = {HP_SITE_JUMP, HP_SET, HP_TEXT_OPERAND},
    [HOTPATCH_OP_ALWAYS] = {HP_SITE_JUMP, HP_ALWAYS, HP_NO_OPERAND},
    [HOTPATCH_OP_NEVER] = {HP_SITE_JUMP, HP_NEVER, HP_NO_OPERAND},
    [HOTPATCH_OP_FAR] = {HP_SITE_FAR, HP_SET, HP_POINTER_OPERAND},
    [HOTPATCH_OP_IMPORT] = {HP_SITE_IMPORT, HP_SET, HP_POINTER_OPERAND},
    [HOTPATCH_OP_IMMEDIATE] = {HP_SITE_IMMEDIATE, HP_SET, HP_NUMBER_OPERAND},
    [HOTPATCH_OP_DISPLACEMENT] = {HP_SITE_DISPLACEMENT, HP_SET, HP_NUMBER_OPERAND},
    [HOTPATCH_OP_REFERENCE] = {HP_SITE_DISPLACEMENT, HP_SET, HP_POINTER_OPERAND},
    [HOTPATCH_OP_NOP_TO_JUMP] = {HP_SITE_NOP, HP_JUMP_TO, HP_TEXT_OPERAND},
    [HOTPATCH_OP_NOP_TO_CALL] = {HP_SITE_NOP, HP_CALL_TO, HP_POINTER_OPERAND},
    [HOTPATCH_OP_DATA] = {HP_SITE_DATA, HP_SET, HP_NUMBER_OPERAND},
    [HOTPATCH_OP_POINTER] = {HP_SITE_DATA, HP_SET, HP_POINTER_OPERAND},
    [HOTPATCH_OP_PAIR] = {HP_SITE_PAIR, HP_SET, HP_POINTER_OPERAND},
    [HOTPATCH_OP_REBUILT] = {HP_SITE_ENTRY, HP_SET, HP_POINTER_OPERAND},
};

const char *hp_pointer_name(hp_arena *arena, const hp_object *object, hp_pointer pointer) {
    const hp_object_symbol *pointee = hp_object_pointee(object, pointer);
    const char *plain = pointee ? hp_demangle(arena, pointee->name, HP_WITH_PARAMETERS) : NULL;
    if (pointee)
        return plain ? plain : pointee->name;
    return pointer.symbol ? "data of the patch"
                          : hp_format(arena, "%#" PRIx64, (uint64_t)pointer.addend);
}

static hp_operand pointer_operand(hp_arena *arena, const hp_object *object, hp_pointer pointer) {
    return (hp_operand){HP_POINTER_OPERAND, hp_pointer_name(arena, object, pointer),
                        .pointer = pointer};
}

/* HOTPATCH_DATA passes a floating-point value as its spelling, with its integer part as the number.
 * A whole value is spelled anew, so that 1e6 suits an integer variable too. */
static hp_operand real_operand(hp_arena *arena, const hp_entry *entry) {
    long double real = 0;
    bool is_whole = hp_parse_real(entry->text, sizeof real, &real) && entry->number != 0 &&
                    real == (long double)entry->number;
    return (hp_operand){HP_TEXT_OPERAND, .text = is_whole
                                                     ? hp_format(arena, "%" PRId64, entry->number)
                                                     : entry->text};
}

static hp_section_role role_at(const hp_object *object, hp_pointer pointer, uint64_t size) {
    const hp_object_symbol *symbol = &object->symbols.items[pointer.symbol];
    const hp_section *section = &object->sections.items[symbol->section];
    return hp_span(symbol->value + (uint64_t)pointer.addend, size).end <= section->size
               ? section->role
               : HP_NOT_LOADED;
}

static hp_error *add_edit(hp_arena *arena, const hp_entry *entry, hp_request *request) {
    const hp_object *object = request->object;
    hp_edit edit;
    HP_TRY(hp_edit_at(arena, entry->place, &edit));
    edit.kind = meanings[entry->operation].kind;
    edit.action = meanings[entry->operation].action;
    int form = meanings[entry->operation].form;
    if (form == HP_POINTER_OPERAND)
        edit.value = pointer_operand(arena, object, entry->pointer);
    else if (entry->operation == HOTPATCH_OP_DATA && entry->text)
        edit.value = real_operand(arena, entry);
    else if (form == HP_NUMBER_OPERAND)
        edit.value = (hp_operand){HP_NUMBER_OPERAND, hp_format(arena, "%" PRId64, entry->number),
                                  .number = entry->number};
    else if (form == HP_TEXT_OPERAND)
        edit.value = (hp_operand){HP_TEXT_OPERAND, .text = entry->text ? entry->text : ""};
    if (hp_traits(edit.kind)->has_two_values || edit.action == HP_WRAP)
        edit.second = pointer_operand(arena, object, entry->second);
    if (edit.action == HP_WRAP && role_at(object, entry->second, sizeof(uint64_t)) != HP_DATA)
        return hp_refuse("the wrapper of %s needs a function-pointer variable of the patch's own",
                         edit.place);
    if (entry->operation == HOTPATCH_OP_REBUILT) {
        request->is_rebuilt = true;
        if (entry->number > 0 && entry->number <= HP_RETURNS_AGGREGATE)
            edit.returns = (hp_return_kind)entry->number;
    }
    HP_PUSH(arena, &request->edits, edit);
    return NULL;
}

static hp_error *add_hook(hp_arena *arena, const hp_entry *entry, hp_request *request) {
    if (role_at(request->object, entry->pointer, 1) != HP_TEXT)
        return hp_refuse("a hook must be a function of the patch's own");
    if (entry->operation == HOTPATCH_OP_ON_LOAD)
        HP_PUSH(arena, &request->load_hooks, entry->pointer);
    else
        HP_PUSH(arena, &request->unload_hooks, entry->pointer);
    return NULL;
}

static hp_error *take_hex(hp_arena *arena, const hp_entry *entry, const char **hex) {
    const char *typed = entry->text ? entry->text : "";
    char *digits = NULL;
    size_t count = 0;
    HP_NEW(arena, digits, strlen(typed) + 1);
    for (const char *at = typed; *at; at++)
        if (!isspace((unsigned char)*at))
            digits[count++] = (char)tolower((unsigned char)*at);
    if (count == 0 || count % 2 || digits[strspn(digits, "0123456789abcdef")])
        return hp_refuse("the pin for %s is not bytes in hex: \"%.80s\"", entry->place, typed);
    *hex = digits;
    return NULL;
}

static hp_error *add_pin(hp_arena *arena, const hp_entry *entry, hp_request *request) {
    const char *hex = "";
    HP_TRY(take_hex(arena, entry, &hex));
    if (entry->operation == HOTPATCH_OP_ORIGINAL) {
        HP_PUSH(arena, &request->originals, (hp_pinned_bytes){entry->place, hex});
        return NULL;
    }
    if (request->build_id && strcmp(request->build_id, hex) != 0)
        return hp_refuse("the patch is pinned to two builds, %s and %s", request->build_id, hex);
    request->module = entry->place;
    request->build_id = hex;
    return NULL;
}

static hp_error *add_entry(hp_arena *arena, const hp_entry *entry, hp_request *request) {
    uint32_t operation = entry->operation;
    if (operation == HOTPATCH_OP_ON_LOAD || operation == HOTPATCH_OP_ON_UNLOAD)
        return add_hook(arena, entry, request);
    if (operation == HOTPATCH_OP_INFO) {
        request->name = entry->place ? entry->place : request->name;
        request->description = entry->text ? entry->text : request->description;
        return NULL;
    }
    if (!entry->place)
        return hp_refuse("an entry in the patch's table names no place");
    if (operation < HP_COUNT(meanings) && meanings[operation].kind)
        return add_edit(arena, entry, request);
    if (operation == HOTPATCH_OP_BUILD || operation == HOTPATCH_OP_ORIGINAL)
        return add_pin(arena, entry, request);
    if (operation == HOTPATCH_OP_MARKS) {
        request->marks = entry->place;
        request->is_rebuilt = true;
    } else if (operation == HOTPATCH_OP_FIX) {
        HP_PUSH(arena, &request->fixes, entry->place);
    } else if (operation == HOTPATCH_OP_OPEN_FIX) {
        HP_PUSH(arena, &request->open_fixes, entry->place);
    } else if (operation == HOTPATCH_OP_EXPORT) {
        HP_PUSH(arena, &request->exports, (hp_export){entry->place, entry->pointer});
    } else if (operation == HOTPATCH_OP_CVE) {
        HP_PUSH(arena, &request->cves, entry->place);
    } else if (operation == HOTPATCH_OP_SYMBOL) {
        hp_range range = hp_span((uint64_t)entry->pointer.addend, (uint64_t)entry->number);
        HP_PUSH(arena, &request->symbols, (hp_label){range, entry->place});
    } else if (operation == HOTPATCH_OP_OFF_STACK) {
        HP_PUSH(arena, &request->off_stack, entry->place);
    } else if (operation == HOTPATCH_OP_BIND) {
        hp_object_symbol *symbol = &request->object->symbols.items[entry->pointer.symbol];
        if (!symbol->is_undefined)
            return hp_refuse("HOTPATCH_BIND for %s needs a symbol that is declared extern",
                             entry->place);
        symbol->bound_to = entry->place;
    } else {
        return hp_refuse("the patch uses operation %u, which this release does not know",
                         operation);
    }
    return NULL;
}

/* Where a wrapper's pointer to the old code lies in the patch file. */
typedef struct {
    uint64_t offset;
    uint32_t section;
    const hp_edit *edit;
} old_pointer;

static int compare_old_pointers(const void *left, const void *right) {
    const old_pointer *a = left;
    const old_pointer *b = right;
    return a->section != b->section ? hp_compare(a->section, b->section)
                                    : hp_compare(a->offset, b->offset);
}

static hp_error *check_old_pointers(const hp_request *request) {
    HP_SCRATCH(scratch);
    HP_VECTOR(old_pointer) all = {0};
    HP_EACH (edit, &request->edits) {
        hp_pointer pointer = edit->second.pointer;
        const hp_object_symbol *symbol = &request->object->symbols.items[pointer.symbol];
        if (edit->action == HP_WRAP)
            HP_PUSH(&scratch, &all,
                    (old_pointer){symbol->value + (uint64_t)pointer.addend, symbol->section, edit});
    }
    HP_SORT(&all, compare_old_pointers);
    for (size_t i = 1; i < all.count; i++)
        if (compare_old_pointers(&all.items[i - 1], &all.items[i]) == 0)
            return hp_refuse("the wrappers of %s and %s share the pointer %s, which can lead to "
                             "only one of them; give each a pointer and a function of its own",
                             all.items[i - 1].edit->place, all.items[i].edit->place,
                             all.items[i].edit->second.text);
    return NULL;
}

hp_error *hp_request_from_patch(hp_arena *arena, const char *name, const void *bytes, size_t size,
                                hp_request *request) {
    *request = (hp_request){.name = name ? name : "patch", .description = ""};
    HP_NEW(arena, request->object, 1);
    HP_TRY(hp_object_read(arena, bytes, size, request->object));
    HP_EACH (entry, &request->object->entries)
        HP_TRY(add_entry(arena, entry, request));
    /* Whatever else is wrong with such a file, this is what to mend first. */
    if (request->edits.count == 0)
        HP_TRY(hp_refuse_foreign(request->object));
    if (request->edits.count == 0)
        return hp_refuse("the patch names no site; add HOTPATCH_REPLACE(\"function\", replacement) "
                         "from <hotpatch/patch.h>");
    if ((request->is_rebuilt || request->symbols.count) && !request->build_id)
        return hp_refuse("the patch holds addresses of one build, but is pinned to none");
    HP_TRY(check_old_pointers(request));
    hp_hash(bytes, size, request->hash);
    return hp_check_name(request->name);
}
