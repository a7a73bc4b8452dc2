/* This reads the part of Varlink's grammar that our interfaces use: no enums, maps or anonymous
 * structs. The text is compiled in, so it is trusted to be well formed. */
#include "proto/schema.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    char name[PROTO_FIELD_NAME_SIZE], type[PROTO_FIELD_NAME_SIZE];
    bool is_optional, is_array;
} schema_field;

/* Skips white space, comments and the given punctuation. */
static const char *skip(const char *at, const char *punctuation) {
    while (*at && (isspace((unsigned char)*at) || *at == '#' || strchr(punctuation, *at)))
        at += *at == '#' ? strcspn(at, "\n") : 1;
    return at;
}

static const char *take_word(const char *at, char word[static PROTO_FIELD_NAME_SIZE]) {
    int length = 0;
    while (isalnum((unsigned char)at[length]) || at[length] == '_')
        length++;
    snprintf(word, PROTO_FIELD_NAME_SIZE, "%.*s", length, at);
    return at + length;
}

/* Returns the text after the field, or NULL at the end of the list. */
static const char *next_field(const char *at, schema_field *field) {
    at = skip(take_word(skip(at, "(,"), field->name), ":");
    if (!*field->name)
        return NULL;
    field->is_optional = *at == '?';
    at += field->is_optional;
    field->is_array = *at == '[';
    return take_word(skip(at, "[]"), field->type);
}

static const char *find_definition(const char *interface, const char *keyword, const char *name) {
    char start[2 * PROTO_FIELD_NAME_SIZE];
    snprintf(start, sizeof start, "\n%s %s", keyword, name);
    for (const char *at = interface; (at = strstr(at, start));) {
        at = skip(at + strlen(start), "");
        if (*at == '(')
            return at;
    }
    return NULL;
}

const char *proto_parameters_of(const char *interface, const char *method) {
    return find_definition(interface, "method", method);
}

static bool is_declared(const char *fields, const char *name) {
    schema_field field;
    while ((fields = next_field(fields, &field)))
        if (strcmp(field.name, name) == 0)
            return true;
    return false;
}

static bool has_type(const json_t *value, const char *type) {
    if (strcmp(type, "bool") == 0)
        return json_is_boolean(value);
    if (strcmp(type, "int") == 0)
        return json_is_integer(value);
    if (strcmp(type, "float") == 0)
        return json_is_number(value);
    return strcmp(type, "string") == 0 ? json_is_string(value) : json_is_object(value);
}

static const char *blame(const schema_field *field, char room[static PROTO_FIELD_NAME_SIZE]) {
    return memcpy(room, field->name, sizeof field->name);
}

// NOLINTBEGIN(misc-no-recursion): no deeper than the interface's types nest
static const char *check_field(const char *interface, const schema_field *field, json_t *value,
                               char room[static PROTO_FIELD_NAME_SIZE]) {
    if (!value || json_is_null(value))
        return field->is_optional ? NULL : blame(field, room);
    if (field->is_array != json_is_array(value))
        return blame(field, room);
    const char *members = find_definition(interface, "type", field->type);
    for (size_t i = 0; i < (field->is_array ? json_array_size(value) : 1); i++) {
        json_t *item = field->is_array ? json_array_get(value, i) : value;
        if (!has_type(item, field->type))
            return blame(field, room);
        const char *invalid = members ? proto_check_fields(interface, members, item, room) : NULL;
        if (invalid)
            return invalid;
    }
    return NULL;
}

const char *proto_check_fields(const char *interface, const char *fields, json_t *object,
                               char room[static PROTO_FIELD_NAME_SIZE]) {
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (!is_declared(fields, json_object_iter_key(at)))
            return json_object_iter_key(at);
    schema_field field;
    const char *invalid = NULL;
    while (!invalid && (fields = next_field(fields, &field)))
        invalid = check_field(interface, &field, json_object_get(object, field.name), room);
    return invalid;
}
// NOLINTEND(misc-no-recursion)
