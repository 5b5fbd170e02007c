/** Calls poke() 1000 times, of which a tenth throw, uses a monitor from two threads, and collects garbage three times. */
public final class Work {
    private static int poke(int number) {
        if (number % 10 == 0) {
            throw new IllegalStateException();
        }
        return new Work().hashCode() * 0 + number * number;
    }

    public static void main(String[] arguments) throws InterruptedException {
        long sum = 0;
        for (int turn = 0; turn < 1000; turn++) {
            try {
                sum += poke(turn);
            } catch (IllegalStateException expected) {
                sum += 1;
            }
        }
        Work monitor = new Work();
        Thread helper = new Thread("helper") {
            @Override
            public void run() {
                synchronized (monitor) {
                    monitor.notify();
                }
            }
        };
        synchronized (monitor) {
            helper.start();
            monitor.wait();
        }
        helper.join();
        for (int i = 0; i < 3; i++) {
            System.gc();
        }
        System.out.println(sum);
    }
}
