/* The methods Install, Uninstall and Status, each in a file of its name. */
#pragma once

#include "daemon/store/store.h"

json_t *install_answer(call *request);
json_t *uninstall_answer(call *request);
json_t *status_answer(call *request);

/* The state that Install and Uninstall share. */
typedef struct {
    call *request;
    store patches;
    json_t *entries; /* all that the store holds */
    json_t *entry;   /* the one to add or remove */
    json_t *exclusions;
    const char *name;
    bool is_changed;
    const hotpatch_patch *contents; /* of the one to add; it belongs to the request's handle */
} store_change;

/* Locks the open store, unless this is a dry run, and lists its entries. */
json_t *store_change_begin(store_change *self);
/* Logs what became of the store, adds that to the reply, and releases everything. */
json_t *store_change_end(store_change *self, json_t *reply);
