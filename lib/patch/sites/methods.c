#include "patch/sites/methods.h"

#include "base/debug.h"
#include "program/generated.h"
#include "program/resolve.h"
#include "program/shape.h"

#include <string.h>
#include <sys/mman.h>

enum {
    MAX_CHECK_SIZE = 64,
    MAX_ENTRIES = 64
};

typedef struct {
    uint64_t address;
    const hp_generated *code;
    bool is_called;
} entry;

typedef HP_VECTOR(entry) entries;

/* The user is told about the entries that a source keeps, but not about a destination's. */
typedef enum {
    SOURCE,
    DESTINATION
} role;

static bool is_called(const hp_method_expansion *job, hp_range method, uint64_t address) {
    hp_references references = hp_references_into(job->references, hp_span(address, 1));
    HP_EACH (one, &references)
        if (one->is_certain && !hp_contains(method, one->from) && one->flow == HP_FLOW_CALL)
            return true;
    return false;
}

static bool is_own_label(const hp_method_expansion *job, hp_range method, uint64_t address) {
    hp_references references = hp_references_into(job->references, hp_span(address, 1));
    HP_EACH (one, &references)
        if (one->is_certain && hp_contains(method, one->from) && one->flow != HP_FLOW_CALL)
            return true;
    return false;
}

static hp_error *add_entry(hp_method_expansion *job, const hp_generated *code, uint64_t address,
                           entries *all) {
    HP_EACH (known, all)
        if (known->address == address)
            return NULL;
    if (all->count == MAX_ENTRIES)
        return hp_refuse(HP_JIT_PREFIX "%s has more than %d entries; name them by address",
                         code->name, MAX_ENTRIES);
    HP_PUSH(job->program->arena, all, (entry){address, code, is_called(job, code->range, address)});
    return NULL;
}

/* Whether data holds this address. Stacks are not searched: a signal frame may hold any address. */
static bool is_pointed_to(const hp_method_expansion *job, uint64_t address) {
    const hp_process *process = job->program->process;
    hp_addresses slots = {0};
    HP_EACH (mapping, &process->mappings) {
        bool is_data =
            mapping->protection & PROT_WRITE && (hp_module_at(job->program, mapping->range.start) ||
                                                 strcmp(mapping->path, "[heap]") == 0);
        if (!slots.count && (is_data || hp_contains(mapping->range, address)))
            hp_ignore(hp_find_pointers(process, job->program->arena, mapping->range,
                                       hp_span(address, 1), &slots));
    }
    return slots.count > 0;
}

/* Finds entries that the runtime has not published. Such an entry is called from outside the
 * method, or it follows a receiver check and is either aligned by padding or pointed to. */
static hp_error *add_unpublished(hp_method_expansion *job, const hp_generated *code, entries *all) {
    hp_range range = code->range;
    hp_references references = hp_references_into(job->references, range);
    HP_EACH (one, &references)
        if ((one == references.items || one[-1].target != one->target) &&
            is_called(job, range, one->target))
            HP_TRY(add_entry(job, code, one->target, all));
    for (uint64_t at = hp_align_up(range.start + 1, HP_CODE_ENTRY_ALIGNMENT);
         at < hp_min(range.end, range.start + MAX_CHECK_SIZE); at += HP_CODE_ENTRY_ALIGNMENT) {
        hp_passage way = hp_passage_to(job->program, range, range.start, at);
        bool is_aligned_entry =
            way.ends_in_padding && !way.keeps_branch && !is_own_label(job, range, at);
        if (way.arrives && way.tests && way.keeps_arguments &&
            (is_aligned_entry || is_pointed_to(job, at)))
            HP_TRY(add_entry(job, code, at, all));
    }
    return NULL;
}

static hp_error *add_entries_of(hp_method_expansion *job, const hp_generated *code, entries *all) {
    const hp_publications *live = &hp_generated_code(job->program)->live;
    HP_TRY(add_entry(job, code, code->range.start, all));
    for (size_t i = HP_RANK(live, code->range.start); i < HP_RANK(live, code->range.end - 1); i++) {
        uint64_t inner = live->items[i].range.start;
        bool is_label = is_own_label(job, code->range, inner) &&
                        !hp_passage_to(job->program, code->range, code->range.start, inner).arrives;
        if (!live->items[i].is_data && !is_label &&
            hp_could_be_entry(job->program, code->range, inner))
            HP_TRY(add_entry(job, code, inner, all));
    }
    return add_unpublished(job, code, all);
}

/* Whether this entry only checks the receiver and then falls into a later entry. */
static bool runs_on(const hp_method_expansion *job, const entry *one, const entries *all) {
    HP_EACH (other, all) {
        hp_passage way =
            hp_passage_to(job->program, one->code->range, one->address, other->address);
        if (other->address > one->address && way.arrives &&
            (way.keeps_arguments || other->is_called))
            return true;
    }
    return false;
}

/* A perf map never says that code was freed, so an earlier copy counts only while it is called. */
static bool is_in_use(const hp_method_expansion *job, const hp_generated *code) {
    hp_references references = hp_references_into(job->references, code->range);
    HP_EACH (one, &references)
        if (one->is_certain && one->flow == HP_FLOW_CALL && !hp_contains(code->range, one->from))
            return true;
    return !code->is_superseded || code->is_registered;
}

static hp_error *find_entries(hp_method_expansion *job, const char *name, role use,
                              entries *found) {
    hp_generated_list copies = {0};
    entries all = {0};
    HP_TRY(hp_generated_named(job->program, name, &copies));
    HP_EACH (copy, &copies) {
        const hp_generated *code = *copy;
        bool is_inner = false;
        HP_EACH (other, &copies)
            is_inner = is_inner || (*other != code && hp_covers((*other)->range, code->range) &&
                                    is_in_use(job, *other));
        if (code->is_data || is_inner)
            continue;
        /* A copy that is entered in the middle of a loop does not take the method's arguments. */
        if (is_in_use(job, code) && !hp_is_osr_tag(code->name + strlen(name)))
            HP_TRY(add_entries_of(job, code, &all));
        else if (use == SOURCE)
            hp_notice(job->program, "%s, another copy of " HP_JIT_PREFIX "%s, keeps the old code",
                      hp_spell_generated(job->program->arena, code, code->range.start), name);
    }
    HP_SORT(&all, hp_compare_starts);
    HP_EACH (one, &all) {
        if (!runs_on(job, one, &all))
            HP_PUSH(job->program->arena, found, *one);
        else if (use == SOURCE)
            hp_notice(job->program, "the entry at %s keeps its checks, and runs on into the next",
                      hp_spell_generated(job->program->arena, one->code, one->address));
    }
    return NULL;
}

/* The method that the text names as a whole, or NULL. */
static const char *method_named(hp_method_expansion *job, const char *text,
                                const hp_generated **code) {
    hp_place_name name;
    if (!text || !hp_succeeded(hp_parse_place(job->program->arena, text, &name)) || !name.generated)
        return NULL;
    *code = hp_generated_latest(job->program, name.generated);
    return *code && !(*code)->is_data ? name.generated : NULL;
}

static const char *source_of(hp_method_expansion *job, const hp_edit *edit) {
    const hp_generated *code = NULL;
    bool is_of_entry = (edit->kind == HP_SITE_ANY || edit->kind == HP_SITE_ENTRY) &&
                       hp_kind_takes(HP_SITE_ENTRY, edit->action);
    return is_of_entry ? method_named(job, edit->place, &code) : NULL;
}

static entries within(const entries *all, const hp_generated *code) {
    size_t first = HP_RANK(all, code->range.start - 1);
    return (entries){all->items + first, HP_RANK(all, code->range.end - 1) - first, 0};
}

/* Pairs the source's entry with the corresponding entry of the destination. That lies past the
 * destination's receiver check, which would fail for the source's receivers. */
static hp_error *choose_destination(hp_method_expansion *job, const entries *sources,
                                    const entry *source, hp_edit *edit) {
    const hp_generated *code = NULL;
    const char *name =
        edit->value.form == HP_TEXT_OPERAND ? method_named(job, edit->value.text, &code) : NULL;
    entries all = {0};
    if (!name)
        return NULL;
    HP_TRY(find_entries(job, name, DESTINATION, &all));
    entries theirs = within(&all, code);
    entries ours = within(sources, source->code);
    if (!theirs.count && theirs.items < all.items + all.count) /* it runs on into its neighbour */
        theirs.count = 1;
    if (!theirs.count || (theirs.count > 1 && ours.count > 1 && theirs.count != ours.count))
        return hp_refuse("%s has %zu entries and %s has %zu; pair them up as jit:FROM+OFFSET/entry "
                         "jit:TO+OFFSET",
                         source->code->name, ours.count, name, theirs.count);
    entry to = theirs.items[theirs.count == ours.count ? source - ours.items : 0];
    hp_range check = {source->code->range.start, source->address};
    hp_range twin = hp_span(to.address, hp_size(check));
    if (source == ours.items && hp_size(check) && to.address == to.code->range.start &&
        twin.end < to.code->range.end &&
        hp_shape_of(job->program, check) == hp_shape_of(job->program, twin))
        to.address = twin.end;
    edit->value.text = hp_spell_generated(job->program->arena, to.code, to.address);
    return NULL;
}

static hp_error *expand(hp_method_expansion *job, const hp_edit *edit, const char *name) {
    entries found = {0};
    HP_TRY(find_entries(job, name, SOURCE, &found));
    if (!found.count)
        return hp_refuse("%s is only entered in the middle of a loop, and cannot be redirected",
                         edit->place);
    if (edit->action == HP_WRAP && found.count > 1)
        return hp_refuse("%s has %zu entries, and a wrapper can call only one", edit->place,
                         found.count);
    hp_debug("%s has %zu entries to redirect", edit->place, found.count);
    HP_EACH (one, &found) {
        hp_edit part = *edit;
        part.kind = HP_SITE_ENTRY;
        part.place = hp_spell_generated(job->program->arena, one->code, one->address);
        HP_TRY(choose_destination(job, &found, one, &part));
        HP_PUSH(job->program->arena, &job->edits, part);
    }
    HP_PUSH(job->program->arena, &job->methods, name);
    hp_notice(job->program, "copies that the runtime has inlined or compiles later keep the old "
                            "code; `verify` tells of the later ones");
    return NULL;
}

static hp_error *add_code_of(hp_method_expansion *job, const char *text, hp_ranges *code) {
    hp_generated_list copies = {0};
    hp_place place;
    const hp_generated *latest = NULL;
    const char *name = method_named(job, text, &latest);
    if (name)
        HP_TRY(hp_generated_named(job->program, name, &copies));
    else if (text && strstr(text, "0x") && hp_succeeded(hp_resolve(job->program, text, &place)) &&
             (latest = hp_generated_at(job->program, place.address)))
        HP_PUSH(job->program->arena, &copies, latest);
    HP_EACH (copy, &copies) {
        HP_TRY(hp_check_not_managed(job->program, job->runtimes, text, (*copy)->range.start));
        HP_PUSH(job->program->arena, code, (*copy)->range);
    }
    return NULL;
}

hp_error *hp_expand_methods(hp_method_expansion *job, const hp_edit_list *asked) {
    hp_ranges code = {0};
    HP_EACH (edit, asked) {
        HP_TRY(add_code_of(job, edit->place, &code));
        HP_TRY(
            add_code_of(job, edit->value.form == HP_TEXT_OPERAND ? edit->value.text : NULL, &code));
    }
    if (!code.count) {
        job->edits = *asked;
        return NULL;
    }
    hp_ranges_merge(&code);
    HP_TRY(hp_find_references(job->program, NULL, &code, HP_FIND_TRANSFERS, job->references));
    HP_EACH (edit, asked) {
        const char *name = source_of(job, edit);
        if (name)
            HP_TRY(expand(job, edit, name));
        else
            HP_PUSH(job->program->arena, &job->edits, *edit);
    }
    return NULL;
}
