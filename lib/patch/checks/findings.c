#include "patch/checks/findings.h"

#include <string.h>

enum {
    MAX_LINES = 12
};

void hp_add_finding(hp_arena *arena, hp_findings *list, const char *line) {
    const char *text = list->text ? list->text : "";
    if (list->count > MAX_LINES ||
        strstr(hp_format(arena, "%s\n", text), hp_format(arena, "\n%s\n", line)))
        return;
    list->text = hp_format(arena, "%s\n%s", text, ++list->count > MAX_LINES ? "..." : line);
}
