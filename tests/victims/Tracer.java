import java.io.InputStream;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.ProtectionDomain;

/** Another agent. It gives Cart the code of traced.class, in which a method counts its calls. */
public class Tracer implements ClassFileTransformer {
    static int calls;

    public static void premain(String options, Instrumentation instrumentation) {
        instrumentation.addTransformer(new Tracer(), true);
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> redefined,
            ProtectionDomain domain, byte[] bytes) {
        if (!"Cart".equals(name))
            return null;
        try (InputStream traced = Files.newInputStream(Path.of("traced.class"))) {
            return traced.readAllBytes();
        } catch (java.io.IOException missing) {
            return null;
        }
    }

    public static int run() {
        return calls;
    }
}
