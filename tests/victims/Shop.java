import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/**
 * A Java victim. Each line is a command, and gets one line back:
 *
 * <pre>
 *   call NAME       the result of one of the calls below
 *   spin N          starts N threads that call Cart.hot, amid collections and deoptimisations
 *   expect RESULT   calls that begin from now on must give this; 0 allows 1 or 2
 *   judge           once each thread has made more calls: the number of wrong results
 * </pre>
 */
public class Shop {
    static volatile int expected = 1;
    static volatile int phase;
    static volatile Object garbage;
    static volatile Shape shape = new Square();
    static final AtomicLong wrong = new AtomicLong();
    static final List<AtomicLong> progress = new ArrayList<>();

    interface Shape {
        int sides();
    }

    static class Square implements Shape {
        public int sides() {
            return 4;
        }
    }

    static native long viaC(long x);

    static long fromC(long x) throws Exception {
        System.out.println("waiting");
        return System.in.read() + System.in.read() > 0 ? x : 0;
    }

    static void batch() {
        for (int i = 0; i < 5000; i++) {
            int before = phase;
            int wanted = expected;
            int result = Cart.hot(shape.sides());
            boolean isSettled = wanted != 0 && before == phase && before % 2 == 0;
            if (isSettled ? result != wanted : result != 1 && result != 2)
                wrong.incrementAndGet();
            garbage = i % 64 == 0 ? new byte[4096] : garbage;
        }
    }

    static void spin(AtomicLong batches) {
        for (;; batches.incrementAndGet()) {
            batch();
            Thread.yield();
        }
    }

    /** A new class for Shape each time throws away the code that counted on the old ones. */
    static long judge() throws Exception {
        shape = (Shape) java.lang.reflect.Proxy.newProxyInstance(
                new URLClassLoader(new URL[0]), new Class<?>[] {Open.class}, (p, m, a) -> 3);
        shape.sides();
        shape = phase % 8 == 0 ? () -> 5 : new Square();
        if (phase % 20 == 0)
            System.gc();
        for (AtomicLong batches : progress)
            for (long until = batches.get() + 3; batches.get() < until;)
                Thread.sleep(1);
        return wrong.get();
    }

    public interface Open extends Shape {}

    static Object call(String name) throws Exception {
        Cart cart = new Cart();
        switch (name) {
        case "hot": return Cart.hot(0);
        case "total": return cart.total(10);
        case "every": return Cart.every(true, (byte) 2, 'c', (short) 4, 5, 6L, 7f, 8d, "s", new int[] {9});
        case "mean": return cart.mean(3L, 0.5) + " " + Cart.half(3f) + " " + Cart.wide(1L << 40);
        case "clear": cart.clear(); return cart.items;
        case "label": return cart.label();
        case "size": return Cart.size(cart) + " " + Cart.size("abc");
        case "late": return Late.value();
        case "c": return viaC(0);
        case "through": return viaC(1);
        case "collections":
            return ManagementFactory.getGarbageCollectorMXBeans().stream().mapToLong(one -> one.getCollectionCount()).sum();
        case "pid": return ProcessHandle.current().pid();
        case "processors": return Runtime.getRuntime().availableProcessors();
        default: return Class.forName(name).getMethod("run").invoke(null);
        }
    }

    static Object obey(String[] words) throws Exception {
        switch (words[0]) {
        case "call": return call(words[1]);
        case "judge": return judge();
        case "library": System.load(words[1]); return 0;
        case "expect":
            phase++;
            expected = Integer.parseInt(words[1]);
            return phase++;
        default:
            for (int i = 0; i < Integer.parseInt(words[1]); i++) {
                AtomicLong batches = new AtomicLong();
                Thread thread = new Thread(() -> spin(batches));
                progress.add(batches);
                thread.setDaemon(true);
                thread.start();
            }
            return 0;
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null;)
            System.out.println(obey(line.split(" ")));
    }
}

class Base {
    String label() { return "base"; }
}

class Cart extends Base {
    int items = 3;

    static int hot(int x) { return 1; }
    static int hotFixed(int x) { return 2; }
    static int again(int x) { return hot(x) + 1; }
    int total(int price) { return items * price; }
    private int totalWithTax(int price) { return items * price + 6; }
    static String every(boolean z, byte b, char c, short s, int i, long j, float f, double d, String t, int[] a) { return "old"; }
    double mean(long a, double b) { return a + b; }
    static float half(float x) { return x; }
    static long wide(long x) { return x; }
    void clear() {}
    @Override String label() { return "cart"; }
    static int size(Cart cart) { return -1; }
    static int size(String text) { return -2; }
    int count() { return items; }
}

class Late {
    static int value() { return 1; }
}

/** The program never uses these. */
class Fix {
    static int total(Cart cart, int price) { return cart.items * price + 1000; }
    static int flat(int price) { return price; }
    static String every(boolean z, byte b, char c, short s, int i, long j, float f, double d, CharSequence t, int[] a) { return "" + z + b + c + s + i + j + f + d + t + a[0]; }
    static double mean(Object cart, long a, double b) { return a * b; }
    static float half(float x) { return x / 2; }
    static long wide(long x) { return x + 1; }
    static void clear(Cart cart) { cart.items = 0; }
    static int length(String text) { return text.length(); }
    static int length(Cart cart) { return 0; }
    static long wrongResult(int x) { return 0; }
    static int wrongArgument(long x) { return 0; }
    private static int hidden(int x) { return 0; }
    int elsewhere(int price) { return 0; }
}

class Broken {
    static int rate = Integer.parseInt("none");
    static int hot(int x) { return rate; }
}
