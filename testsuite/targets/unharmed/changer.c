/* changer WAY HITS: passes its ids to a marker, before and after it changes them through the C `library` or
 * by a `raw` call. */
#include <stdlib.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    (void)count;
    long hits = strtol(arguments[2], NULL, 10);
    for (long user = 1000; user < 1003; user++) {
        for (long i = 0; i < hits; i++)
            STAP_PROBE3(changer, hit, getegid(), getppid(), getuid());
        long result = SYS_setresgid;
        if (*arguments[1] == 'l')
            result = setegid((gid_t)user);
        else
            __asm__ volatile("syscall"
                             : "+a"(result)
                             : "D"(-1L), "S"(user), "d"(-1L)
                             : "rcx", "r11", "memory");
        if (result)
            return 1;
    }
}
