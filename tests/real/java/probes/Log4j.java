import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.net.Socket;
import org.apache.log4j.LogManager;
import org.apache.log4j.net.SocketNode;

/** Whether a server deserialises foreign classes. No socket is opened. */
class Log4j {
    static boolean isReached;

    static class Foreign implements Serializable {
        private void readObject(ObjectInputStream stream) { isReached = true; }
    }

    static Object probe() throws Exception {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        new ObjectOutputStream(bytes).writeObject(new Foreign());
        Socket socket = new Socket() {
            @Override
            public InputStream getInputStream() { return new ByteArrayInputStream(bytes.toByteArray()); }
        };
        isReached = false;
        new SocketNode(socket, LogManager.getLoggerRepository()).run();
        return isReached;
    }
}
