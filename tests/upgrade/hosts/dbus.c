/* Messages that are half built, and then marshalled and parsed. It connects to no bus. Not linted:
 * it needs the headers of D-Bus. */
#include "host.h"

#include <dbus/dbus.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    DBusMessage *message;
    DBusMessageIter top, array;
} draft;

static void add_text(draft *self, const char *text) {
    require(dbus_message_iter_append_basic(&self->array, DBUS_TYPE_STRING, &text), "appending");
}

void *work_begin(int variant) {
    draft *self = malloc(sizeof *self);
    self->message = dbus_message_new_method_call("org.example.Shop", "/till", NULL, "Price");
    dbus_message_set_serial(self->message, 1 + (unsigned)variant);
    dbus_message_iter_init_append(self->message, &self->top);
    require(dbus_message_iter_open_container(&self->top, DBUS_TYPE_ARRAY, "s", &self->array),
            "an array");
    add_text(self, "first");
    return self;
}

uint32_t work_finish(void *work) {
    draft *self = work;
    uint32_t sum = 0;
    char *bytes = NULL;
    int size = 0;
    add_text(self, "second");
    require(dbus_message_iter_close_container(&self->top, &self->array) &&
                dbus_message_set_sender(self->message, ":1.7") &&
                dbus_message_marshal(self->message, &bytes, &size),
            "marshalling");
    checksum_add(&sum, bytes, (size_t)size);
    DBusMessage *copy = dbus_message_demarshal(bytes, size, NULL);
    require(copy && strcmp(dbus_message_get_signature(copy), "as") == 0, "parsing");
    require(!dbus_message_demarshal(bytes, size - 1, NULL), "rejecting a short message");
    dbus_message_unref(copy);
    dbus_message_unref(self->message);
    dbus_free(bytes);
    free(self);
    return sum;
}
