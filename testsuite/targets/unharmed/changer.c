/* changer WAY HITS: passes its ids to a marker, before and after it changes them through the C `library` or
 * by a `raw` call. */
#include <stdlib.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../raw_call.h"

int main(int count, char **arguments)
{
    (void)count;
    long hits = strtol(arguments[2], NULL, 10);
    for (long user = 1000; user < 1003; user++) {
        for (long i = 0; i < hits; i++)
            STAP_PROBE3(changer, hit, getegid(), getppid(), getuid());
        long result = *arguments[1] == 'l' ? setegid((gid_t)user) : raw_call(SYS_setresgid, -1, user, -1);
        if (result)
            return 1;
    }
}
