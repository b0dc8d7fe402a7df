import java.io.*;
import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import org.apache.kafka.common.utils.internals.Exit;

/** Runs many of Kafka's tools in one JVM. A line of input is a class and its arguments; a form feed ends its output. */
public class Tools {
    static class Exited extends Error {}

    /** Only a tool's first exit counts: some catch the error that stands for it, and exit again. */
    static Integer exitCode;

    public static void main(String[] args) throws Exception {
        PrintStream out = System.out;
        Exit.setExitProcedure((code, message) -> {
            if (exitCode == null) exitCode = code;
            throw new Exited();
        });
        for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
            String[] words = line.split(" ");
            ByteArrayOutputStream printed = new ByteArrayOutputStream();
            System.setOut(new PrintStream(printed, true));
            System.setErr(System.out);
            exitCode = null;
            try {
                Class.forName(words[0]).getMethod("main", String[].class).invoke(null, (Object) Arrays.copyOfRange(words, 1, words.length));
            } catch (InvocationTargetException e) {
                if (exitCode == null || exitCode != 0) System.out.print("exit code " + exitCode + ": " + e.getCause());
            }
            out.print(printed + "\f");
        }
        out.flush();
        Runtime.getRuntime().halt(0);
    }
}
