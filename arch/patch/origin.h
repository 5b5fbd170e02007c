/* Showing a signal's handler the place in the program's own code that a copy stands for, and getting back to
 * the copy when the handler returns. Part of the machine's Patching.
 *
 * That place may lie in the middle of a jump, where no thread can go on. So the handler does not return to
 * the C library's restorer, which would call sigreturn, but to a *return stub* in the trampolines. The stub
 * replaces the pc in the signal's frame with its copy, and then goes to the restorer. It needs no supervisor.
 *
 * An unwinder knows a signal's frame by the unwinding rules at the handler's return address, and the stub has
 * none. But those of the restorer also apply to the address just past its end, which is padding. A jump to
 * the stub there, the *gate*, serves as the return address.
 *
 * Where a jump replaces one whole instruction, a thread can go on at any of the program's addresses, and the
 * trampolines have no return stub. The supervisor then sends a handler that returns to the copy, only so that
 * the hit is not made twice. */
#pragma once

#include "arch/patch/trampoline.h"
#include "arch/threads.h"

struct origin {
    uint64_t pc, sp;     /* as the program would have had them */
    uint64_t restart;    /* where to go to try the instruction again, without another hit */
    uint64_t saved_word; /* the address at which the trampoline has saved a register, or 0 */
};

/* False unless the thread, which has faulted, is on its way through one of the program's instructions. */
bool origin_find(const struct trampolines *trampolines, const struct registers *registers,
                 struct origin *origin);
/* `saved` is what lies at its `saved_word`. */
void origin_apply(const struct origin *origin, uint64_t saved, struct registers *registers);

/* What is on top of the stack as a handler starts. */
struct handler_frame {
    uint64_t words[72];
};

uint64_t handler_frame_pc(const struct handler_frame *frame);
void handler_frame_set_pc(struct handler_frame *frame, uint64_t address);
uint64_t handler_frame_restorer(const struct handler_frame *frame);
/* Changes the frame, and the handler's registers. The registers can be stored without the frame, but not the
 * frame without them. */
void handler_frame_redirect(struct handler_frame *frame, struct registers *registers,
                            const struct origin *origin, uint64_t saved, uint64_t stub,
                            uint64_t return_address);
/* False if the restorer, at this address in the file, has no unwinding rules or no padding. */
bool origin_make_gate(const struct elf_file *file, uint64_t bias, uint64_t restorer, struct patch *gate);
