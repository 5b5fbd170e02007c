/* Markers whose notes are wrong. It prints whether its own code has been changed where a semaphore is said to
 * be. */
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <sys/sdt.h>

__asm__(".pushsection .text\n"
        "test_misplaced_semaphore: .short 0\n"
        ".set test_unreadable_semaphore, 0\n"
        ".popsection");
extern const volatile unsigned short test_misplaced_semaphore;

int main(void)
{
    __asm__ volatile(STAP_PROBE_ASM(test, misplaced, ));
    /* clang-format off */
    __asm__ volatile(STAP_PROBE_ASM(test, unreadable, 8@$7 8@$1f 8@(%) 8@0x100000000 : 8@$7));
    /* clang-format on */
    puts(test_misplaced_semaphore ? "changed" : "intact");
    return 0;
}
