#include "java/fix/libzip.h"

#include <dlfcn.h>
#include <string.h>

static bool find_function(void *library, const char *name, void *pointer) {
    void *function = dlsym(library, name);
    memcpy(pointer, &function, sizeof function);
    return function != NULL;
}

#define FIND(name) find_function(library, "zip_" #name, (void *)&libzip->name)

hp_error *hp_load_libzip(hp_libzip *libzip) {
    void *library = dlopen(HP_LIBZIP, RTLD_NOW);
    if (library && FIND(source_buffer_create) && FIND(source_free) && FIND(open_from_source) &&
        FIND(discard) && FIND(get_num_entries) && FIND(stat) && FIND(stat_index) &&
        FIND(strerror) && FIND(fopen_index) && FIND(fread) && FIND(fclose))
        return NULL;
    return hp_fail(HOTPATCH_FAILED, "a jar cannot be read without libzip: %s", dlerror());
}
