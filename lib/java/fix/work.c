#include "java/fix/work.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int compare_name(const void *name, const void *class) {
    return strcmp(name, ((const hp_fixed_class *)class)->new.name);
}

hp_fixed_class *hp_fixed_class_named(const hp_fixing *work, const char *name) {
    return work->classes.count ? bsearch(name, work->classes.items, work->classes.count,
                                         sizeof(hp_fixed_class), compare_name)
                               : NULL;
}

const hp_class *hp_old_class(const hp_fixing *work, const char *name) {
    return work->old && *name != '[' ? work->old->find(work->old->context, name) : NULL;
}

const hp_class *hp_new_class(void *work, const char *name) {
    const hp_fixed_class *class = hp_fixed_class_named(work, name);
    return class ? &class->new : hp_old_class(work, name);
}

hp_error *hp_new_lineage(hp_fixing *work, const char *name, hp_lineage *lineage) {
    return hp_lineage_of(work->arena, &(hp_class_finder){hp_new_class, work}, name, lineage);
}

const char *hp_companion_name(const hp_fixing *work, const hp_fixed_class *class) {
    return hp_format(work->arena, "%s%s", class->new.name, work->suffix);
}

const char *hp_member_text(const hp_fixing *work, const hp_java_member *member) {
    const char *class = hp_java_dotted(work->arena, member->class_name);
    const char *mark = strstr(class, HP_JAVA_ADDED_MARK);
    return hp_format(work->arena, "%.*s%s%s%s",
                     (int)(mark ? (size_t)(mark - class) : strlen(class)), class,
                     *member->name ? "." : "", member->name,
                     *member->descriptor == '(' ? member->descriptor : "");
}

__attribute__((format(printf, 3, 0))) static hp_error *
add_once(const hp_fixing *work, hp_strings *list, const char *format, va_list arguments) {
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        return hp_out_of_memory();
    HP_TRY(hp_defer(work->arena, free, text));
    /* People know a new class by the name that they gave it. */
    for (char *mark = text; work->suffix && (mark = strstr(mark, work->suffix));)
        memmove(mark, mark + strlen(work->suffix), strlen(mark + strlen(work->suffix)) + 1);
    if (!list->count || strcmp(list->items[list->count - 1], text) != 0)
        HP_PUSH(work->arena, list, text);
    return NULL;
}

hp_error *hp_obstacle(hp_fixing *work, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    hp_error *error = add_once(work, &work->obstacles, format, arguments);
    va_end(arguments);
    return error;
}

hp_error *hp_fix_note(hp_fixing *work, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    hp_error *error = add_once(work, &work->fix->notes, format, arguments);
    va_end(arguments);
    return error;
}
