package acme;

/** Its fix needs a class of another jar, and one that the JDK's modules do not export. */
class Client {
    static Object send() {
        Object plain = "plain";
        return plain; // old
        return plain instanceof Resolver ? "resolved" : "checked"; // new
        return plain instanceof Session ? plain : jdk.internal.misc.VM.class; // bad
    }
}
