import java.lang.management.ManagementFactory;

/** Prints its pid, and spends 70% and 30% of its time in two methods. It goes by the clock, as their code can differ in speed. */
public class Shares {
    static long milliseconds() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() / 1000000;
    }

    static long seventy(long sum) {
        for (long end = milliseconds() + 70; milliseconds() < end;) for (int i = 0; i < 50000; i++) sum = (sum * 31 + i) % 1000003;
        return sum;
    }

    static long thirty(long sum) {
        for (long end = milliseconds() + 30; milliseconds() < end;) for (int i = 0; i < 50000; i++) sum = (sum * 31 + i) % 1000003;
        return sum;
    }

    public static void main(String[] arguments) {
        long sum = 0;
        for (int turn = 0; turn < 40; turn++) sum = thirty(seventy(sum));
        System.out.println(ProcessHandle.current().pid() + " " + sum);
    }
}
