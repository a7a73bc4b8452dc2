/* Stylesheets that are compiled before a switch, and applied after it. Not linted: it needs the
 * headers of libxslt. */
#include "host.h"

#include <libxslt/transform.h>
#include <libxslt/xsltutils.h>
#include <stdlib.h>
#include <string.h>

static const char sheet[] =
    "<x:stylesheet version='1.0' xmlns:x='http://www.w3.org/1999/XSL/Transform' xmlns:e='urn:e'"
    " exclude-result-prefixes='e'><x:key name='k' match='b' use='@id'/><x:template match='/'>"
    "<x:variable name='v'><i>tree</i></x:variable><out n='{count(//b)}'><x:for-each select='//b'>"
    "<x:sort select='@id' order='descending'/><x:number level='any' format='I'/>"
    "<x:value-of select='generate-id() = generate-id(key(\"k\", @id))'/><x:copy-of select='$v'/>"
    "</x:for-each><x:value-of select='format-number(1234.5, \"#,##0.00\")'/>"
    "<x:apply-templates/></out></x:template>"
    "<x:template match='b[1]'><x:copy><x:attribute name='z'>1</x:attribute></x:copy></x:template>"
    "</x:stylesheet>";

typedef struct {
    xsltStylesheetPtr style;
    xmlDocPtr input;
} transform;

void *work_begin(int variant) {
    char text[64];
    transform *self = malloc(sizeof *self);
    int size = snprintf(text, sizeof text, "<a><b id='%d'>x</b><b id='3'>y</b></a>", variant);
    self->style = xsltParseStylesheetDoc(xmlReadMemory(sheet, strlen(sheet), "s.xsl", NULL, 0));
    self->input = xmlReadMemory(text, size, "a.xml", NULL, 0);
    require(self->style && self->input, "parsing");
    return self;
}

uint32_t work_finish(void *work) {
    transform *self = work;
    uint32_t sum = 0;
    xmlChar *text = NULL;
    int size = 0;
    xmlDocPtr result = xsltApplyStylesheet(self->style, self->input, NULL);
    require(result && xsltSaveResultToString(&text, &size, result, self->style) == 0, "applying");
    checksum_add(&sum, text, (size_t)size);
    xmlFree(text);
    xmlFreeDoc(result);
    xmlFreeDoc(self->input);
    xsltFreeStylesheet(self->style);
    free(self);
    return sum;
}
