/* The transition on a simulated memory: every stack of up to three patches on two sites, every
 * change to it, and a worker that is killed after each write, as is the one that tidies up. */
#include "commit/moves.h"
#include "tests/support/support.h"

enum {
    PATCHES = 3,
    PLACES = 2,
    SITE_SIZE = 4,
    /* The memory has the places first, then a region for each patch. */
    PLACE_SPACING = 32,
    HOP_OFFSET = 16,
    REGION_SIZE = 64,
    LINKS_OFFSET = 32,
    MEMORY_SIZE = (PATCHES + 1) * REGION_SIZE
};

/* What a site's bytes or a link lead to. The patch's number is added to the last two. */
enum {
    ORIGINAL = 1,
    GATE = 0x10,
    NEW_CODE = 0x20,
    HOP = 0x30
};

typedef enum {
    ENTRY,
    PADDED_ENTRY,
    CALL,
    UNMOVABLE_ENTRY, /* has no fallback, so its gate is never used */
    CONSTANT,
    VARIABLE,
    SHAPES
} shape;

typedef enum {
    STAYS_OFF,
    STAYS_ON,
    IS_REVERTED,
    IS_APPLIED,
    ROLES
} role;

typedef struct {
    uint8_t memory[MEMORY_SIZE];
    uint32_t intents[PATCHES];
} target;

typedef struct {
    shape shapes[PLACES];
    role roles[PATCHES];
    unsigned places[PATCHES]; /* a bit for each place that the patch changes */
    bool wants_gates;
    hp_record records[PATCHES];
    hp_site sites[PATCHES][2 * PLACES];
    target old, new; /* at rest */
    size_t kills;
} scenario;

/* Check's own assertions write to a pipe even when they pass. */
#define EXPECT(s, condition) ((condition) ? (void)0 : fail_in(s, #condition))

static void fail_in(const scenario *s, const char *condition) {
    ck_abort_msg("%s fails for shapes %d %d, roles %d %d %d, places %u %u %u, gates %d", condition,
                 s->shapes[0], s->shapes[1], s->roles[0], s->roles[1], s->roles[2], s->places[0],
                 s->places[1], s->places[2], s->wants_gates);
}

static uint64_t region_of(size_t patch) {
    return (patch + 1) * REGION_SIZE;
}

static uint64_t links_of(size_t patch, size_t place) {
    return region_of(patch) + LINKS_OFFSET + place * 2 * sizeof(uint64_t);
}

static uint64_t word_at(const target *t, uint64_t address) {
    return hp_load(t->memory + address, sizeof(uint64_t));
}

static void put_word(target *t, uint64_t address, uint64_t value) {
    memcpy(t->memory + address, &value, sizeof value);
}

static bool has_gates(shape kind) {
    return kind <= CALL;
}

static void add_sites(scenario *s, size_t patch, size_t place) {
    static const uint8_t kinds[SHAPES] = {HP_SITE_ENTRY, HP_SITE_ENTRY,     HP_SITE_CALL,
                                          HP_SITE_ENTRY, HP_SITE_IMMEDIATE, HP_SITE_DATA};
    static const uint8_t flags[SHAPES] = {
        [PADDED_ENTRY] = HP_SITE_IN_PADDING, [VARIABLE] = HP_SITE_VOLATILE};
    hp_record *record = &s->records[patch];
    shape kind = s->shapes[place];
    hp_site site = {.address = place * PLACE_SPACING,
                    .gate = kind <= UNMOVABLE_ENTRY ? GATE + patch : 0,
                    .entrance = NEW_CODE + patch,
                    .links = links_of(patch, place),
                    .fallback = has_gates(kind) ? ORIGINAL : 0,
                    .place = {"place"},
                    .original = {ORIGINAL},
                    .patched = {(uint8_t)(NEW_CODE + patch)},
                    .gated = {(uint8_t)(GATE + patch)},
                    .size = SITE_SIZE,
                    .kind = kinds[kind],
                    .flags = flags[kind]};
    record->sites.items[record->sites.count++] = site;
    put_word(&s->old, HP_GATE_LINK(&site), site.fallback);
    put_word(&s->old, HP_WRAPPER_LINK(&site), site.fallback);
    if (kind == PADDED_ENTRY)
        record->sites.items[record->sites.count++] =
            (hp_site){site.address + HOP_OFFSET, .place = {"hop"}, .original = {ORIGINAL},
                      .patched = {HOP},          .size = 2,        .kind = HP_SITE_HOP};
}

/* The patches that a thread runs at this place, as decimal digits. Each patch with a gate is a
 * wrapper, which goes on to the code beneath it. */
static unsigned behaviour(const scenario *s, const target *t, size_t place) {
    uint64_t next = t->memory[place * PLACE_SPACING];
    unsigned patches = 0;
    if (s->shapes[place] == PADDED_ENTRY) {
        if (t->memory[place * PLACE_SPACING + HOP_OFFSET] != HOP)
            return 0;
        EXPECT(s, next != ORIGINAL); /* the hop would lead into bare padding */
    }
    for (int steps = 0; next != ORIGINAL; steps++) {
        size_t patch = next % GATE;
        EXPECT(s, steps < 4 * PATCHES && next >= GATE && patch < PATCHES);
        if (next < NEW_CODE) {
            bool is_on = t->memory[word_at(t, region_of(patch) + offsetof(hp_control, selector))];
            next = is_on ? NEW_CODE + patch : word_at(t, links_of(patch, place));
            continue;
        }
        patches = patches * 10 + (unsigned)patch + 1;
        next = has_gates(s->shapes[place]) ? word_at(t, links_of(patch, place) + 8) : ORIGINAL;
    }
    return patches;
}

/* What `behaviour` should be, from the roles alone. `leaving_role` is the one that is off. */
static unsigned intended(const scenario *s, size_t place, role leaving_role) {
    unsigned patches = 0;
    for (size_t patch = PATCHES; patch-- > 0;)
        if (s->roles[patch] != STAYS_OFF && s->roles[patch] != leaving_role &&
            s->places[patch] >> place & 1 && (!patches || has_gates(s->shapes[place])))
            patches = patches * 10 + (unsigned)patch + 1;
    return patches;
}

enum {
    OLD = 1,
    NEW = 2
};

/* Which of the two programs a place fits. One that does not change fits both. */
static unsigned side_of_place(const scenario *s, const target *t, size_t place) {
    unsigned now = behaviour(s, t, place);
    return (now == intended(s, place, IS_APPLIED) ? OLD : 0) |
           (now == intended(s, place, IS_REVERTED) ? NEW : 0);
}

/* Each place is old or new, and those with gates agree. Returns what these fit. */
static unsigned check_running(const scenario *s, const target *t) {
    unsigned gated_side = OLD | NEW;
    for (size_t place = 0; place < PLACES; place++) {
        unsigned side = side_of_place(s, t, place);
        EXPECT(s, side != 0);
        gated_side &= has_gates(s->shapes[place]) ? side : OLD | NEW;
    }
    EXPECT(s, gated_side != 0);
    return gated_side;
}

/* As a worker would that has just begun. */
static void read_records(scenario *s, const target *t) {
    for (size_t patch = 0; patch < PATCHES; patch++) {
        hp_record *record = &s->records[patch];
        memcpy(&record->control, t->memory + region_of(patch), offsetof(hp_control, outcome));
        record->is_on = record->is_wanted = t->memory[record->control.selector];
        record->header.status.intent = t->intents[patch];
    }
}

static hp_transition plan(scenario *s, const target *t, hp_purpose purpose, hp_arena *arena) {
    hp_record *all[PATCHES];
    hp_layer layers[PATCHES * 2 * PLACES];
    hp_records records = {all, PATCHES, 0};
    hp_snapshot snapshot = {arena, &records, .layers = {layers, 0, 0}};
    hp_transition transition = {purpose, s->wants_gates, .arena = arena};
    for (size_t patch = 0; patch < PATCHES; patch++) {
        hp_record *record = all[patch] = &s->records[patch];
        HP_EACH (site, &record->sites)
            if (record->is_on || hp_is_involved(record))
                layers[snapshot.layers.count++] = (hp_layer){site->address,
                                                             record,
                                                             site,
                                                             {t->memory[site->address]},
                                                             word_at(t, HP_GATE_LINK(site)),
                                                             word_at(t, HP_WRAPPER_LINK(site))};
    }
    hp_sort_layers(&snapshot.layers);
    if (purpose == HP_SETTLING)
        hp_compute_settlement(&snapshot);
    EXPECT(s, hp_compute_transition(&snapshot, &transition) == NULL);
    return transition;
}

static void write_move(const scenario *s, target *t, const hp_move *move) {
    const hp_write *write = &move->write;
    EXPECT(s, memcmp(t->memory + write->address, write->before, write->size) == 0);
    memcpy(t->memory + write->address, write->after, write->size);
}

/* The sites' bytes, the switches, and the behaviour are those of a change that was not disturbed.
 */
static bool rests_like(const scenario *s, const target *t, const target *model) {
    bool is_same = memcmp(t->memory, model->memory, REGION_SIZE) == 0;
    for (size_t patch = 0; patch < PATCHES; patch++)
        is_same &= memcmp(t->memory + region_of(patch), model->memory + region_of(patch),
                          LINKS_OFFSET) == 0;
    for (size_t place = 0; place < PLACES; place++)
        is_same &= behaviour(s, t, place) == behaviour(s, model, place);
    return is_same;
}

// NOLINTNEXTLINE(misc-no-recursion): `more_kills` bounds it
static void settle(scenario *s, target t, int more_kills) {
    HP_SCRATCH(arena);
    unsigned side = check_running(s, &t);
    s->kills++;
    read_records(s, &t);
    hp_transition transition = plan(s, &t, HP_SETTLING, &arena);
    HP_EACH (move, &transition.moves) {
        write_move(s, &t, move);
        check_running(s, &t);
        if (more_kills)
            settle(s, t, more_kills - 1);
    }
    /* Code that has begun to run is never taken back. */
    EXPECT(s, rests_like(s, &t, &s->new) || (side & OLD && rests_like(s, &t, &s->old)));
    read_records(s, &t);
    EXPECT(s, plan(s, &t, HP_SETTLING, &arena).moves.count == 0);
}

static void apply_alone(scenario *s, size_t patch) {
    HP_SCRATCH(arena);
    read_records(s, &s->old);
    s->records[patch].is_wanted = true;
    hp_transition transition = plan(s, &s->old, HP_CHANGING, &arena);
    HP_EACH (move, &transition.moves)
        write_move(s, &s->old, move);
}

static void build_old_state(scenario *s) {
    for (size_t at = 0; at < (size_t)PLACES * PLACE_SPACING; at += HOP_OFFSET)
        s->old.memory[at] = ORIGINAL;
    for (size_t patch = 0; patch < PATCHES; patch++) {
        hp_record *record = &s->records[patch];
        *record = (hp_record){.header = {.region = {region_of(patch)}, .status = {.order = patch}},
                              .sites = {s->sites[patch]}};
        s->old.memory[HP_CONTROL_FIELD(record, off)] = 1;
        put_word(&s->old, HP_CONTROL_FIELD(record, selector), HP_CONTROL_FIELD(record, on));
        for (size_t place = 0; place < PLACES; place++)
            if (s->places[patch] >> place & 1)
                add_sites(s, patch, place);
    }
    for (size_t patch = 0; patch < PATCHES; patch++)
        if (s->roles[patch] == STAYS_ON || s->roles[patch] == IS_REVERTED)
            apply_alone(s, patch);
}

static void kill_at_each_write(scenario *s) {
    HP_SCRATCH(arena);
    build_old_state(s);
    target t = s->old;
    for (size_t patch = 0; patch < PATCHES; patch++)
        t.intents[patch] = s->roles[patch] == IS_APPLIED    ? HP_APPLYING
                           : s->roles[patch] == IS_REVERTED ? HP_REVERTING
                                                            : HP_SETTLED;
    read_records(s, &t);
    for (size_t patch = 0; patch < PATCHES; patch++)
        s->records[patch].is_wanted = s->roles[patch] == STAYS_ON || s->roles[patch] == IS_APPLIED;
    hp_transition transition = plan(s, &t, HP_CHANGING, &arena);
    s->new = t;
    HP_EACH (move, &transition.moves)
        write_move(s, &s->new, move);
    for (size_t place = 0; place < PLACES; place++)
        EXPECT(s, side_of_place(s, &s->old, place) & OLD && side_of_place(s, &s->new, place) & NEW);
    settle(s, t, 1);
    HP_EACH (move, &transition.moves) {
        write_move(s, &t, move);
        settle(s, t, IS_SANITIZED ? 0 : 1);
    }
}

/* Takes the digits of `number` for each patch's role and places. False for a combination that
 * cannot occur or says nothing new: only the newest patch can be applied, and something changes. */
static bool decode(unsigned number, scenario *s) {
    const unsigned subsets = (1U << PLACES) - 1;
    bool changes = false;
    s->wants_gates = number % 2;
    number /= 2;
    for (size_t patch = 0; patch < PATCHES; patch++) {
        s->roles[patch] = number % ROLES;
        s->places[patch] = number / ROLES % subsets + 1;
        number /= ROLES * subsets;
        changes |= s->roles[patch] >= IS_REVERTED;
        if ((s->roles[patch] == IS_APPLIED && patch != PATCHES - 1) ||
            (s->roles[patch] == STAYS_OFF && s->places[patch] != 1))
            return false;
    }
    return changes;
}

static const shape first_shapes[] = {ENTRY,           PADDED_ENTRY, CALL,
                                     UNMOVABLE_ENTRY, CONSTANT,     VARIABLE};

TEST_EACH(a_kill_after_any_write_leaves_the_old_program_or_the_new, first_shapes) {
    const unsigned per_patch = ROLES * ((1U << PLACES) - 1);
    size_t kills = 0;
    for (shape second = first_shapes[_i]; second < SHAPES; second++) {
        for (unsigned number = 0; number < 2 * per_patch * per_patch * per_patch; number++) {
            scenario s = {.shapes = {first_shapes[_i], second}};
            if (decode(number, &s))
                kill_at_each_write(&s);
            kills += s.kills;
        }
    }
    ck_assert_uint_gt(kills, 1000);
}
