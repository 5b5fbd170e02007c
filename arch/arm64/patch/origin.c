/* Each step of a trampoline that can fault on the program's behalf is the first after a counterpart, so the
 * registers are always the program's. There is no return stub. */
#include "arch/patch/origin.h"

#include "arch/arm64/threads/layout.h"

enum {
    FRAME_PC = FRAME_X0 + SAVED_PROGRAM_COUNTER
};

_Static_assert(FRAME_PC < sizeof(struct handler_frame) / sizeof(uint64_t), "the frame must reach the pc");

bool origin_find(const struct trampolines *trampolines, const struct registers *registers,
                 struct origin *origin)
{
    uint64_t pc = registers_pc(registers);
    *origin = (struct origin){
        .pc = counterpart_of(&trampolines->outward, pc), .sp = registers_sp(registers), .restart = pc};
    return origin->pc;
}

void origin_apply(const struct origin *origin, uint64_t saved, struct registers *registers)
{
    (void)saved;
    registers_set_pc(registers, origin->pc);
}

uint64_t handler_frame_pc(const struct handler_frame *frame)
{
    return frame->words[FRAME_PC];
}

void handler_frame_set_pc(struct handler_frame *frame, uint64_t address)
{
    frame->words[FRAME_PC] = address;
}

uint64_t handler_frame_restorer(const struct handler_frame *frame)
{
    (void)frame;
    return 0;
}

void handler_frame_redirect(struct handler_frame *frame, struct registers *registers,
                            const struct origin *origin, uint64_t saved, uint64_t stub,
                            uint64_t return_address)
{
    (void)registers, (void)saved, (void)stub, (void)return_address;
    handler_frame_set_pc(frame, origin->pc);
}

bool origin_make_gate(const struct elf_file *file, uint64_t bias, uint64_t restorer, struct patch *gate)
{
    (void)file, (void)bias, (void)restorer, (void)gate;
    return false;
}
