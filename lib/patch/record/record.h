/* The record of a patch, kept in the patch's own memory in the target, so that it outlives the
 * daemon and follows fork. docs/formats.md describes it; fields are only ever added, with a
 * version.
 *
 * A target can forge its record, so nothing read here is trusted beyond that target. */
#pragma once

#include "program/lifetime.h"
#include "trace/borrow.h"

#define HP_RECORD_VERSION 3U
#define HP_HASH_SIZE 32U
#define HP_MAX_RECORD_BYTES (UINT64_C(1) << 30) /* of all records in a process */

typedef enum {
    HP_SITE_ANY,
    HP_SITE_ENTRY,
    HP_SITE_CALL,
    HP_SITE_JUMP,
    HP_SITE_BRANCH,
    HP_SITE_FAR,
    HP_SITE_IMPORT,
    HP_SITE_IMMEDIATE,
    HP_SITE_DISPLACEMENT,
    HP_SITE_NOP,
    HP_SITE_DATA,
    HP_SITE_PAIR,
    HP_SITE_HOP, /* a short jump from an entry to the padding that holds the entry's long one */
    HP_SITE_KINDS,
} hp_site_kind;

/* Two columns of the table in sites/kind.c, for code that needs no more of it. */
const char *hp_site_kind_name(hp_site_kind kind);
bool hp_is_code_kind(hp_site_kind kind);

enum {
    HP_SITE_SPLIT = 1,      /* it replaces several instructions, between which a thread can stop */
    HP_SITE_VOLATILE = 2,   /* the program itself may write it */
    HP_SITE_IN_PADDING = 4, /* reached through a hop */
    HP_SITE_EXPECTED = 8,   /* the user named the value that it must hold */
    HP_SITE_EVICTED = 16,   /* a runtime has put other code there; never stored */
    HP_SITE_REPROTECTED = 32, /* in generated code whose runtime may be changing its protection */
    HP_SITE_UNLOADED = 64,    /* its library has been unloaded; never stored */
    HP_SITE_REAL = 128,       /* it holds a floating-point number; from version 3 on */
};

/* A pointer in our memory. In the stored record, an offset into its strings. */
typedef union {
    const char *text;
    uint64_t offset;
} hp_stored_text;

typedef struct {
    uint64_t address;
    uint64_t inode;       /* of the file that was mapped there */
    uint64_t gate;        /* 0 if it has none */
    uint64_t entrance;    /* where the gate goes while the switch is on */
    uint64_t links;       /* the address of two pointers: see HP_GATE_LINK */
    uint64_t fallback;    /* code that does what the original did; 0 if there can be none */
    uint64_t destination; /* of a call or jump */
    hp_stored_text place, value;
    uint8_t original[HP_SITE_MAX], patched[HP_SITE_MAX], gated[HP_SITE_MAX];
    uint8_t size, kind, flags;
    uint8_t is_counted; /* it leads through a counting pad; from version 3 on */
    uint8_t reserved[4];
} hp_site;

/* Where the gate goes while the switch is off, and what a wrapper calls as the old code. */
#define HP_GATE_LINK(site) ((site)->links)
#define HP_WRAPPER_LINK(site) ((site)->links + sizeof(uint64_t))

/* A zone is a range of code that no thread may be running, or be about to return to, when a change
 * is made. These say for which changes. */
enum {
    HP_ZONE_APPLY = 1,
    HP_ZONE_REVERT = 2,
    HP_ZONE_ALWAYS = 4, /* with --immediate too */
};

typedef struct {
    hp_range range;
    uint64_t when;
} hp_zone;

/* A patch's read-execute memory, which never changes, and the copy that `verify` compares it with.
 */
typedef struct {
    hp_range range;
    union {
        const uint8_t *bytes;
        uint64_t offset;
    } copy;
} hp_sealed;

typedef enum {
    HP_FACT_MODULE = 1,
    HP_FACT_BUILD_ID,
    HP_FACT_CVE,
    HP_FACT_HOST,        /* generated code that holds sites */
    HP_FACT_DESTINATION, /* generated code that sites lead to */
    HP_FACT_METHOD,      /* a copy of a method that was redirected as a whole */
    /* From version 3 on. */
    HP_FACT_INLINED, /* `value` names a function that is inlined in the patch's code at `range`;
                      * `identity` is the address of the function that it replaces, or 0 */
    HP_FACT_NO_DEBUG_INFO, /* so the functions that are inlined in the patch's code are unknown */
    HP_FACT_REBUILT,       /* it comes from comparing two builds; `value` has its marks, if any */
    HP_FACT_FIX,
    HP_FACT_OPEN_FIX,
    HP_FACT_EXPORT, /* `identity` is the address that the name has for the rest of the bundle */
    HP_FACT_CONSTRUCTOR, /* `identity` is the address of one that an update adds */
    HP_FACT_VARIABLE,    /* of the patch's own; `value` is its name */
    HP_FACT_TYPE,        /* of the variable in the fact before, as hp_type_to_text gives it */
    HP_FACT_COUNTER, /* of the site with the index `identity`: the sum of the words in `range` that
                      * lie `shape` bytes apart */
    HP_FACT_NOTED,   /* the user was given this note about the process */
} hp_fact_kind;

/* A fact about the patch, or about generated code that it concerns. For generated code, `value` is
 * its name, `shape` its hp_shape_of, and the other fields are those of its hp_generated. */
typedef struct {
    uint16_t kind;
    uint8_t is_registered, has_shape;
    uint32_t shape;
    hp_stored_text value;
    hp_range range;
    uint64_t identity;
} hp_fact;

enum {
    HP_HOLDS_SITE = 1,
    HP_HOLDS_DESTINATION = 2, /* code or data whose address a site is given */
    HP_HOLDS_IMPORT = 4,      /* a symbol that the patch's own code is bound to */
};

/* A library that the patch relies on, and that the process can unload. From version 3 on. */
typedef struct {
    hp_range range;
    hp_cookie cookie;
    uint64_t inode;         /* identifies a module that cannot be marked */
    uint64_t file_checksum; /* of its hp_file_stamp */
    hp_stored_text path;
    uint8_t roles; /* HP_HOLDS_... */
    /* These two are never stored. */
    uint8_t lacks_cookie; /* this request planned the patch, and has yet to write the mark */
    uint8_t is_lost;      /* unloaded or replaced */
    uint8_t reserved[5];
} hp_dependency;

typedef enum {
    HP_SETTLED,
    HP_APPLYING,
    HP_REVERTING,
} hp_intent;

typedef enum {
    HP_UNPREPARED,
    HP_PREPARED,    /* IFUNCs resolved, constructors run */
    HP_CONSTRUCTING /* a constructor has begun, so the patch's data is in no known state */
} hp_preparation;

/* The part of the header that changes. It lies within one page, so one write sets all of it. */
typedef struct {
    uint64_t order; /* higher is newer */
    int64_t applied_at;
    uint32_t intent;
    uint8_t preparation;  /* an hp_preparation */
    uint8_t has_loaded;   /* its load hooks ran, and its unload hooks have not */
    uint8_t is_announced; /* to debuggers */
    uint8_t was_reverted; /* the latest change, finished or not, was a revert */
} hp_status;

typedef struct {
    char magic[8];
    uint16_t version;
    uint16_t machine; /* HP_RECORD_MACHINE */
    uint32_t site_count, zone_count, sealed_count, function_count, hook_count;
    uint64_t address; /* of this header */
    hp_range region;  /* starts with the hp_control */
    hp_range body, workspace, frames, pads, parking;
    uint64_t stack_top; /* for calls into the target; 0 if it has no stack */
    uint16_t holds_shadow_root;
    uint16_t dependency_count; /* 0 before version 3 */
    uint32_t fact_count;       /* 0 in version 1 */
    hp_stored_text name, description;
    uint8_t hash[HP_HASH_SIZE];
    hp_status status;
} hp_header;

/* Writable, because code in the target stores to it. */
typedef struct {
    uint8_t on, off; /* the switch byte and its complement, always written together */
    uint16_t reserved;
    uint32_t hold;     /* gates park their threads while this is 1 */
    uint64_t selector; /* the byte that the gates test: `on`, or another patch's during a commit */
    hp_outcome outcome;
    uint64_t shadow_root;
    uint64_t unwinder_storage[11]; /* libgcc's, in records before version 3 */
    uint64_t debugger_storage[48];
} hp_control;

#define HP_CONTROL_FIELD(record, field)                                                            \
    ((record)->header.region.start + offsetof(hp_control, field))

typedef struct {
    hp_header header;
    HP_VECTOR(hp_site) sites;
    HP_VECTOR(hp_zone) zones;
    HP_VECTOR(hp_sealed) sealed; /* the patch's own code first, then its islands */
    hp_labels functions;
    hp_addresses unload_hooks;
    HP_VECTOR(hp_fact) facts;
    HP_VECTOR(hp_dependency) dependencies;

    /* As found in the target. */
    hp_control control;
    bool is_on;
    bool has_stale_stub; /* a dead worker's stub lies in its workspace */
    bool is_wanted;      /* whether it should be on after the current change */
} hp_record;

typedef HP_VECTOR(hp_record *) hp_records;

static inline hp_workspace hp_workspace_of(const hp_record *record) {
    return (hp_workspace){record->header.workspace, HP_CONTROL_FIELD(record, outcome)};
}

/* Produces the header and the body as they are stored. */
hp_error *hp_record_encode(hp_arena *arena, const hp_record *record, hp_header *header,
                           hp_buffer *body);
hp_error *hp_record_decode(hp_arena *arena, const hp_header *header, const uint8_t *body,
                           hp_record *record);

/* False once its library has been unloaded, or its generated code evicted. */
bool hp_site_is_mapped(const hp_process *process, const hp_site *site);

/* Sets `is_record` if the bytes at the start of this mapping are a whole record's header. The size
 * of its body is taken from `budget`. */
hp_error *hp_check_header(const hp_header *header, hp_range mapping, uint64_t *budget,
                          bool *is_record);
void hp_sort_records(hp_records *records);
/* Every record in the process, oldest first. */
hp_error *hp_records_read(hp_process *process, hp_records *records);
/* The memory of the patches that are about to be applied. Those of a bundle have their places
 * before any is mapped. */
hp_error *hp_planned_memory(hp_arena *arena, const hp_records *records, hp_ranges *ranges);
/* Reads the control block again, and sets is_on and is_wanted from the switch. */
hp_error *hp_record_refresh(const hp_process *process, hp_record *record);
/* Writes the whole record. The patch must be off and settled. */
hp_error *hp_record_write(const hp_process *process, const hp_record *record);
hp_error *hp_record_write_status(const hp_process *process, const hp_record *record);
hp_error *hp_record_write_original(const hp_process *process, const hp_record *record,
                                   const hp_site *site);
