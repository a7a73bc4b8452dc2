/* Binds what a patch leaves undefined to the running process. */
#pragma once

#include "patch/link/link.h"
#include "patch/record/record.h"
#include "program/bind.h"

/* Adds a place that the patch changes to the scope in which its names are looked up. */
hp_error *hp_scope_add(hp_arena *arena, hp_scope *scope, const hp_place *place);

/* Binds every extern of the object and lays it out. The caller sets `scope->is_dynamic` and adds
 * the places; the search order is filled in here. */
hp_error *hp_link_object(hp_program *program, const hp_records *records, hp_scope *scope,
                         const hp_object *object, hp_link *link);
