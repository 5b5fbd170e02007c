#include <sys/ucontext.h>

#include "arch/threads.h"

/* A frame is known by what the kernel stores beside the flags of 64-bit code: the selectors %cs and %ss. */
#define FRAME_SELECTORS UINT64_C(0x002b000000000033)

bool signal_frame_find(const uint64_t *words, size_t count, size_t *next, struct signal_frame *frame)
{
    for (size_t at = *next; at + REG_CSGSFS < count; at++) {
        if (words[at + REG_CSGSFS] == FRAME_SELECTORS) {
            *frame = (struct signal_frame){at + REG_RIP, words[at + REG_RSP],
                                           at - 1 - offsetof(ucontext_t, uc_mcontext.gregs) / sizeof *words};
            *next = at + 1;
            return true;
        }
    }
    return false;
}
