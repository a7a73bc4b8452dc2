/* Trees, parsers, readers, writers, schemas and catalogues, each in the middle of its life.
 * Not linted: it needs the headers of libxml2. */
#include "host.h"

#include <libxml/HTMLparser.h>
#include <libxml/catalog.h>
#include <libxml/relaxng.h>
#include <libxml/xmlreader.h>
#include <libxml/xmlschemas.h>
#include <libxml/xmlwriter.h>
#include <libxml/xpath.h>
#include <stdlib.h>
#include <string.h>

static const char document[] =
    "<!DOCTYPE a [<!ELEMENT a (b)*><!ELEMENT b (#PCDATA)><!ATTLIST b id ID #REQUIRED>"
    "<!ENTITY tiny 'x'><!ENTITY longer 'more than a few letters'>]>"
    "<a><b id='one'>&tiny;</b><b id='two'>&longer;</b><b id='three'>text</b></a>";
static const char plain[] = "<a><b id='one'>x</b><b id='two'>y</b></a>";
static const char schema[] =
    "<schema xmlns='http://www.w3.org/2001/XMLSchema'><element name='a'><complexType><sequence>"
    "<element name='b' maxOccurs='unbounded'/></sequence></complexType><unique name='u'>"
    "<selector xpath='b'/><field xpath='@id'/></unique></element></schema>";
static const char grammar[] =
    "<element name='a' xmlns='http://relaxng.org/ns/structure/1.0'><oneOrMore><element name='b'>"
    "<attribute name='id'/><text/></element></oneOrMore></element>";

typedef struct {
    int fed;
    xmlDocPtr tree, plain_tree;
    xmlParserCtxtPtr parser;
    htmlParserCtxtPtr html;
    xmlTextReaderPtr reader;
    xmlBufferPtr written;
    xmlTextWriterPtr writer;
    xmlXPathContextPtr paths;
    xmlSchemaPtr schema;
    xmlRelaxNGPtr grammar;
    xmlCatalogPtr catalogue;
} objects;

#define LENGTH(text) ((int)sizeof(text) - 1)

static void compile_schemas(objects *self) {
    xmlSchemaParserCtxtPtr schemas = xmlSchemaNewMemParserCtxt(schema, LENGTH(schema));
    xmlRelaxNGParserCtxtPtr grammars = xmlRelaxNGNewMemParserCtxt(grammar, LENGTH(grammar));
    self->schema = xmlSchemaParse(schemas);
    self->grammar = xmlRelaxNGParse(grammars);
    require(self->schema && self->grammar, "the schemas");
    xmlSchemaFreeParserCtxt(schemas);
    xmlRelaxNGFreeParserCtxt(grammars);
}

void *work_begin(int variant) {
    const int options =
        (variant % 2 ? XML_PARSE_NOENT : 0) | (variant < 3 ? XML_PARSE_DTDVALID : 0);
    objects *self = calloc(1, sizeof *self);
    self->fed = LENGTH(document) * (variant + 1) / (VARIANTS + 1);
    self->tree = xmlReadMemory(document, LENGTH(document), "a.xml", NULL, options);
    self->plain_tree = xmlReadMemory(plain, LENGTH(plain), "b.xml", NULL, 0);
    self->parser = xmlCreatePushParserCtxt(NULL, NULL, NULL, 0, NULL);
    require(self->tree && xmlParseChunk(self->parser, document, self->fed, 0) == 0, "parsing");
    self->html = htmlCreatePushParserCtxt(NULL, NULL, "<p id=a>one<", 12, NULL, 0);
    self->reader = xmlReaderForMemory(document, LENGTH(document), "c.xml", NULL, options);
    for (int i = 0; i <= variant; i++)
        require(xmlTextReaderRead(self->reader) == 1, "reading");
    self->written = xmlBufferCreate();
    self->writer = xmlNewTextWriterMemory(self->written, 0);
    xmlTextWriterStartElementNS(self->writer, BAD_CAST "x", BAD_CAST "a", BAD_CAST "urn:x");
    self->paths = xmlXPathNewContext(self->tree);
    self->catalogue = xmlNewCatalog(0);
    xmlACatalogAdd(self->catalogue, BAD_CAST "uri", BAD_CAST "from", BAD_CAST "to");
    compile_schemas(self);
    return self;
}

/* Takes the text, which may be NULL. */
static void add_text(uint32_t *sum, xmlChar *text) {
    checksum_add(sum, text, (size_t)xmlStrlen(text));
    xmlFree(text);
}

static void add_tree(uint32_t *sum, xmlDocPtr tree) {
    xmlChar *text = NULL;
    int size = 0;
    require(tree != NULL, "a tree");
    xmlDocDumpMemory(tree, &text, &size);
    add_text(sum, text);
    xmlFreeDoc(tree);
}

static void validate(objects *self) {
    xmlSchemaValidCtxtPtr by_schema = xmlSchemaNewValidCtxt(self->schema);
    xmlRelaxNGValidCtxtPtr by_grammar = xmlRelaxNGNewValidCtxt(self->grammar);
    require(xmlSchemaValidateDoc(by_schema, self->plain_tree) == 0, "validating by the schema");
    require(xmlRelaxNGValidateDoc(by_grammar, self->plain_tree) == 0, "validating by the grammar");
    xmlSchemaFreeValidCtxt(by_schema);
    xmlRelaxNGFreeValidCtxt(by_grammar);
    xmlSchemaFree(self->schema);
    xmlRelaxNGFree(self->grammar);
}

static void finish_streams(objects *self, uint32_t *sum) {
    require(xmlParseChunk(self->parser, document + self->fed, LENGTH(document) - self->fed, 1) == 0,
            "parsing the rest");
    add_tree(sum, self->parser->myDoc);
    xmlFreeParserCtxt(self->parser);
    htmlParseChunk(self->html, "b>two</b>", 9, 1);
    add_tree(sum, self->html->myDoc);
    htmlFreeParserCtxt(self->html);
    while (xmlTextReaderRead(self->reader) == 1)
        add_text(sum, xmlTextReaderName(self->reader));
    xmlFreeTextReader(self->reader);
    xmlTextWriterEndDocument(self->writer);
    xmlFreeTextWriter(self->writer);
    add_text(sum, xmlStrdup(xmlBufferContent(self->written)));
    xmlBufferFree(self->written);
}

uint32_t work_finish(void *work) {
    objects *self = work;
    uint32_t sum = 0;
    xmlXPathObjectPtr found = xmlXPathEval(BAD_CAST "concat(id('two'), count(//b))", self->paths);
    add_text(&sum, xmlXPathCastToString(found));
    xmlXPathFreeObject(found);
    xmlXPathFreeContext(self->paths);
    add_text(&sum, xmlACatalogResolveURI(self->catalogue, BAD_CAST "from"));
    xmlFreeCatalog(self->catalogue);
    finish_streams(self, &sum);
    validate(self);
    add_tree(&sum, xmlCopyDoc(self->tree, 1));
    add_tree(&sum, self->tree);
    add_tree(&sum, self->plain_tree);
    free(self);
    return sum;
}
