/**
 * Prints the milliseconds until it is patched: since it was launched, and since its main began. The
 * argument is the time of the launch, in microseconds.
 */
public class Exposure {
    static boolean isExposed() { return true; }

    public static void main(String[] arguments) throws InterruptedException {
        long begun = System.currentTimeMillis();
        while (isExposed())
            Thread.sleep(1);
        long now = System.currentTimeMillis();
        System.out.println((now - Long.parseLong(arguments[0]) / 1000) + " " + (now - begun));
    }
}
