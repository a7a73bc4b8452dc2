import java.util.concurrent.FutureTask;
import org.apache.commons.lang.ClassUtils;

/** Whether a class name with many dots overflows a small stack. */
class Lang2 {
    static Object probe() throws Exception {
        FutureTask<String> task = new FutureTask<>(() -> {
            try {
                return ClassUtils.getClass("a.".repeat(3000) + "a").getName();
            } catch (ClassNotFoundException | StackOverflowError thrown) {
                return thrown.getClass().getName();
            }
        });
        new Thread(null, task, "small", 200 << 10).start();
        return task.get();
    }
}
