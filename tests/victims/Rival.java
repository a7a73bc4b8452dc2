import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;
import java.nio.file.Files;
import java.nio.file.Path;

/** Another agent. It redefines Cart from rival.class if there is one, and else retransforms it. */
public class Rival {
    static Instrumentation jvm;

    public static void premain(String options, Instrumentation instrumentation) {
        jvm = instrumentation;
    }

    public static int run() throws Exception {
        Class<?> cart = Class.forName("Cart");
        Path theirs = Path.of("rival.class");
        if (Files.exists(theirs))
            jvm.redefineClasses(new ClassDefinition(cart, Files.readAllBytes(theirs)));
        else
            jvm.retransformClasses(cart);
        return 0;
    }
}
