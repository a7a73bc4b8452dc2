/* Parsers that are cut off in the middle of a document. Not linted: it needs expat's headers. */
#include "host.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

static const char document[] =
    "<!DOCTYPE a [<!ELEMENT a (b|c)*><!ENTITY inner 'deep'><!ENTITY outer '<c>&inner;</c>'>"
    "<!ATTLIST b k CDATA 'default' n NMTOKEN #IMPLIED>]>"
    "<a xmlns:x='urn:x'><b n=' &inner; '>text</b>&outer;<x:d/><![CDATA[raw]]><!-- note --></a>";

typedef struct {
    XML_Parser parser;
    size_t fed;
    int is_to_suspend;
    uint32_t sum;
} parsing;

static void on_element(void *context, const char *name, const char **attributes) {
    parsing *self = context;
    checksum_add(&self->sum, name, strlen(name));
    for (; *attributes; attributes++)
        checksum_add(&self->sum, *attributes, strlen(*attributes));
    /* This element lies within an entity. */
    if (self->is_to_suspend && strcmp(name, "c") == 0)
        XML_StopParser(self->parser, XML_TRUE);
}

static void on_text(void *context, const char *text, int size) {
    checksum_add(&((parsing *)context)->sum, text, (size_t)size);
}

void *work_begin(int variant) {
    parsing *self = calloc(1, sizeof *self);
    self->parser = XML_ParserCreateNS(NULL, '|');
    self->is_to_suspend = variant == 0;
    self->fed = strlen(document) * (size_t)(VARIANTS - variant) / VARIANTS;
    XML_SetUserData(self->parser, self);
    XML_SetStartElementHandler(self->parser, on_element);
    XML_SetCharacterDataHandler(self->parser, on_text);
    require(XML_Parse(self->parser, document, (int)self->fed, 0), "the first half");
    return self;
}

uint32_t work_finish(void *work) {
    parsing *self = work;
    const char *rest = document + self->fed;
    XML_Parser child = XML_ExternalEntityParserCreate(self->parser, "", NULL);
    require(child != NULL, "copying the DTD");
    XML_ParserFree(child);
    require(!self->is_to_suspend || XML_ResumeParser(self->parser), "resuming");
    require(XML_Parse(self->parser, rest, (int)strlen(rest), 1), "the second half");
    uint32_t sum = self->sum;
    XML_ParserFree(self->parser);
    free(self);
    return sum;
}
