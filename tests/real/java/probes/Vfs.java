import org.apache.commons.vfs2.provider.UriParser;

/** Whether a .. before an encoded slash is resolved. */
class Vfs {
    static Object probe() throws Exception {
        StringBuilder path = new StringBuilder("/public/..%2fprivate");
        UriParser.fixSeparators(path);
        UriParser.normalisePath(path);
        return path;
    }
}
