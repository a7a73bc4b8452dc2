/* Spells symbols and addresses for messages, and suggests names for one that was not found. */
#include "elf/source_path.h"
#include "program/generated.h"
#include "program/interposition.h"
#include "program/patch_variables.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

enum {
    MAX_LISTED = 20,
    MAX_SUGGESTED = 5,
    MAX_COMPARED = 64
};

static const char *module_spelling(const hp_program *program, const hp_module *module) {
    HP_EACH (other, &program->modules)
        if (other != module && strcmp(other->name, module->name) == 0)
            return module->path;
    return module->name;
}

static const char *plain_name(hp_arena *arena, const hp_symbol *symbol) {
    /* f and f.cold demangle alike, so a name with a suffix stays mangled. */
    const char *plain =
        *hp_symbol_suffix(symbol) ? NULL : hp_demangle(arena, symbol->name, HP_WITH_PARAMETERS);
    return plain ? plain : symbol->name;
}

static const char *family_name(hp_arena *arena, const hp_symbol *symbol) {
    return hp_format(arena, "%.*s", (int)hp_family_length(symbol->name), symbol->name);
}

const char *hp_spell(hp_program *program, hp_match match) {
    const hp_symbol *symbol = match.symbol;
    const char *module = module_spelling(program, match.module);
    bool needs_file = false;
    bool needs_version = false;
    hp_matches twins = {0};
    hp_ignore(hp_match_name(program, match.module, symbol->name, &twins));
    HP_EACH (twin, &twins) {
        const hp_symbol *other = twin->symbol;
        if (other->address == symbol->address)
            continue;
        if (symbol->version)
            needs_version = true;
        else if (symbol->file && (!other->file || strcmp(other->file, symbol->file) != 0))
            needs_file = true;
        else if (!other->is_old_version)
            return hp_format(program->arena, "%s:%#" PRIx64, module, symbol->address);
    }
    const char *name = plain_name(program->arena, symbol);
    /* The variants of a constructor or destructor demangle alike. */
    bool has_variants = strstr(name, "::~") || fnmatch("_Z*C[1-5][EIB]*", symbol->name, 0) == 0 ||
                        fnmatch("_Z*CI[1-5]*", symbol->name, 0) == 0;
    return hp_format(program->arena, "%s:%s%s%s%s%s", module, needs_file ? symbol->file : "",
                     needs_file ? ":" : "", has_variants ? symbol->name : name,
                     needs_version ? "@" : "", needs_version ? symbol->version : "");
}

static const char *with_offset(hp_arena *arena, const char *name, uint64_t offset) {
    return offset ? hp_format(arena, "%s+%#" PRIx64, name, offset) : name;
}

static const char *describe_addition(hp_arena *arena, const hp_addition *addition,
                                     uint64_t address) {
    size_t rank = HP_RANK(&addition->functions, address);
    const hp_label *function = rank ? &addition->functions.items[rank - 1] : NULL;
    if (!function || !hp_contains(function->range, address))
        return hp_format(arena, "%s [%s]",
                         with_offset(arena, "patch", address - addition->range.start),
                         addition->name);
    const char *plain = hp_demangle(arena, function->name, HP_WITH_PARAMETERS);
    return hp_format(
        arena, "%s [%s]",
        with_offset(arena, plain ? plain : function->name, address - function->range.start),
        addition->name);
}

const char *hp_describe(hp_program *program, uint64_t address) {
    const hp_patch_variable *variable = hp_patch_variable_at(program, address);
    if (variable)
        return hp_format(
            program->arena, "%s [%s]",
            with_offset(program->arena, variable->symbol.name, address - variable->symbol.address),
            variable->patch);
    HP_EACH (addition, &program->additions)
        if (hp_contains(addition->range, address))
            return describe_addition(program->arena, addition, address);
    hp_module *module = hp_module_at(program, address);
    const hp_generated *generated = hp_generated_at(program, address);
    if (generated)
        return hp_spell_generated(program->arena, generated, address);
    if (!module)
        return hp_format(program->arena, "0x%" PRIx64, address);
    address -= module->bias;
    const hp_symbol *symbol = hp_symtab_covering(hp_module_symtab(program, module), address);
    if (!symbol)
        return hp_format(program->arena, "%s:0x%" PRIx64, module_spelling(program, module),
                         address);
    return with_offset(program->arena, plain_name(program->arena, symbol),
                       address - symbol->address);
}

static bool is_source_of_twin(hp_program *program, const hp_matches *all, const hp_match *own,
                              const char *file) {
    HP_EACH (other, all) {
        hp_strings paths = {0};
        if (other == own || other->module != own->module)
            continue;
        hp_ignore(hp_sources_of(program, *other, &paths));
        /* A twin whose folder is unknown makes any folder with its file's name a refusal. */
        if (!paths.count && other->symbol->file && strcmp(other->symbol->file, basename(file)) == 0)
            return true;
        HP_EACH (path, &paths)
            if (hp_path_matches(*path, file))
                return true;
    }
    return false;
}

/* The shortest ending of the symbol's source path that has a folder and fits no other match. */
static const char *telling_path(hp_program *program, const hp_matches *all, const hp_match *own) {
    hp_strings paths = {0};
    hp_ignore(hp_sources_of(program, *own, &paths));
    if (!paths.count || strchr(paths.items[0], ':'))
        return NULL;
    const char *path = paths.items[0];
    for (const char *start = basename(path); start-- > path;)
        if ((start == path || start[-1] == '/') && !is_source_of_twin(program, all, own, start))
            return start;
    return NULL;
}

/* As hp_spell, but with the file where that gives only an address or a number to tell them by. */
static const char *spell_candidate(hp_program *program, const hp_matches *all,
                                   const hp_match *own) {
    const hp_symbol *symbol = own->symbol;
    const char *module = module_spelling(program, own->module);
    const char *spelling = hp_spell(program, *own);
    bool is_address = strncmp(spelling + strlen(module), ":0x", 3) == 0;
    bool is_renamed = hp_symbol_is_renamed(symbol);
    const char *path = is_address || is_renamed ? telling_path(program, all, own) : NULL;
    const char *name =
        is_renamed ? family_name(program->arena, symbol) : plain_name(program->arena, symbol);
    if (path)
        return hp_format(program->arena, "%s:%s:%s", module, path, name);
    return is_address && symbol->file
               ? hp_format(program->arena, "%s:%s:%#" PRIx64, module, symbol->file, symbol->address)
               : spelling;
}

static const char *which_is_used(hp_program *program, const hp_matches *matches) {
    for (size_t i = 0; i < matches->count && i < MAX_LISTED; i++) {
        hp_match used = {0};
        if (hp_succeeded(hp_find_interposer(program, matches->items[i], &used)) && used.symbol)
            return hp_format(program->arena, " (the process uses %s)", hp_spell(program, used));
    }
    return "";
}

hp_error *hp_ambiguous(hp_program *program, const char *text, const hp_matches *matches) {
    const char *list = "";
    for (size_t i = 0; i < matches->count && i < MAX_LISTED; i++)
        list = hp_format(program->arena, "%s\n%s", list,
                         spell_candidate(program, matches, &matches->items[i]));
    return hp_refuse("%s is ambiguous%s; name one of these %zu:%s%s", text,
                     which_is_used(program, matches), matches->count, list,
                     matches->count > MAX_LISTED ? "\n..." : "");
}

static size_t edit_distance(const char *typed, size_t typed_length, const char *known,
                            size_t known_length) {
    size_t row[MAX_COMPARED + 1];
    for (size_t j = 0; j <= typed_length; j++)
        row[j] = j;
    for (size_t i = 0; i < known_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= typed_length; j++) {
            bool differs = tolower((unsigned char)known[i]) != tolower((unsigned char)typed[j - 1]);
            size_t cost = hp_min(diagonal + differs, hp_min(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = cost;
        }
    }
    return row[typed_length];
}

bool hp_is_near_name(const char *typed, const char *known) {
    size_t length = strlen(typed);
    return length <= MAX_COMPARED &&
           edit_distance(typed, length, known, strnlen(known, 2 * length)) <= 1 + length / 4;
}

/* How unlike the typed name a symbol is. SIZE_MAX for one that is not worth suggesting. */
static size_t remoteness(const char *typed, hp_match match) {
    HP_SCRATCH(scratch);
    const char *known = match.symbol->name;
    const char *plain =
        strstr(typed, "::") || strchr(typed, '(') || strstr(known, typed)
            ? hp_demangle(&scratch, family_name(&scratch, match.symbol), HP_NAME_ONLY)
            : NULL;
    known = plain ? plain : known;
    size_t typed_length = strcspn(typed, "(");
    size_t known_length = plain ? strlen(plain) : (size_t)(hp_symbol_suffix(match.symbol) - known);
    if (plain && !strchr(typed, '<'))
        known_length = strcspn(plain, "<");
    size_t allowed = 1 + typed_length / 4;
    size_t distance = SIZE_MAX;
    if (typed_length <= MAX_COMPARED && known_length <= typed_length + allowed &&
        typed_length <= known_length + allowed)
        distance = edit_distance(typed, typed_length, known, known_length);
    if (distance > allowed && (typed_length < 4 || !strstr(known, typed)))
        return SIZE_MAX;
    return 2 * hp_min(distance, allowed + 1) + !match.module->is_executable;
}

static const char *nearest_names(hp_program *program, const char *typed) {
    hp_match best[MAX_SUGGESTED + 1];
    size_t scores[MAX_SUGGESTED + 1];
    size_t count = 0;
    HP_EACH (module, &program->modules) {
        HP_EACH (symbol, &hp_module_symtab(program, module)->symbols) {
            size_t score = remoteness(typed, (hp_match){module, symbol});
            size_t at = count;
            if (score == SIZE_MAX)
                continue;
            for (; at > 0 && scores[at - 1] > score; at--) {
                best[at] = best[at - 1];
                scores[at] = scores[at - 1];
            }
            best[at] = (hp_match){module, symbol};
            scores[at] = score;
            count = hp_min(count + 1, MAX_SUGGESTED);
        }
    }
    const char *list = count ? "\nThe nearest names are:" : "";
    for (size_t i = 0; i < count; i++) {
        hp_matches twins = {0};
        hp_ignore(hp_match_name(program, best[i].module, best[i].symbol->name, &twins));
        HP_EACH (twin, &twins)
            if (twin->symbol == best[i].symbol)
                list = hp_format(program->arena, "%s\n%s", list,
                                 spell_candidate(program, &twins, twin));
    }
    return list;
}

/* Why a name may be missing, by its form. */
static const struct {
    const char *pattern, *hint;
} hints[] = {
    {"__isoc23_*", "The headers of glibc 2.38 and later use that name. Compile the patch with the "
                   "headers of the process's own C library."},
    {"@(return|return *|trap|nop|always|never)",
     "That is a value for `set`; `redirect` takes a function."},
    {"@(__*[qhsdtxb][ifc][234]|__fix*[sdt]i|__float*[hsdxt]f|__cpu_@(model|features2|indicator_"
     "init))",
     "The compiler uses that name, which is in its static library. Link it into the patch: "
     "cc -r fix.o -lgcc -o linked.o"},
    {"@(atexit|at_quick_exit|pthread_atfork|__stack_chk_fail_local)",
     "The C library links that function into each program that uses it. Link it into the patch: "
     "cc -r fix.o -l:libc_nonshared.a -o linked.o"},
    {"@(_Z[dn][alw]|__cxa_|__gxx_|operator new|operator delete)*",
     "That is part of the C++ library, and a patch can use only what the process has."},
    {"+([[:alnum:]_:])@([[]*]|->*|.[[:alpha:]_]*)",
     "If that is a member or an element, name it by its offset, as in config+8."},
};

static const char *hint_for(const char *symbol) {
    for (size_t i = 0; i < HP_COUNT(hints); i++)
        if (fnmatch(hints[i].pattern, symbol, FNM_EXTMATCH) == 0)
            return hints[i].hint;
    return "A macro, an enumerator and a variable that was optimised away have no symbol. Nor has "
           "a function that was inlined everywhere: replace its callers.";
}

hp_error *hp_unknown(hp_program *program, const hp_place_name *name) {
    const char *hint = "";
    HP_EACH (module, &program->modules) {
        if (module->image->has_symtab || hp_module_debug(program, module))
            continue;
        hp_note_missing_debug_info(program, module);
        if (module->is_executable)
            hint = hp_format(program->arena,
                             "\n%s is stripped: install its debug symbols, pass --debug-file, or "
                             "name the place as %s:0xADDRESS.",
                             module->name, module->name);
    }
    if (!*hint)
        hint = hp_format(program->arena, "\n%s", hint_for(name->symbol));
    if (program->unreadable.count)
        hint = hp_format(program->arena, "%s\nNot searched: %s.", hint,
                         program->unreadable.items[0].name);
    return hp_refuse("the process has no symbol %s%s%s", name->text,
                     nearest_names(program, name->symbol), hint);
}
