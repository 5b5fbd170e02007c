/* filtered: has many markers and functions that get the same values, so that one recording can give each a
 * filter of its own. */
#include <sys/sdt.h>

#define EIGHT(each, tens)                                                                             \
    each(tens##0) each(tens##1) each(tens##2) each(tens##3) each(tens##4) each(tens##5) each(tens##6) \
        each(tens##7)

#define DEFINE_TEXT(number)                                                        \
    __attribute__((noinline, weak)) void text##number(long turn, const char *word) \
    {                                                                              \
        __asm__ volatile("" : : "r"(turn), "r"(word));                             \
    }
#define CALL_TEXT(number) text##number(turn, WORDS[turn]);
/* The third operand is an integer at one site, a float at another, and missing at the last. */
#define FIRE(number)                                                 \
    if (turn % 3 == 0)                                               \
        STAP_PROBE3(test, numbers##number, turn, turn - 5, turn);    \
    else if (turn % 3 == 1)                                          \
        STAP_PROBE3(test, numbers##number, turn, turn - 5, quarter); \
    else                                                             \
        STAP_PROBE2(test, numbers##number, turn, turn - 5);

static const char *const WORDS[] = {"",     "a",        "ab",          "aba",
                                    "abab", "b.log",    "a*b",         "a\\",
                                    "a\"b", "x.log.gz", "caf\xc3\xa9", "\") next; %s @1 $1 \xff"};

/* clang-format off */
EIGHT(DEFINE_TEXT, 0) EIGHT(DEFINE_TEXT, 1)

int main(void)
{
    for (volatile long each = 0; each < 12; each++) {
        long turn = each;
        double quarter = (double)turn / 4;
        EIGHT(FIRE, 0) EIGHT(FIRE, 1) EIGHT(FIRE, 2)
        EIGHT(CALL_TEXT, 0) EIGHT(CALL_TEXT, 1)
    }
    return 0;
}
