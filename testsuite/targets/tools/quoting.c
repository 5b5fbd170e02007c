/* quoting TEXT...: takes the first text as its name, and passes each to a function and a marker. */
#include <sys/prctl.h>
#include <sys/sdt.h>

#include "../optimiser.h"

APART void quote(const char *text)
{
    DTRACE_PROBE1(test, text, text);
}

int main(int argc, char **argv)
{
    prctl(PR_SET_NAME, argv[1]);
    for (int i = 1; i < argc; i++)
        quote(argv[i]);
    return 0;
}
