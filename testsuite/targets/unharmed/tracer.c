/* tracer WAY: uses ptrace on a member of its own family, and prints "traced" if that worked. The thread that
 * is traced passes the marker once before that and once afterwards. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

static long secret = 42;
static int gate[2];

static void require(int condition)
{
    if (!condition) {
        perror("tracer");
        _exit(1);
    }
}

static void hit(void)
{
    STAP_PROBE(tracer, hit);
}

static void pass_gate(void)
{
    require(read(gate[0], &(char){0}, 1) == 1);
}

static void open_gate(void)
{
    require(write(gate[1], "", 1) == 1);
}

static void inspect(pid_t tid)
{
    int status;
    require(waitpid(tid, &status, __WALL) == tid && WIFSTOPPED(status));
    require(ptrace(PTRACE_PEEKDATA, tid, &secret, NULL) == secret);
}

static void await(pid_t child)
{
    int status;
    require(waitpid(child, &status, 0) == child && status == 0);
}

/* As a crash handler does. It may leave the detaching to its own end. */
static void be_inspected(int detaches)
{
    pid_t tid = gettid();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    hit();
    pid_t child = fork();
    if (!child) {
        require(ptrace(PTRACE_SEIZE, tid, NULL, NULL) == 0 && ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0);
        inspect(tid);
        require(ptrace(detaches ? PTRACE_DETACH : PTRACE_CONT, tid, NULL, NULL) == 0);
        _exit(0);
    }
    await(child);
    hit();
}

static void *be_inspected_in_thread(void *unused)
{
    be_inspected(1);
    return unused;
}

static void inspect_child(int volunteers)
{
    int ready[2];
    require(pipe(ready) == 0);
    pid_t child = fork();
    if (!child) {
        hit();
        require(write(ready[1], "", 1) == 1);
        if (volunteers)
            require(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0);
        pass_gate();
        hit();
        _exit(0);
    }
    require(read(ready[0], &(char){0}, 1) == 1);
    require(volunteers || ptrace(PTRACE_ATTACH, child, NULL, NULL) == 0);
    inspect(child);
    require(ptrace(PTRACE_DETACH, child, NULL, NULL) == 0);
    open_gate();
    await(child);
}

int main(int argc, char **argv)
{
    (void)argc;
    pthread_t thread;
    require(pipe(gate) == 0);
    if (strcmp(argv[1], "self") == 0) {
        hit();
        require(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
        hit();
    } else if (strcmp(argv[1], "thread") == 0) {
        pthread_create(&thread, NULL, be_inspected_in_thread, NULL);
        pthread_join(thread, NULL);
    } else if (strncmp(argv[1], "parent", strlen("parent")) == 0) {
        be_inspected(strcmp(argv[1], "parent") == 0);
    } else {
        inspect_child(strcmp(argv[1], "volunteer") == 0);
    }
    puts("traced");
}
