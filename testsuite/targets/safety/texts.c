/* Fires test:text with a string of each length up to LONGEST, and that length. Each is offered at several
 * distances from the end of a page, across it, and just before memory that cannot be read. */
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>

enum {
    PAGE = 4096,
    LONGEST = 150
};

static void offer(char *text, long length)
{
    for (long i = 0; i < length; i++)
        text[i] = (char)(i % 2 ? 1 : 0x80 + i % 100);
    text[length] = '\0';
    STAP_PROBE2(test, text, text, length);
    memset(text, 'x', (size_t)length + 1);
}

int main(void)
{
    char *pages = mmap(NULL, 3L * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 'x', 2L * PAGE);
    mprotect(pages + 2L * PAGE, PAGE, PROT_NONE);
    for (long length = 0; length <= LONGEST; length++) {
        for (long distance = 1; distance < 200; distance += distance > 9 && distance < 120 ? 37 : 1)
            offer(pages + PAGE - distance, length);
        offer(pages + 2L * PAGE - length - 1, length);
    }
    return 0;
}
