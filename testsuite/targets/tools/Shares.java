import java.lang.management.ManagementFactory;

/** Prints its pid, and spends 70% and 30% of its time in two methods. */
public class Shares {
    static long seventy(long sum) {
        for (int i = 0; i < 70000; i++) sum = (sum * 31 + i) % 1000003;
        return sum;
    }

    static long thirty(long sum) {
        for (int i = 0; i < 30000; i++) sum = (sum * 31 + i) % 1000003;
        return sum;
    }

    public static void main(String[] arguments) {
        long sum = 0;
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < 3e9) sum = thirty(seventy(sum));
        System.out.println(ProcessHandle.current().pid() + " " + sum);
    }
}
