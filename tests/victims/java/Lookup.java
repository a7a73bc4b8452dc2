package acme;

/** What `set` and `redirect` change. The jars for Java 8 have it in shaded.acme. */
public class Lookup extends Resolver {
    static final String AT_START = lookup();

    static String lookup() { return "looked up"; }
    static String harmless() { return "harmless"; }
    static String atStart() { return AT_START; }
    static int number() { return 1; }
    static long wide() { return 1; }
    static float half() { return 1; }
    static byte tiny() { return 1; }
    static char letter() { return 'a'; }
    static boolean flag() { return false; }
    static Long boxed() { return 1L; }
    static Object any() { return "any"; }
    static void act() { throw new IllegalStateException("acted"); }
    static int length() { return lookup().length(); }
    static int size(String text) { return 1; }
    int size(long[] all) { return 2; }
    static int sizes() { return size("") + new Lookup().size(new long[0]); }
}

class Resolver {}

/** The program never has this. */
class Replacement {
    static String lookup() { return ((java.util.function.Supplier<String>) () -> "brought").get(); }
    static String again() { return Lookup.lookup(); }
}
