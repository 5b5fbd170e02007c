/* Calls a bare `ret` 10 times. It is the last function of .text, and ends GAP bytes before the next section.
 * DATA_MIB of unused data follow the code. */
#include <stdio.h>
#include <stdlib.h>

#ifndef GAP
#define GAP 0
#define DATA_MIB 1
#endif
#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)

char data[DATA_MIB << 20];

void last(void);

__asm__(".section .text.zz, \"ax\"; .p2align 4; .skip 15 - " TEXT(
    GAP) ", 0x90\n"
         ".type last, @function; last: .cfi_startproc; ret; .cfi_endproc; .size last, 1\n"
         ".text\n");

/* It can be the entry point, where the program is linked without the start-up files. */
__attribute__((force_align_arg_pointer)) int main(void)
{
    for (int i = 0; i < 10; i++)
        last();
    puts("unharmed");
    exit(0);
}
