/* A marker for assembly, whose operands are a string. Those of STAP_PROBE_ASM() can have no comma. The file
 * must have an ordinary marker too. */
#pragma once

#define MARKER_WITH_TEXT(provider, name, semaphore, operands)                                             \
    "990: nop\n.pushsection .note.stapsdt, \"?\", \"note\"\n.balign 4\n.4byte 8, 992f - 991f, 3\n.asciz " \
    "\"stapsdt\"\n"                                                                                       \
    "991: .8byte 990b, _.stapsdt.base, " #semaphore "\n.asciz \"" #provider "\"\n.asciz \"" #name         \
    "\"\n.asciz \"" operands "\"\n"                                                                       \
    "992: .balign 4\n.popsection\n"
