import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.net.URI;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;

/**
 * For each line, loads and links all of javac's classes in a new loader, and prints the microseconds
 * of processor time. They come from memory, so that reading jars does not hide an agent's cost.
 */
public class Loading extends ClassLoader {
    static final Map<String, byte[]> files = new HashMap<>();
    static int linked;

    @Override
    protected Class<?> loadClass(String name, boolean resolves) throws ClassNotFoundException {
        byte[] file = files.get(name);
        if (file == null)
            return super.loadClass(name, resolves);
        Class<?> loaded = findLoadedClass(name);
        return loaded != null ? loaded : defineClass(name, file, 0, file.length);
    }

    static long loadAll() throws ClassNotFoundException {
        System.gc();
        long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
        Loading loader = new Loading();
        linked = 0;
        for (String name : files.keySet()) {
            try {
                loader.loadClass(name).getConstructors();
                linked++;
            } catch (IllegalAccessError hidden) {
                // A few extend classes that only javac's own module may use.
            }
        }
        return (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start) / 1000;
    }

    public static void main(String[] arguments) throws Exception {
        Path root = FileSystems.getFileSystem(URI.create("jrt:/")).getPath("/modules/jdk.compiler");
        for (Path path : (Iterable<Path>) Files.walk(root)::iterator) {
            String name = root.relativize(path).toString();
            if (name.startsWith("com/") && name.endsWith(".class"))
                files.put(name.replace(".class", "").replace('/', '.'), Files.readAllBytes(path));
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null;)
            System.out.println(line.equals("count") ? linked : loadAll());
    }
}
