#include "elf/go_results.h"

#include "elf/die.h"

static bool is_result(Dwarf_Die *die) {
    Dwarf_Attribute attribute;
    bool flag = false;
    return dwarf_tag(die) == DW_TAG_formal_parameter &&
           dwarf_attr_integrate(die, DW_AT_variable_parameter, &attribute) &&
           dwarf_formflag(&attribute, &flag) == 0 && flag;
}

static bool is_integer(Dwarf_Die *result) {
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    if (!dwarf_formref_die(dwarf_attr_integrate(result, DW_AT_type, &attribute), &type) ||
        dwarf_peel_type(&type, &type) != 0 || dwarf_tag(&type) != DW_TAG_base_type)
        return false;
    Dwarf_Word encoding = hp_die_number(&type, DW_AT_encoding);
    return encoding == DW_ATE_signed || encoding == DW_ATE_unsigned || encoding == DW_ATE_boolean;
}

static hp_go_results results_of(Dwarf_Die *function) {
    size_t count = 0;
    bool are_integers = true;
    Dwarf_Die child;
    for (int status = dwarf_child(function, &child); status == 0;
         status = dwarf_siblingof(&child, &child)) {
        if (is_result(&child)) {
            count++;
            are_integers = are_integers && is_integer(&child);
        }
    }
    /* Go can leave out the unnamed results of a function that it has also inlined. */
    if (count == 0 && dwarf_hasattr(function, DW_AT_abstract_origin))
        return HP_GO_RESULTS_UNKNOWN;
    return count == 1 && are_integers ? HP_GO_RETURNS_INTEGER : HP_GO_RETURNS_OTHER;
}

hp_go_results hp_go_results_at(const hp_image *debug, uint64_t address) {
    Dwarf *dwarf = hp_image_dwarf(debug);
    Dwarf_CU *unit = NULL;
    Dwarf_Die top;
    Dwarf_Die child;
    uint8_t kind = 0;
    while (dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &kind, &top, NULL) == 0) {
        if (kind != DW_UT_compile || dwarf_haspc(&top, address) <= 0)
            continue;
        for (int status = dwarf_child(&top, &child); status == 0;
             status = dwarf_siblingof(&child, &child))
            if (dwarf_tag(&child) == DW_TAG_subprogram && dwarf_haspc(&child, address) > 0)
                return results_of(&child);
    }
    return HP_GO_RESULTS_UNKNOWN;
}
