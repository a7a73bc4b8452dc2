/* A Java patch: rules that say what becomes of a class, in whichever loader and whenever it is
 * loaded. This folder and classfile/ are part of the agent too, so they use only base/ and libc. */
#pragma once

#include "java/classfile/code.h"

#include <string.h>

/* Added classes have this in their names, followed by digits that come from the patch's content. */
#define HP_JAVA_ADDED_MARK "$hotpatch$"
/* The end of the name of an added class that reaches another's private members. */
#define HP_JAVA_ACCESS_SUFFIX "$access"

/* The values are stored. */
typedef enum {
    HP_JAVA_REDIRECT,
    HP_JAVA_SET,
    HP_JAVA_REPLACE,     /* some methods of a class that is as `pin` get the code in `class_file` */
    HP_JAVA_ADD,         /* `class_file` is defined in each loader that gets the patch */
    HP_JAVA_NO_OVERRIDE, /* the method `from` was moved out of its class, so it must override none
                          */
    HP_JAVA_WHOLE_CLASS, /* only in a ledger of version 1 */
} hp_java_edit_kind;

typedef struct {
    hp_java_edit_kind kind;
    /* The name is "" for a class. A class name may have a wildcard, and a descriptor be as typed.
     */
    hp_java_member from;
    hp_java_reference to; /* a redirect's destination; `use` is 0 until a JVM has resolved it */
    bool drops_receiver;  /* `this` is not passed on */
    const char *value;    /* "return null", or "throw java.io.IOException" */
    hp_bytes pin, class_file;
    /* A multi-release jar gives a set of edits for each of its releases. A JVM takes the latest set
     * that is not newer than itself. */
    uint32_t release;
} hp_java_edit;

typedef HP_VECTOR(hp_java_edit) hp_java_edits;

/* What a patch has made of one loader's copy of a class. The values are sent by the agent. */
typedef enum {
    HP_COPY_OBSTRUCTED, /* the patch is for this copy, but could not be applied */
    HP_COPY_MISSED,     /* it was being loaded while the patch arrived */
    HP_COPY_PATCHED,
    HP_COPY_OTHER_VERSION, /* it is not the class that the patch is pinned to */
    HP_COPY_OTHER_LOADER,
    HP_COPY_STATES
} hp_copy_state;

static inline bool hp_is_lapse(hp_copy_state state) {
    return state <= HP_COPY_MISSED;
}

typedef struct {
    const char *name, *description;
    hp_strings cves;
    const char *loader; /* it covers only loaders whose description holds this text */
    bool drops_instrumentation;
    hp_java_edits edits;
    hp_bytes provenance; /* only a file stores it */

    /* Only a ledger stores these. */
    uint8_t hash[32];
    int64_t applied_at;
    uint32_t serial;   /* no other patch in this JVM has ever had it */
    bool minds_agents; /* the JVM had other agents, whose work the patch must keep */
    hp_strings spared; /* loaders that have some of its classes, and other versions of the rest */
    uint32_t copies[HP_COPY_STATES]; /* the agent keeps count of those in each state */

    /* These are not stored. */
    size_t copies_at; /* the offset of `copies` in the ledger's bytes */
    bool is_on;       /* applied now */
    bool is_wanted;   /* to be applied after the commit */
} hp_java_patch;

typedef struct {
    HP_VECTOR(hp_java_patch) patches; /* oldest first */
    uint32_t last_serial;
    HP_VECTOR(hp_bytes) reverted; /* the hashes of the latest patches that were reverted */
} hp_ledger;

/* A description begins with the loader's class and identity. */
static inline bool hp_describe_same_loader(const char *one, const char *other) {
    size_t length = strcspn(one, " ");
    return length == strcspn(other, " ") && strncmp(one, other, length) == 0;
}

static inline bool hp_edit_covers(const hp_java_edit *edit, const char *class_name) {
    return edit->kind != HP_JAVA_ADD && hp_java_class_matches(edit->from.class_name, class_name);
}

static inline bool hp_patch_covers(const hp_java_patch *patch, const char *class_name) {
    HP_EACH (edit, &patch->edits)
        if (hp_edit_covers(edit, class_name))
            return true;
    return false;
}
