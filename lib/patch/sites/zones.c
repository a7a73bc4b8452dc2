#include "patch/sites/zones.h"

hp_error *hp_add_function_zones(hp_program *program, const hp_function *function, uint64_t when,
                                hp_zone_list *zones) {
    hp_ranges pieces = {0};
    HP_TRY(hp_function_pieces(program, function, &pieces));
    HP_EACH (piece, &pieces)
        HP_PUSH(program->arena, zones, (hp_zone){*piece, when});
    return NULL;
}

hp_error *hp_add_named_zones(hp_program *program, const hp_strings *names, hp_zone_list *zones) {
    HP_EACH (name, names) {
        hp_place place;
        hp_function function;
        HP_TRY(hp_resolve(program, *name, &place));
        if (!hp_function_at(program, place.address, &function))
            return hp_refuse("%s is not a function whose bounds are known", *name);
        HP_TRY(hp_add_function_zones(program, &function,
                                     HP_ZONE_APPLY | HP_ZONE_REVERT | HP_ZONE_ALWAYS, zones));
    }
    return NULL;
}

hp_error *hp_add_destination_zones(hp_program *program, const hp_planned_list *sites,
                                   hp_zone_list *zones) {
    HP_EACH (planned, sites) {
        hp_value value = planned->values.first;
        hp_function function;
        if (hp_is_entry(planned) && value.is_address && !value.in_patch &&
            hp_function_at(program, value.number, &function))
            HP_TRY(hp_add_function_zones(program, &function, HP_ZONE_REVERT, zones));
    }
    return NULL;
}
