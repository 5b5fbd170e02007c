/* Markers whose arguments are floats. It prints what "share" is given. */
#include <stdio.h>
#include <sys/sdt.h>

int main(int count, char **words)
{
    (void)words;
    for (int turn = count; turn < count + 2; turn++) {
        double whole = turn * 1.25;
        float part = (float)turn / -8;
        STAP_PROBE3(test, share, turn, whole, part);
        STAP_PROBE2(test, mixed, whole, part);
        STAP_PROBE2(test, mixed, turn, whole);
        printf("%d %g %g\n", turn, whole, part);
    }
    return 0;
}
