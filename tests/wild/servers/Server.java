import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;

/** Answers GET /?N with twice N, for as long as the JDK reports the same heap limit. */
public class Server {
    public static void main(String[] arguments) throws Exception {
        long limit = Runtime.getRuntime().maxMemory();
        int port = Integer.parseInt(arguments[0]);
        HttpServer server =
            HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), port), 0);
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.createContext("/", exchange -> {
            long number = Long.parseLong(exchange.getRequestURI().getQuery());
            boolean isSameLimit = Runtime.getRuntime().maxMemory() == limit;
            byte[] body = ((isSameLimit ? 2 * number : -1) + "\n").getBytes();
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.start();
    }
}
