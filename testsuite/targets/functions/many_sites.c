/* Has the functions site_1000 to site_2199, and on x86-64 three more that the kernel refuses a uprobe on.
 * Each argument is a way to call every one of the 1,200 once, with its own number:
 *
 *   here, thread, fork, vfork, exec      as they say
 *   thread-exec                          a second thread calls exec, and the new program goes on with the
 * rest orphan                               the first thread ends, and a second goes on with the rest */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../optimiser.h"

#define TEN(each, prefix)                                                                           \
    each(prefix##0) each(prefix##1) each(prefix##2) each(prefix##3) each(prefix##4) each(prefix##5) \
        each(prefix##6) each(prefix##7) each(prefix##8) each(prefix##9)
#define FIFTY(each, a, b, c, d, e) TEN(each, a) TEN(each, b) TEN(each, c) TEN(each, d) TEN(each, e)
#define HUNDRED(each, prefix)                                          \
    FIFTY(each, prefix##0, prefix##1, prefix##2, prefix##3, prefix##4) \
    FIFTY(each, prefix##5, prefix##6, prefix##7, prefix##8, prefix##9)
#define FOUR_HUNDRED(each, a, b, c, d) HUNDRED(each, a) HUNDRED(each, b) HUNDRED(each, c) HUNDRED(each, d)
#define ALL(each) \
    FOUR_HUNDRED(each, 10, 11, 12, 13) FOUR_HUNDRED(each, 14, 15, 16, 17) FOUR_HUNDRED(each, 18, 19, 20, 21)

#define DEFINE(number)                   \
    APART long site_##number(long value) \
    {                                    \
        return value + (number);         \
    }
#define CALL(number) site_##number(number);

ALL(DEFINE)

#ifdef __x86_64__
#define REFUSED(name, code) \
    __asm__(".text; .type " #name ", @function; " #name ": " code "; ret; .size " #name ", . - " #name)
REFUSED(site_locked, "lock incl (%rdi)");
/* Only the kernel's own answer shows these. */
REFUSED(site_input, "inb $0, %al");
REFUSED(site_output, "outb %al, $0");
#endif

/* Each goes back to its first instruction until it has counted down, the one from near and the other from
 * far. */
void circle_near(long turns), circle_far(long turns);
#ifdef __x86_64__
#define TURN(name) "dec %rdi; jg " #name
#else
#define TURN(name) "subs x0, x0, 1; b.gt " #name
#endif
#define CIRCLE(name, nops)                                                           \
    __asm__(".text; .p2align 4; .type " #name ", %function; " #name ": .rept " #nops \
            "; nop; .endr; " TURN(name) "; ret; .size " #name ", . - " #name)
CIRCLE(circle_near, 8);
CIRCLE(circle_far, 200);

static char **rest;
static pthread_t first_thread;

static void *call_all(void *unused)
{
    ALL(CALL)
    circle_near(5);
    circle_far(5);
    return unused;
}

static void *start_afresh(void *unused)
{
    rest[-1] = "here";
    execv("/proc/self/exe", rest - 2);
    return unused;
}

static void reap(pid_t child)
{
    int status;
    if (waitpid(child, &status, 0) != child || status)
        abort();
}

/* NOLINTBEGIN(*.vfork,*.Vfork,bugprone-unsafe-functions): its hits are what is tested */
static void in_child(const char *way)
{
    pid_t child = strcmp(way, "vfork") == 0 ? vfork() : fork();
    if (!child && strcmp(way, "exec") == 0)
        execl("/proc/self/exe", "many_sites", "here", NULL);
    if (!child) {
        call_all(NULL);
        _exit(0);
    }
    reap(child);
}
/* NOLINTEND(*.vfork,*.Vfork,bugprone-unsafe-functions) */

static void obey(void);

static void *outlive(void *unused)
{
    pthread_join(first_thread, NULL);
    call_all(unused);
    obey();
    exit(0);
}

static void obey(void)
{
    pthread_t thread;
    while (*rest) {
        const char *way = *rest++;
        if (strcmp(way, "here") == 0) {
            call_all(NULL);
        } else if (strcmp(way, "orphan") == 0) {
            pthread_create(&thread, NULL, outlive, NULL);
            pthread_exit(NULL);
        } else if (strncmp(way, "thread", strlen("thread")) != 0) {
            in_child(way);
        } else if (pthread_create(&thread, NULL, strcmp(way, "thread") == 0 ? call_all : start_afresh,
                                  NULL) ||
                   pthread_join(thread, NULL)) {
            abort();
        }
    }
}

int main(int count, char **arguments)
{
    (void)count;
    rest = arguments + 1;
    first_thread = pthread_self();
    obey();
    return 0;
}
