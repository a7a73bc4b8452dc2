import java.net.URLClassLoader;
import org.apache.velocity.runtime.log.Log;
import org.apache.velocity.util.introspection.SecureIntrospectorImpl;

/** Whether a template may call the methods of a subclass of ClassLoader. */
class Velocity {
    static Object probe() {
        return new SecureIntrospectorImpl(new String[0], new String[0], new Log())
                .checkObjectExecutePermission(URLClassLoader.class, "loadClass");
    }
}
