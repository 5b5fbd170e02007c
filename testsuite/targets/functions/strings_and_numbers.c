/* Wide strings, an enum, and calls from two places. */
#include <stdio.h>
#include <uchar.h>
#include <unistd.h>
#include <wchar.h>

#include "../optimiser.h"

enum colour {
    RED = 3,
    GREEN
};

APART static void report(int number, const char *text, const short *half)
{
    printf("%d %s %x\n", number, text, *half);
}

APART static int say(const wchar_t *wide, const char16_t *narrow, enum colour colour)
{
    KEEP(wide);
    KEEP(narrow);
    return (int)colour;
}

APART static int relay(void)
{
    return say(L"x", u"\xd800y", RED) + 1;
}

int main(void)
{
    char text[] = "stale";
    short half = 0;
    KEEP(say(L"caf\u00e9 \U0001f600", u"\u20ac\U0001f600", GREEN));
    KEEP(relay());
    report(1, text, &half);
    return getuid() == (uid_t)-1;
}
