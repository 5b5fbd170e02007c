/* A marker for code of our own that is linked into other programs. It is like those of <sys/sdt.h>, but its
 * site is wide enough for a jump. */
#pragma once

#include "arch/core.h"

/* A note of type 3 from "stapsdt" describes a marker. Readers
 * compare its second address with that of the section .stapsdt.base, to tell whether the file has been moved.
 */
#define MARKER_WITH_POINTER(provider, name, semaphore, pointer)                               \
    __asm__ volatile("1: " MARKER_SITE_CODE "\n"                                              \
                     ".pushsection .note.stapsdt, \"\", @note\n"                              \
                     ".balign 4\n"                                                            \
                     ".long 8, 3f - 2f, 3\n"                                                  \
                     ".asciz \"stapsdt\"\n"                                                   \
                     "2: .quad 1b, _.stapsdt.base, " #semaphore "\n"                          \
                     ".asciz \"" #provider "\", \"" #name "\", \"8@%0\"\n"                    \
                     "3: .balign 4\n"                                                         \
                     ".popsection\n"                                                          \
                     ".ifndef _.stapsdt.base\n"                                               \
                     ".pushsection .stapsdt.base, \"aG\", @progbits, .stapsdt.base, comdat\n" \
                     ".weak _.stapsdt.base\n"                                                 \
                     ".hidden _.stapsdt.base\n"                                               \
                     "_.stapsdt.base: .byte 0\n"                                              \
                     ".popsection\n"                                                          \
                     ".endif"                                                                 \
                     :                                                                        \
                     : "r"(pointer)                                                           \
                     : "memory")
