/* The new bytes of one site, and the pads that they lead to. */
#pragma once

#include "patch/sites/planned.h"

/* A gated site has two words in the patch's data; see hp_site.links. */
#define HP_SITE_LINKS_SIZE (2 * sizeof(uint64_t))

typedef struct {
    hp_program *program;
    const hp_link *link;
    const hp_gatekeeper *keeper;
    uint64_t links;     /* the address of the site's two words, if it has a gate */
    hp_counter counter; /* the site's, if it is counted */

    /* These gain the site's pads and words. */
    hp_pads *pads;
    hp_buffer *nearby; /* code within a direct jump's reach of the site */
    hp_buffer *data;
} hp_encoder;

typedef struct {
    hp_site site;
    hp_site hop;       /* of size 0 unless the site's jump lies in padding */
    uint64_t old_code; /* what a wrapper calls */
} hp_encoded;

hp_error *hp_encode_site(const hp_encoder *encoder, const hp_planned *planned, hp_encoded *encoded);
