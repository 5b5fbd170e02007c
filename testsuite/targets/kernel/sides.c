/* sides THREADS COUNT [PROCESSES]: each thread makes COUNT queries. A query is the marker test:begin with
 * its turn and its text, a call of lseek() with the turn as its offset, and test:end. One more such call,
 * with the offset -1, follows it. The threads are in each of PROCESSES forks. With COUNT -1 it prints
 * "ready", and does all that for each count that it reads. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_THREADS = 512,
    NO_FILE = 999
};

static long count;

static void *work(void *unused)
{
    static const char *const TEXTS[] = {"select 1", "update accounts set balance = 0", "vacuum"};
    for (long turn = 0; turn < count; turn++) {
        STAP_PROBE2(test, begin, turn, TEXTS[turn % 3]);
        lseek(NO_FILE, turn, SEEK_SET);
        STAP_PROBE1(test, end, turn);
        lseek(NO_FILE, -1, SEEK_SET);
    }
    return unused;
}

static void run_threads(long thread_count)
{
    pthread_t threads[MOST_THREADS];
    for (long i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
}

static void serve(long thread_count)
{
    char line[32];
    setlinebuf(stdout);
    puts("ready");
    while (fgets(line, sizeof line, stdin)) {
        count = atol(line);
        run_threads(thread_count);
        puts("done");
    }
    puts("unharmed");
}

int main(int argc, char **argv)
{
    long thread_count = argc >= 3 ? atol(argv[1]) : 0;
    if (thread_count < 1 || thread_count > MOST_THREADS)
        return 2;
    count = atol(argv[2]);
    if (count < 0) {
        serve(thread_count);
        return 0;
    }
    for (long forks = argc > 3 ? atol(argv[3]) - 1 : 0; forks > 0; forks--) {
        if (fork() == 0) {
            run_threads(thread_count);
            _exit(0);
        }
    }
    run_threads(thread_count);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
