/* Long calls that never sleep, under a stream of ignored signals from a child. Prints how many were cut
 * short. Each passes the marker. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SIZE = 4 << 20,
    ROUNDS = 8
};

static char bytes[SIZE];

static int is_short(long result)
{
    STAP_PROBE(unblocked, hit);
    return result != SIZE;
}

int main(void)
{
    pid_t parent = getpid();
    pid_t child = fork();
    while (!child && getppid() == parent && kill(parent, SIGWINCH) == 0)
        usleep(200);
    if (!child)
        return 0;
    int zero = open("/dev/zero", O_RDONLY);
    int random = open("/dev/urandom", O_RDONLY);
    int from = memfd_create("from", 0);
    int to = memfd_create("to", 0);
    struct iovec halves[] = {{bytes, SIZE / 2}, {bytes + SIZE / 2, SIZE / 2}};
    int cut = 0;
    for (int i = 0; i < ROUNDS; i++) {
        cut += is_short(syscall(SYS_getrandom, bytes, SIZE, 0));
        cut += is_short(read(zero, bytes, SIZE));
        cut += is_short(readv(random, halves, 2));
        cut += is_short(pwrite(from, bytes, SIZE, 0));
        cut += is_short(sendfile(to, from, &(off_t){0}, SIZE));
        cut += is_short(copy_file_range(from, &(off_t){0}, to, &(off_t){0}, SIZE, 0));
    }
    kill(child, SIGKILL);
    wait(NULL);
    printf("%d cut\n", cut);
}
