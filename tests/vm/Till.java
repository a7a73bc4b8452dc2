import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;

/** Answers each connection with what price() makes of 100. */
public class Till {
    static int price(int net) {
        return net;
    }

    static int fixed(int net) {
        return net + 19;
    }

    public static void main(String[] arguments) throws Exception {
        ServerSocket listener = new ServerSocket(7200, 8, InetAddress.getByName("127.0.0.1"));
        while (true) {
            try (Socket connection = listener.accept()) {
                connection.getInputStream().read(new byte[16]);
                connection.getOutputStream().write((price(100) + "\n").getBytes());
            }
        }
    }
}
