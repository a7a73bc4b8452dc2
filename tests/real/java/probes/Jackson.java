import org.codehaus.jackson.map.ObjectMapper;
import org.w3c.dom.Document;

/** Whether entities are expanded, and classes that attacks use are deserialised. */
class Jackson {
    static String entity(String definition) {
        try {
            String text = "\"<!DOCTYPE a [<!ENTITY e " + definition + ">]><a>x&e;</a>\"";
            return new ObjectMapper().readValue(text, Document.class).getDocumentElement().getTextContent();
        } catch (Exception thrown) {
            return "rejected";
        }
    }

    static boolean isIllegal(String name) {
        try {
            new ObjectMapper().readValue("[]", Class.forName(name));
            return false;
        } catch (Exception thrown) {
            return String.valueOf(thrown.getMessage()).contains("Illegal type");
        }
    }

    static Object probe() {
        return entity("SYSTEM 'file:/dev/null'") + " " + entity("'expanded'") + " "
                + isIllegal("com.sun.org.apache.xalan.internal.xsltc.trax.TemplatesImpl") + " "
                + isIllegal("java.util.logging.FileHandler");
    }
}
