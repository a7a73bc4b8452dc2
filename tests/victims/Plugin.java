import java.util.concurrent.Callable;

/** Not on the class path: Shop defines it in loaders of its own. */
public class Plugin implements Callable<String> {
    static String old() { return "old"; }
    static String fixed() { return "fixed"; }
    public String call() { return old(); }
}
