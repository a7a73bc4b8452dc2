import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.core.LoggerContext;

/** /lookup has Log4j expand a text, and /version leaves Log4j unloaded. */
public class Shop extends HttpServlet {
    static class Logging {
        static String expand(String text) {
            LoggerContext context = (LoggerContext) LogManager.getContext(false);
            return context.getConfiguration().getStrSubstitutor().replace(text);
        }
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        response.getWriter().print(request.getPathInfo().equals("/lookup")
                ? Logging.expand("${jndi:java:comp/env/probe}")
                : getServletContext().getAttribute("org.apache.catalina.webappVersion"));
    }
}
