/* Markup that is half parsed, and strings, key files, variants, dates and encodings. Not linted: it
 * needs the headers of GLib. */
#include "host.h"

#include <glib.h>

typedef struct {
    GString *log;
    GMarkupParseContext *markup;
    GKeyFile *keys;
    GVariant *value;
} state;

static void note_text(GMarkupParseContext *context, const char *text, gsize size, void *log,
                      GError **error) {
    g_string_append_len(log, text, (gssize)size);
}

static void note(state *self, char *text) {
    require(text != NULL, "a result");
    g_string_insert(self->log, 0, text);
    g_string_append_unichar(self->log, 0x20ac);
    g_free(text);
}

void *work_begin(int variant) {
    static const GMarkupParser parser = {.text = note_text};
    state *self = g_new(state, 1);
    self->log = g_string_new(NULL);
    self->markup = g_markup_parse_context_new(&parser, 0, self->log, NULL);
    self->keys = g_key_file_new();
    self->value =
        g_variant_ref_sink(g_variant_new_parsed("(%i, ['a', 'b'], {'k': <b'x'>})", variant));
    require(g_markup_parse_context_parse(self->markup, "<a b='c'>one &am", -1, NULL) &&
                g_key_file_load_from_data(self->keys, "[g]\nk=v\nk[de]=w\nl=1;2;\n", -1, 0, NULL),
            "the first half");
    return self;
}

uint32_t work_finish(void *work) {
    state *self = work;
    uint32_t sum = 0;
    GDateTime *date = g_date_time_new_from_iso8601("2020-02-03T04:05:06.5+01:00", NULL);
    GVariant *swapped = g_variant_byteswap(self->value);
    require(date && g_markup_parse_context_parse(self->markup, "p; two</a>", -1, NULL) &&
                g_markup_parse_context_end_parse(self->markup, NULL),
            "the second half");
    note(self, g_date_time_format(date, "%F %T %z"));
    note(self, g_variant_print(swapped, TRUE));
    note(self, g_key_file_get_locale_string(self->keys, "g", "k", "de", NULL));
    note(self, g_key_file_to_data(self->keys, NULL, NULL));
    note(self, g_base64_encode((const guchar *)self->log->str, 20));
    note(self, g_uri_escape_string("a b/c", NULL, FALSE));
    note(self, g_filename_to_uri("/a b", NULL, NULL));
    note(self, g_utf8_strup("stra\303\237e", -1));
    checksum_add(&sum, self->log->str, self->log->len);
    g_variant_unref(swapped);
    g_variant_unref(self->value);
    g_date_time_unref(date);
    g_key_file_free(self->keys);
    g_markup_parse_context_free(self->markup);
    g_string_free(self->log, TRUE);
    g_free(self);
    return sum;
}
