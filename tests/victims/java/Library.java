package acme;

import java.util.AbstractList;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import javax.xml.parsers.DocumentBuilderFactory;

/**
 * A library in several versions. A line that ends in a comment with "old", "new" or "bad" is only in
 * those that it names. "new" has what real fixes do, and "bad" what no running JVM can take.
 */
public class Library extends AbstractList<String> {
    enum Role {
        GUEST, STAFF, ADMIN,
        ROOT, // bad
    }

    private static final Map<String, Supplier<String>> routes = new LinkedHashMap<>();
    private static final Pattern SAFE = Pattern.compile(".*"); // old bad
    private static final Pattern SAFE = Pattern.compile("[a-z]+"); // new
    private static int opened = 40;
    private static final long LIMIT = opened > 1 ? 1L << 40 : 0; // new
    static final List<String> PLUGINS = new ArrayList<>();
    static {
        String first = "core";
        if (opened > 0)
            PLUGINS.add(first);
        PLUGINS.add("extra"); // bad
    }
    private static final List<String> DENIED = new ArrayList<>(); // new
    static { // new
        String[] names = {"ldap", "rmi"}; // new
        double share = 0.5; // new
        for (String name : names) // new
            try { // new
                DENIED.add(name + Integer.parseInt(name) * share); // new
            } catch (NumberFormatException word) { // new
                DENIED.add(name); // new
            } // new
    } // new
    static final int PORT = port();

    private long weight = 7;
    private int depth; // bad

    private static int port() { return 80; } // old new
    private static int port() { return 443; } // bad

    static class Xml {
        static final DocumentBuilderFactory PARSERS = DocumentBuilderFactory.newInstance();
        static {
            PARSERS.setNamespaceAware(true);
            try { // new
                PARSERS.setFeature("http://apache.org/xml/features/disallow-doctype-decl", true); // new
                PARSERS.setValidating(true); // new
            } catch (javax.xml.parsers.ParserConfigurationException unknown) { // new
                System.err.println(unknown); // new
            } // new
        }

        static String parser() throws Exception {
            return PARSERS.newDocumentBuilder().isValidating() + " " + PARSERS.newDocumentBuilder().isNamespaceAware();
        }
    }

    /** The program may have configured this factory since, so a second one would not do. */
    static class Shared {
        private static final DocumentBuilderFactory PARSERS = DocumentBuilderFactory.newInstance();
        static { PARSERS.setValidating(true); } // bad
        static void keepComments(boolean keeps) { PARSERS.setIgnoringComments(!keeps); }
    }

    enum Level {
        LOW;
        final int limit;
        Level() { limit = compute(); }
        private int compute() { return 1; } // old new
        private int compute() { return 2; } // bad
    }

    @Override public String get(int index) { return "item"; }
    @Override public int size() { return 1; }
    @Override public String toString() { return "library"; }
    @Override public boolean isEmpty() { return true; } // bad
    @Override public int hashCode() { return 0; } // bad
    public Library() {}
    public Library(int depth) {} // bad

    private String join(String... words) { return String.join("+", words); }
    private String secret() { return "secret"; }

    private double scale(long by, double more) { weight += by; return weight * more + opened++; } // new
    private String inherited() { return super.toString() + ++modCount + join("a", "b"); } // new
    private synchronized boolean isLocked() { return Thread.holdsLock(this); } // new
    private static synchronized void fail() { throw new Rejected("rejected"); } // new
    private Supplier<String> later() { return this::secret; } // new
    public String label() { return "label" + weight; } // new

    static String methods() {
        Library one = new Library();
        return "none"; // old bad
        return one.scale(1L << 33, 0.5) + one.inherited() + one.isLocked() + one.later().get() // new
                + one.label(); // new
    }

    private static class Rejected extends IllegalArgumentException { // new
        private static final long serialVersionUID = 1; // new
        private Rejected(String why) { super(why); } // new
        private int code() { return opened; } // new
    } // new

    static String classes() {
        try { // new
            fail(); // new
        } catch (Rejected rejected) { // new
            return rejected.getMessage() + rejected.code() + Thread.holdsLock(Library.class) // new
                    + Guard.check("x"); // new
        } // new
        return "none";
    }

    static String statics() {
        String found = "" + SAFE.matcher("${jndi}").matches();
        found += " " + LIMIT + DENIED; // new
        return found;
    }

    static String asserts() {
        assert PORT != 80 : "plain text"; // new
        return "unchecked";
    }

    static String rights(Role role) {
        switch (role) {
        case GUEST: return "welcome"; // new
        case STAFF: return "read";
        case ADMIN: return "everything";
        default: return "nothing";
        }
    }

    static class Menu {
        static String title(Role role) {
            switch (role) {
            case ADMIN: return "admin";
            default: return "user";
            }
        }
    }

    static String switches() {
        String all = "";
        for (Role role : Role.values())
            all += rights(role) + Menu.title(role) + " ";
        return all;
    }

    String lambdas(String word) {
        Supplier<String> heavy = () -> word + weight; // new
        Object anonymous = new Object() { public String toString() { return word + weight++; } }; // new
        return word; // old bad
        return heavy.get() + anonymous + weight; // new
    }

    static String lambdas() { return new Library().lambdas("w"); }

    /** The fix moves these about, and puts others before them. */
    static Object register() {
        routes.put("wipe", () -> "wiped"); // new
        routes.put("view", () -> "viewed");
        routes.put("wipe", () -> "wiped"); // old bad
        routes.put("drop", new Supplier<String>() { public String get() { return "dropped"; } }); // new
        routes.put("show", new Supplier<String>() { public String get() { return "shown"; } });
        routes.put("drop", new Supplier<String>() { public String get() { return "dropped"; } }); // old bad
        return registerFixed();
    }

    /** The fix changes only the bodies of these. */
    static Object registerFixed() {
        routes.put("edit", () -> "anyone"); // old bad
        routes.put("edit", () -> "owner"); // new
        routes.put("copy", new Supplier<String>() { public String get() { return "all"; } }); // old bad
        routes.put("copy", new Supplier<String>() { public String get() { return "own"; } }); // new
        return "registered";
    }

    static String routes() {
        String all = "";
        for (String name : new String[] {"view", "wipe", "show", "drop", "edit", "copy"})
            all += routes.get(name).get() + " ";
        return all;
    }

    public static void order(String customer) {}

    static String names() throws Exception {
        return Library.class.getMethod("order", String.class).getParameters()[0].getName();
    }
}

class Guard { // new
    static String check(String text) { return "guarded " + text; } // new
} // new

class Session
        implements java.io.Serializable // bad
{
    @Checked // bad
    void close() {}
    synchronized // bad
    void open() {}
    static String user() { return "anyone"; } // old bad
    static String user() { return "owner"; } // new
}

@java.lang.annotation.Retention(java.lang.annotation.RetentionPolicy.RUNTIME)
@interface Checked {}
