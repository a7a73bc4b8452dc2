import com.mchange.v2.c3p0.cfg.C3P0ConfigXmlUtils;
import java.io.ByteArrayInputStream;
import java.lang.reflect.Field;

/** What becomes of an entity in a configuration. */
class C3p0 {
    static Object field(Object object, String name) throws Exception {
        Field field = object.getClass().getDeclaredField(name);
        field.setAccessible(true);
        return field.get(object);
    }

    static Object probe() throws Exception {
        String text = "<!DOCTYPE c3p0-config [<!ENTITY e '7'>]><c3p0-config><default-config>"
                + "<property name='maxPoolSize'>&e;</property></default-config></c3p0-config>";
        Object config = C3P0ConfigXmlUtils.extractXmlConfigFromInputStream(
                new ByteArrayInputStream(text.getBytes()));
        return field(field(config, "defaultConfig"), "props");
    }
}
