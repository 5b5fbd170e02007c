import com.sun.management.ThreadMXBean;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryUsage;
import java.nio.file.Files;
import java.nio.file.Paths;

/** Prints what the JVM itself says of a thread, an object, its collections and a memory pool. */
public final class Facts {
    private long first;
    private long second;

    private static void run() throws Exception {
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        long id = 0;
        for (long other : threads.getAllThreadIds()) {
            id = threads.getThreadInfo(other).getThreadName().equals("subject") ? other : id;
        }
        System.out.println("thread " + id + " " + Files.readSymbolicLink(Paths.get("/proc/thread-self")).getFileName() + " 1");

        Facts object = null;
        long size = 0;
        // The first turn also allocates while it links the calls.
        for (int turn = 0; turn < 2; turn++) {
            long before = threads.getThreadAllocatedBytes(id);
            long between = threads.getThreadAllocatedBytes(id); // asking may allocate too
            object = new Facts();
            size = threads.getThreadAllocatedBytes(id) - between - (between - before);
        }
        System.out.println("allocated by " + id);
        System.out.println("size " + size);
        synchronized (object) {
            object.wait(7);
        }
        System.out.println("wait " + id + " 7");
    }

    public static void main(String[] arguments) throws InterruptedException {
        Thread subject = new Thread(() -> {
            try {
                run();
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        }, "subject");
        subject.setDaemon(true);
        subject.start();
        subject.join();
        System.gc();
        System.gc();
        for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            if (collector.getName().equals("MarkSweepCompact")) {
                System.out.println("full collections " + collector.getCollectionCount());
            }
        }
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getName().equals("Tenured Gen")) {
                MemoryUsage usage = pool.getCollectionUsage();
                System.out.println("pool " + usage.getInit() + " " + usage.getUsed() + " " + usage.getCommitted() + " " + usage.getMax());
            }
        }
    }
}
