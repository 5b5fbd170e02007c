/* Two markers with the arguments that PostgreSQL 9.4 to 9.6 gave them. */
#include <sys/sdt.h>

int main(void)
{
    DTRACE_PROBE3(postgresql, lwlock__acquire, &"main"[0], 42, 1);
    DTRACE_PROBE5(postgresql, sort__start, 0, 0, 3, 4096, 1);
    return 0;
}
