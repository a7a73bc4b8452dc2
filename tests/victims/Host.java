import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.ref.WeakReference;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Semaphore;

/**
 * A Java victim with a class loader for each application, as a servlet container has. Each line is
 * a command, and gets one line back:
 *
 * <pre>
 *   deploy APP PATH...       makes a loader, and loads nothing
 *   undeploy APP             unloads its classes
 *   call APP CLASS METHOD    what a static method returns or throws
 *   load APP CLASS...        loads and initialises them
 *   stall APP CLASS          begins to load a class, and stops where its superclass is needed
 *   resume                   lets that finish
 * </pre>
 */
public class Host {
    static final Map<String, ClassLoader> apps = new HashMap<>();
    static final Semaphore stalled = new Semaphore(0);
    static final Semaphore resumed = new Semaphore(0);
    static Thread slow;

    static class Loader extends URLClassLoader {
        int depth;

        Loader(String name, URL[] path) {
            super(name, path, ClassLoader.getSystemClassLoader());
        }

        @Override
        protected Class<?> findClass(String name) throws ClassNotFoundException {
            if (Thread.currentThread() == slow && depth++ == 1) {
                stalled.release();
                resumed.acquireUninterruptibly();
            }
            return super.findClass(name);
        }
    }

    static Object deploy(String[] words) throws Exception {
        URL[] path = new URL[words.length - 2];
        for (int i = 0; i < path.length; i++)
            path[i] = Path.of(words[i + 2]).toUri().toURL();
        apps.put(words[1], new Loader(words[1], path));
        return "deployed";
    }

    static Object call(ClassLoader app, String className, String name) throws Exception {
        try {
            Method method = Class.forName(className, true, app).getDeclaredMethod(name);
            method.setAccessible(true);
            return method.invoke(null);
        } catch (InvocationTargetException thrown) {
            return thrown.getCause();
        } catch (LinkageError thrown) {
            return thrown;
        }
    }

    static Object load(String[] words) throws ClassNotFoundException {
        for (int i = 2; i < words.length; i++)
            Class.forName(words[i], true, apps.get(words[1]));
        return "loaded";
    }

    static Object stall(ClassLoader app, String className) {
        slow = new Thread(() -> {
            try {
                Class.forName(className, true, app);
            } catch (ClassNotFoundException missing) {
                throw new IllegalStateException(missing);
            }
        });
        slow.start();
        stalled.acquireUninterruptibly();
        return "stalled";
    }

    static Object obey(String[] words) throws Exception {
        switch (words[0]) {
        case "deploy": return deploy(words);
        case "call": return call(apps.get(words[1]), words[2], words[3]);
        case "load": return load(words);
        case "stall": return stall(apps.get(words[1]), words[2]);
        case "resume":
            resumed.release();
            slow.join();
            return "resumed";
        default:
            WeakReference<ClassLoader> gone = new WeakReference<>(apps.remove(words[1]));
            while (gone.get() != null)
                System.gc();
            return "undeployed";
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null;)
            System.out.println(String.valueOf(obey(line.split(" "))).replace('\n', ' '));
    }
}
