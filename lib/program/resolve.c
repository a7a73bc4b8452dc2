#include "program/resolve.h"

#include "elf/lookup.h"
#include "elf/source_path.h"
#include "program/generated.h"
#include "program/interposition.h"
#include "program/patch_variables.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

bool hp_module_is_called(const hp_module *module, const char *name) {
    size_t length = strlen(name);
    const char *soname = module->image->soname;
    if (strchr(name, '/'))
        return hp_path_matches(module->path, name);
    if (strncmp(module->name, name, length) == 0 &&
        (!module->name[length] || (module->name[length] == '.' && strstr(module->name, ".so"))))
        return true;
    return soname && strcmp(soname, name) == 0;
}

static hp_error *find_modules(hp_program *program, const char *name, hp_module_list *found) {
    HP_EACH (module, &program->modules)
        if (name && module->pinned_as && strcmp(module->pinned_as, name) == 0)
            HP_PUSH(program->arena, found, module);
    if (found->count)
        return NULL;
    HP_EACH (module, &program->modules)
        if (!name || hp_module_is_called(module, name))
            HP_PUSH(program->arena, found, module);
    return NULL;
}

static const char *no_such_module(hp_program *program, const char *name) {
    const char *list = "";
    HP_EACH (lost, &program->unreadable)
        if (strstr(lost->name, name))
            return hp_format(program->arena, "cannot read %s", lost->name);
    HP_EACH (module, &program->modules)
        if (strlen(list) < 1000)
            list = hp_format(program->arena, "%s %s", list, module->name);
    return hp_format(program->arena, "no module is called %s; the process has:%s", name, list);
}

/* False if the module certainly lacks the name. Most modules have none of a patch's names, and
 * indexing one costs as much as many direct searches, so the first few names are searched for. */
static bool may_have(hp_program *program, hp_module *module, const char *name) {
    const unsigned searches_worth_an_index = 16;
    if (module->has_symtab || module->searches++ >= searches_worth_an_index ||
        hp_image_defines(module->image, name))
        return true;
    const hp_image *more = hp_module_more_symbols(program, module);
    return more && hp_image_defines(more, name);
}

hp_error *hp_match_name(hp_program *program, hp_module *module, const char *name,
                        hp_matches *matches) {
    if (!may_have(program, module, name))
        return NULL;
    const hp_symtab *table = hp_module_symtab(program, module);
    for (const hp_symbol *symbol = NULL; (symbol = hp_symtab_family(table, name, symbol));)
        if (strcmp(symbol->name, name) == 0 ||
            (hp_symbol_is_renamed(symbol) &&
             hp_symbol_suffix(symbol) == symbol->name + strlen(name)))
            HP_PUSH(program->arena, matches, (hp_match){module, symbol});
    return NULL;
}

/* People space C++ names in many ways, and leave out ABI tags and `void`. */
static bool same_spelling(const char *known, const char *typed) {
    for (;; known++, typed++) {
        while (*typed != '[' && strncmp(known, "[abi:", 5) == 0 && strchr(known, ']'))
            known = strchr(known, ']') + 1;
        known += strspn(known, " ");
        typed += strspn(typed, " ");
        if (*known == ')' && strncmp(typed, "void)", 5) == 0)
            typed += 4;
        if (*known != *typed || !*known)
            return *known == *typed;
    }
}

/* The longest identifier before any parameters or template arguments. A mangled name holds it
 * literally, so symbols without it need not be demangled. */
static const char *longest_identifier(hp_arena *arena, const char *name) {
    const char *best = "";
    int best_length = 0;
    for (const char *at = name;
         *at && *at != '(' && *at != '<' && strncmp(at, "operator", 8) != 0;) {
        int length = 0;
        while (isalnum((unsigned char)at[length]) || at[length] == '_')
            length++;
        if (length > best_length && strncmp(name, "std::", 5) != 0) {
            best = at;
            best_length = length;
        }
        at += length ? length : 1;
    }
    return hp_format(arena, "%.*s", best_length, best);
}

static bool demangles_to(const char *mangled, const char *typed) {
    static const char anonymous[] = "(anonymous namespace)::";
    HP_SCRATCH(scratch);
    for (hp_name_detail detail = HP_NAME_ONLY; detail <= HP_WITH_PARAMETERS; detail++) {
        const char *plain = hp_demangle(&scratch, mangled, detail);
        if (!plain)
            return false;
        bool hidden = strncmp(plain, anonymous, sizeof anonymous - 1) == 0;
        if (same_spelling(plain, typed) ||
            (hidden && same_spelling(plain + sizeof anonymous - 1, typed)))
            return true;
    }
    return false;
}

static hp_error *match_demangled(hp_program *program, hp_module *module, const char *name,
                                 hp_matches *matches) {
    const char *word = longest_identifier(program->arena, name);
    HP_EACH (symbol, &hp_module_symtab(program, module)->symbols) {
        const char *suffix = symbol->name[0] == '_' ? hp_symbol_suffix(symbol) : NULL;
        if (suffix && (!*suffix || hp_symbol_is_renamed(symbol)) && strstr(symbol->name, word) &&
            demangles_to(symbol->name, name))
            HP_PUSH(program->arena, matches, (hp_match){module, symbol});
    }
    return NULL;
}

/* Of several matches only the highest rank counts. */
static int rank_of(hp_match match) {
    const hp_module *module = match.module;
    if (hp_is_copied_variable(match))
        return 4;
    if (match.symbol->is_old_version)
        return 1;
    if (module->pinned_as)
        return 3;
    /* A user who means a system library's static function names the library too. */
    bool internal = match.symbol->is_local && module->debug_is_unasked && !module->is_executable;
    return internal || module->is_vdso || module->is_interpreter ? 0 : 2;
}

hp_error *hp_sources_of(hp_program *program, hp_match match, hp_strings *paths) {
    const hp_image *debug = hp_module_dwarf(program, match.module);
    return debug ? hp_source_paths(debug, match.symbol, paths) : NULL;
}

/* What a place asks of a symbol. */
typedef struct {
    const char *symbol;
    const char *file, *version; /* or NULL */
    const char *other_source;   /* of a symbol that failed only on the folder */
} query;

static bool has_file_name(hp_match match, const char *file) {
    return match.symbol->file && strcmp(match.symbol->file, basename(file)) == 0;
}

static hp_error *is_from_file(hp_program *program, hp_match match, query *wanted, bool *is_from) {
    const char *own = hp_source_file(match.symbol);
    const char *file = hp_normal_path(program->arena, wanted->file);
    bool has_that_name = has_file_name(match, file);
    hp_strings paths = {0};
    *is_from = has_that_name;
    if (has_that_name ? !strchr(file, '/') : own != NULL)
        return NULL;
    HP_TRY(hp_sources_of(program, match, &paths));
    if (has_that_name && !paths.count)
        return hp_refuse("cannot tell whether %s is the one in %s: no debug information says which "
                         "folder its %s is in\nPass --debug-file, or leave the folder out if you "
                         "are sure.",
                         hp_spell(program, match), wanted->file, match.symbol->file);
    *is_from = false;
    HP_EACH (path, &paths) {
        if (hp_path_matches(*path, file))
            *is_from = true;
        else
            wanted->other_source = *path;
    }
    return NULL;
}

/* Keeps the matches that fit the file and version, and of those the ones of the highest rank. */
static hp_error *narrow(hp_program *program, hp_matches *matches, query *wanted) {
    int best = 0;
    size_t kept = 0;
    HP_EACH (match, matches) {
        const char *version = match->symbol->version;
        bool fits = !wanted->version || (version && strcmp(version, wanted->version) == 0);
        if (fits && wanted->file)
            HP_TRY(is_from_file(program, *match, wanted, &fits));
        if (!fits)
            continue;
        /* A bare file name is a symbol's own, before it is one that debug information gives. */
        bool is_named =
            wanted->file && !strchr(wanted->file, '/') && has_file_name(*match, wanted->file);
        int rank = 2 * rank_of(*match) + is_named;
        if (rank > best) {
            best = rank;
            kept = 0;
        }
        bool repeated = false;
        for (size_t i = 0; i < kept; i++)
            repeated = repeated || hp_match_address(matches->items[i]) == hp_match_address(*match);
        if (rank == best && !repeated)
            matches->items[kept++] = *match;
    }
    matches->count = kept;
    return NULL;
}

/* A library's installed debug file or MiniDebugInfo adds only names of the lowest rank, and takes a
 * while to read. So the first pass leaves out libraries that could have the name only there. */
static bool could_rank(const hp_program *program, const hp_module *module, const char *name) {
    return module->has_symtab || module->image->has_symtab || module->is_executable ||
           module->pinned_as || program->debug_files.count || hp_image_defines(module->image, name);
}

static hp_error *collect(hp_program *program, const hp_module_list *modules, query *wanted,
                         hp_matches *matches) {
    const char *symbol = wanted->symbol;
    for (int thoroughly = 0; thoroughly < 2; thoroughly++) {
        HP_EACH (module, modules)
            if (thoroughly || could_rank(program, *module, symbol))
                HP_TRY(hp_match_name(program, *module, symbol, matches));
        HP_TRY(narrow(program, matches, wanted));
        if (matches->count && rank_of(matches->items[0]) > 0)
            return NULL;
    }
    HP_EACH (module, modules)
        HP_TRY(match_demangled(program, *module, symbol, matches));
    HP_TRY(narrow(program, matches, wanted));
    /* People write f() for a C function too. */
    size_t length = strlen(symbol);
    if (matches->count || length <= 2 || strcmp(symbol + length - 2, "()") != 0)
        return NULL;
    const char *bare = hp_format(program->arena, "%.*s", (int)length - 2, symbol);
    HP_EACH (module, modules)
        HP_TRY(hp_match_name(program, *module, bare, matches));
    return narrow(program, matches, wanted);
}

/* Link-time optimisation may have renamed the symbol once more: .0.lto_priv.1. */
static bool is_number_suffix(const char *suffix) {
    size_t digits = *suffix ? strspn(suffix + 1, "0123456789") : 0;
    return digits &&
           (!suffix[1 + digits] || hp_symbol_is_renamed(&(hp_symbol){.name = suffix + 1}));
}

/* Compilers number a function's static, and a name that would clash: calls.0. They also number the
 * pieces of a variable that they split up, so debug information must describe it as a whole. */
static hp_error *collect_numbered(hp_program *program, const hp_module_list *modules, query *wanted,
                                  hp_matches *matches) {
    HP_EACH (module, modules) {
        HP_EACH (symbol, &hp_module_symtab(program, *module)->symbols) {
            const char *suffix = hp_symbol_suffix(symbol);
            hp_strings paths = {0};
            if (!is_number_suffix(suffix))
                continue;
            const char *name =
                hp_format(program->arena, "%.*s", (int)(suffix - symbol->name), symbol->name);
            if (strcmp(name, wanted->symbol) == 0 || demangles_to(name, wanted->symbol))
                HP_TRY(hp_sources_of(program, (hp_match){*module, symbol}, &paths));
            if (paths.count)
                HP_PUSH(program->arena, matches, (hp_match){*module, symbol});
        }
    }
    return narrow(program, matches, wanted);
}

hp_error *hp_find_symbol(hp_program *program, const hp_place_name *name, hp_need need,
                         hp_match *match) {
    const char *first = name->qualifier_count ? name->qualifiers[0] : NULL;
    const char *file = name->qualifier_count == 2 ? name->qualifiers[1] : NULL;
    hp_module_list modules = {0};
    HP_TRY(find_modules(program, first, &modules));
    if (first && modules.count == 0) {
        if (file || !strchr(first, '.') || strstr(first, ".so"))
            return hp_refuse("%s", no_such_module(program, first));
        file = first;
        HP_TRY(find_modules(program, NULL, &modules));
    }
    hp_matches matches = {0};
    query wanted = {name->symbol, file, name->version, NULL};
    HP_TRY(collect(program, &modules, &wanted, &matches));
    if (matches.count == 0 && need == HP_REQUIRED)
        HP_TRY(collect_numbered(program, &modules, &wanted, &matches));
    if (matches.count == 0 && need == HP_REQUIRED && wanted.other_source)
        return hp_refuse("%s has no symbol %s; the one that the process has is from %s\nA function "
                         "that was inlined everywhere has no symbol: replace its callers.",
                         file, name->symbol, wanted.other_source);
    if (matches.count > 1)
        return hp_ambiguous(program, name->text, &matches);
    if (matches.count == 0 && need == HP_REQUIRED)
        return hp_unknown(program, name);
    *match = matches.count ? matches.items[0] : (hp_match){0};
    return hp_follow_copy(program, match);
}

uint64_t hp_import_value(const hp_program *program, const hp_module *module,
                         const hp_import *import) {
    uint64_t value = 0;
    size_t available = 0;
    const uint8_t *initial = hp_image_bytes(module->image, import->slot, &available);
    if (!hp_succeeded(hp_read_original(program, module->bias + import->slot, &value, sizeof value)))
        return 0;
    bool lazy = import->kind == HP_DYNAMIC_CALL_SLOT && initial && available >= sizeof value &&
                value == module->bias + hp_load(initial, sizeof value);
    return lazy ? 0 : value;
}

uint64_t hp_ifunc_choice(hp_program *program, hp_match ifunc) {
    HP_EACH (import, hp_module_imports(ifunc.module))
        if (import->kind == HP_DYNAMIC_RESOLVED && import->value == ifunc.symbol->address)
            return hp_import_value(program, ifunc.module, import);
    /* Other modules' slots hold the choice too, unless they are bound to another version of the
     * name. */
    hp_matches versions = {0};
    if (!hp_succeeded(hp_match_name(program, ifunc.module, ifunc.symbol->name, &versions)))
        return 0;
    HP_EACH (module, &program->modules) {
        HP_EACH (import, hp_module_imports(module)) {
            uint64_t value = strcmp(import->name, ifunc.symbol->name) == 0
                                 ? hp_import_value(program, module, import)
                                 : 0;
            bool other_version = false;
            HP_EACH (version, &versions)
                other_version = other_version || hp_match_address(*version) == value;
            if (hp_contains(ifunc.module->range, value) && !other_version)
                return value;
        }
    }
    return 0;
}

static hp_error *one_module(hp_program *program, const hp_place_name *name, hp_module **module) {
    hp_module_list modules = {0};
    if (name->qualifier_count == 0) {
        *module = hp_module_at(program, program->process->entry_point);
        return *module ? NULL : hp_refuse("cannot read the process's executable");
    }
    HP_TRY(find_modules(program, name->qualifiers[0], &modules));
    if (modules.count == 0)
        return hp_refuse("%s", no_such_module(program, name->qualifiers[0]));
    if (modules.count > 1)
        return hp_refuse("%s is ambiguous: both %s and %s are loaded", name->qualifiers[0],
                         modules.items[0]->path, modules.items[1]->path);
    *module = modules.items[0];
    return NULL;
}

static hp_error *resolve_import(hp_program *program, const hp_place_name *name, hp_place *place) {
    HP_TRY(one_module(program, name, &place->module));
    uint64_t bias = place->module->bias;
    HP_EACH (import, hp_module_imports(place->module)) {
        if ((import->kind != HP_DYNAMIC_CALL_SLOT && import->kind != HP_DYNAMIC_ADDRESS_SLOT) ||
            (strcmp(import->name, name->symbol) != 0 && !demangles_to(import->name, name->symbol)))
            continue;
        if (place->import && place->import->kind == import->kind)
            return hp_refuse("%s is ambiguous; it could be %s:%#" PRIx64 " or %s:%#" PRIx64,
                             name->text, place->module->name, place->import->slot,
                             place->module->name, import->slot);
        if (!place->import || import->kind == HP_DYNAMIC_CALL_SLOT)
            place->import = import;
    }
    if (!place->import)
        return hp_refuse("%s does not import %s", place->module->name, name->symbol);
    place->base = bias + place->import->slot;
    return NULL;
}

static hp_error *resolve_address(hp_program *program, const hp_place_name *name, hp_place *place) {
    place->base = name->address;
    if (name->qualifier_count == 0) {
        place->module = hp_module_at(program, name->address);
        return NULL;
    }
    HP_TRY(one_module(program, name, &place->module));
    place->base += place->module->bias;
    if (!hp_contains(place->module->range, place->base))
        return hp_refuse("%s lies outside that module", name->text);
    if (name->qualifier_count < 2)
        return NULL;
    hp_match match = {place->module,
                      hp_symtab_covering(hp_module_symtab(program, place->module), name->address)};
    query wanted = {.file = name->qualifiers[1]};
    bool is_from = false;
    if (match.symbol)
        HP_TRY(is_from_file(program, match, &wanted, &is_from));
    return is_from ? NULL : hp_refuse("%s is not known to be from %s", name->text, wanted.file);
}

static hp_error *resolve_symbol(hp_program *program, const hp_place_name *name, hp_place *place) {
    hp_match match = {0};
    const hp_patch_variable *variable = NULL;
    HP_TRY(hp_find_patch_variable(program, name, &variable));
    if (variable)
        match.symbol = &variable->symbol;
    else
        HP_TRY(hp_find_symbol(program, name, HP_REQUIRED, &match));
    if (!match.symbol || match.symbol->type == STT_TLS)
        return hp_refuse("%s is thread-local, and has no one address", name->text);
    place->module = match.module;
    place->symbol = match.symbol;
    place->base = match.module ? hp_match_address(match) : match.symbol->address;
    if (match.module && match.symbol->type == STT_GNU_IFUNC) {
        place->base = hp_ifunc_choice(program, match);
        place->module = hp_module_at(program, place->base);
        if (!place->module)
            return hp_refuse("%s is an IFUNC for which the process has not chosen an "
                             "implementation yet; name the implementation, or rebind MODULE:%s@got",
                             name->text, name->symbol);
    } else if (match.symbol->size && name->offset >= match.symbol->size) {
        return hp_refuse("%s lies beyond the end of %s, which has %" PRIu64 " bytes", name->text,
                         name->symbol, match.symbol->size);
    }
    return NULL;
}

/* If no generated code has the name, "jit:" may name a module that is called jit. */
static hp_error *resolve_generated(hp_program *program, hp_place_name *name, hp_place *place) {
    hp_module_list modules = {0};
    const hp_generated *code = hp_generated_latest(program, name->generated);
    char *bare = hp_trimmed(program->arena, name->generated, strlen(name->generated));
    if (!code && bare && hp_succeeded(hp_take_offset(program->arena, bare, name)) &&
        (bare = hp_trimmed(program->arena, bare, strlen(bare))))
        code = hp_generated_latest(program, bare);
    HP_TRY(find_modules(program, "jit", &modules));
    if (!code && modules.count)
        return hp_parse_native_place(program->arena, name->text, name);
    if (!code)
        return hp_unknown_generated(program, bare ? bare : "");
    if (name->offset >= hp_size(code->range))
        return hp_refuse("%s lies beyond the end of %s, which has %" PRIu64 " bytes", name->text,
                         code->name, hp_size(code->range));
    place->base = code->range.start;
    return NULL;
}

hp_error *hp_resolve(hp_program *program, const char *text, hp_place *place) {
    hp_place_name name;
    HP_TRY(hp_parse_place(program->arena, text, &name));
    hp_place found = {.text = name.text};
    if (name.generated)
        HP_TRY(resolve_generated(program, &name, &found));
    found.has_offset = name.has_offset;
    if (name.generated)
        found.is_generated = true;
    else if (!name.symbol)
        HP_TRY(resolve_address(program, &name, &found));
    else if (name.is_import)
        HP_TRY(resolve_import(program, &name, &found));
    else
        HP_TRY(resolve_symbol(program, &name, &found));
    found.address = found.base + name.offset;
    if (!hp_mapping_at(program->process, found.address))
        return hp_refuse("nothing is mapped at %s", name.text);
    *place = found;
    return NULL;
}
