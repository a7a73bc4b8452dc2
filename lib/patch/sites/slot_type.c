/* How wide a variable's slot is, and whether it holds an integer or a floating-point number. The
 * request's own word counts first, then debug information, then the size of the symbol. */
#include "base/debug.h"
#include "patch/request/literal.h"
#include "patch/sites/locate.h"
#include "program/patch_variables.h"

#include <inttypes.h>

hp_error *hp_variables_of(hp_locator *locator, hp_module *module, hp_variables **variables) {
    HP_EACH (known, &locator->known_variables) {
        if (known->module == module) {
            *variables = known->variables;
            return NULL;
        }
    }
    const hp_image *debug = hp_module_dwarf(locator->program, module);
    if (debug)
        HP_TRY(hp_variables_read(debug, variables));
    HP_PUSH(locator->program->arena, &locator->known_variables,
            (hp_module_variables){module, *variables});
    return NULL;
}

static hp_error *find_type(hp_locator *locator, uint64_t address, hp_scalar *type) {
    hp_module *module = hp_module_at(locator->program, address);
    hp_variables *variables = NULL;
    const hp_patch_variable *own = hp_patch_variable_at(locator->program, address);
    if (own && own->type) {
        hp_type whole;
        HP_TRY(hp_type_from_text(locator->program->arena, own->type, &whole));
        return hp_scalar_in_type(locator->program->arena, &whole, address - own->symbol.address,
                                 type);
    }
    if (module)
        HP_TRY(hp_variables_of(locator, module, &variables));
    if (!variables)
        return NULL;
    address -= module->bias;
    *type = hp_scalar_at(variables, address,
                         hp_symtab_covering(hp_module_symtab(locator->program, module), address));
    return NULL;
}

static bool is_integer_width(uint64_t size) {
    return size == 1 || size == 2 || size == 4 || size == 8;
}

static hp_literal literal_of(const hp_operand *value) {
    if (value->form == HP_TEXT_OPERAND)
        return hp_parse_literal(value->text);
    return (hp_literal){value->form == HP_NUMBER_OPERAND ? HP_LITERAL_DECIMAL : HP_LITERAL_PLACE,
                        value->number};
}

/* The size of the variable that starts at the place, or 0. */
static uint64_t symbol_size(const hp_place *place) {
    return place->symbol && place->address == place->base ? place->symbol->size : 0;
}

static hp_error *take_stated_type(hp_program *program, const hp_scalar *type, hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    bool is_float = type->kind == HP_SCALAR_FLOAT;
    planned->site.size = edit->width;
    if (is_float && edit->format == HP_FLOAT && (type->size != edit->width || type->offset))
        return hp_refuse("%s %s a variable of type %s; leave out the /%s", edit->place,
                         type->offset ? "lies within" : "is", type->name,
                         edit->width == sizeof(float) ? "float" : "double");
    if (is_float && edit->format != HP_FLOAT)
        hp_notice(program, "%s has the type %s, and is given the bits of an integer", edit->place,
                  type->name);
    else if (type->kind == HP_SCALAR_INTEGER && edit->format == HP_FLOAT)
        hp_notice(program, "%s has the type %s, and is given the bits of a floating-point number",
                  edit->place, type->name);
    return NULL;
}

static hp_error *take_float_type(const hp_scalar *type, hp_planned *planned) {
    const char *place = planned->edit->place;
    if (type->offset)
        return hp_refuse("%s lies %" PRIu64 " bytes into a value of type %s; name its start", place,
                         type->offset, type->name);
    if (type->kind != HP_SCALAR_FLOAT)
        return hp_refuse("%s has the type %s, whose values cannot be written here; give its bits, "
                         "as %s/16, /32 or /64",
                         place, type->name, place);
    planned->site.size = (uint8_t)type->size;
    planned->format = HP_FLOAT;
    return NULL;
}

static bool holds_pointer(const hp_program *program, uint64_t address) {
    uint64_t held = 0;
    return hp_succeeded(hp_read_original(program, address, &held, sizeof held)) &&
           hp_module_at(program, held) && held > UINT32_MAX;
}

static hp_error *infer_width(hp_program *program, const hp_scalar *type, hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    const hp_place *place = &planned->place;
    hp_literal literal = literal_of(&edit->value);
    bool is_number = literal.form == HP_LITERAL_DECIMAL || literal.form == HP_LITERAL_HEX;
    uint64_t size = symbol_size(place);
    if (!is_integer_width(size)) {
        if (place->address % sizeof(uint64_t) ||
            (is_number && !holds_pointer(program, place->address)))
            return hp_refuse("the width of the slot at %s is not known; write it in bits, as %s/8, "
                             "/16, /32 or /64, or as /float, /double or /relative",
                             edit->place, edit->place);
        planned->site.size = sizeof(uint64_t);
        return NULL;
    }
    planned->site.size = (uint8_t)size;
    /* Zero has the same bits as an integer and as a floating-point number. */
    if (type->kind == HP_SCALAR_UNKNOWN && is_number && literal.number && size >= sizeof(float))
        hp_notice(program,
                  "the type of %s is not known without debug information, so %s is stored as an "
                  "integer; for a floating-point variable, write %s/%s",
                  edit->place, edit->value.text, edit->place,
                  size == sizeof(float) ? "float" : "double");
    return NULL;
}

/* A hexadecimal number gives bits, and so may a patch file's integer. As in C, -1 is an unsigned
 * type's largest value. */
static hp_error *check_range(const hp_scalar *type, const hp_edit *edit) {
    hp_literal literal = literal_of(&edit->value);
    bool is_decimal = edit->value.form == HP_TEXT_OPERAND && literal.form == HP_LITERAL_DECIMAL;
    bool is_negative = is_decimal && *edit->value.text == '-' && literal.number;
    bool fits = true;
    if (type->domain == HP_BOOLEAN)
        fits = literal.number == 0 || literal.number == 1;
    else if (type->domain == HP_SIGNED && is_decimal)
        fits = is_negative == (literal.number < 0) && hp_fits_signed(literal.number, type->size);
    else if (type->domain == HP_ADDRESS && is_decimal)
        fits = literal.number == 0;
    else if (type->domain == HP_UNSIGNED)
        fits = !is_negative || literal.number == -1;
    return fits ? NULL
                : hp_refuse("%s has the type %s, which cannot hold %s; to store those bits all the "
                            "same, write %s/%" PRIu64,
                            edit->place, type->name, edit->value.text, edit->place, type->size * 8);
}

static hp_error *take_integer_type(hp_program *program, const hp_scalar *type,
                                   hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    uint64_t whole = planned->place.has_offset ? 0 : symbol_size(&planned->place);
    const hp_module *module = hp_module_at(program, planned->place.address);
    /* The words of a Go string, slice or interface make sense only together. */
    if (whole > sizeof(uint64_t) && module && module->image->has_go_code)
        return hp_refuse("%s is a Go value of %" PRIu64 " bytes, such as a string, and cannot be "
                         "set as a whole; %s+0 is its first word",
                         edit->place, whole, edit->place);
    /* An address may be meant for the bytes of a character array. */
    bool gets_address = literal_of(&edit->value).form == HP_LITERAL_PLACE;
    if (type->offset || !is_integer_width(type->size) ||
        (gets_address && type->size < sizeof(uint64_t)))
        return infer_width(program, type, planned);
    planned->site.size = (uint8_t)type->size;
    /* A small struct or array that is named as a whole is set as a whole. */
    if (is_integer_width(whole) && whole != type->size) {
        planned->site.size = (uint8_t)whole;
        hp_notice(program, "all %" PRIu64 " bytes of %s are set; %s+0 is its first member alone",
                  whole, edit->place, edit->place);
        return NULL;
    }
    return check_range(type, edit);
}

static hp_error *take_known_type(hp_program *program, const hp_scalar *type, hp_planned *planned) {
    const char *place = planned->edit->place;
    planned->type_name = type->name;
    switch (type->kind) {
    case HP_SCALAR_FLOAT:
    case HP_SCALAR_OTHER_FLOAT:
        return take_float_type(type, planned);
    case HP_SCALAR_INTEGER:
        return take_integer_type(program, type, planned);
    case HP_SCALAR_AMBIGUOUS:
        return hp_refuse("%s lies in a union whose members have different types there; write "
                         "%s/float, /double, /32 or /64",
                         place, place);
    case HP_SCALAR_ENCODED:
        return hp_refuse("the compiler saw that %s has only two values, and stores one bit that "
                         "chooses between them; write %s/8 to set that bit",
                         place, place);
    case HP_SCALAR_REVERSED:
        return hp_refuse(
            "%s is stored in another byte order than the processor's; swap the value's "
            "bytes, and write %s/16, /32 or /64",
            place, place);
    case HP_SCALAR_BITS:
    case HP_SCALAR_UNKNOWN:
        break;
    }
    return infer_width(program, type, planned);
}

hp_error *hp_choose_slot_type(hp_locator *locator, hp_planned *planned) {
    const hp_edit *edit = planned->edit;
    hp_scalar type = {0};
    /* A pointer of the patch and a table's offset are what they are, whatever the slot's type. */
    if (edit->value.form != HP_POINTER_OPERAND && edit->format != HP_TABLE_OFFSET)
        HP_TRY(find_type(locator, planned->place.address, &type));
    HP_TRY(edit->width ? take_stated_type(locator->program, &type, planned)
                       : take_known_type(locator->program, &type, planned));
    if (planned->site.size > sizeof(uint64_t) && !locator->names_readers)
        hp_notice(locator->program,
                  "%s is wider than a word, so a thread that is copying it may see half of the "
                  "change; name the functions that read it with --reader",
                  edit->place);
    hp_debug("%s has the type %s, and is set as %s of %u bytes", edit->place,
             type.name ? type.name : "(unknown)",
             planned->format == HP_FLOAT ? "a floating-point number" : "an integer",
             planned->site.size);
    return NULL;
}
