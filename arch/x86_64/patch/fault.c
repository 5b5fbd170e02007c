#include "arch/patch/fault.h"

#include <x86intrin.h>

#include "abi/inprocess/agent.h"
#include "arch/x86_64/patch/flow.h"
#include "arch/x86_64/threads/layout.h"

/* The load is followed by a nop, whose operand is where to go if it faults. */
bool fault_fail_load(const struct faulting_code *code, struct registers *registers)
{
    ZydisDecodedInstruction load;
    ZydisDecodedInstruction nop;
    if (!flow_decode(code->bytes, sizeof code->bytes, &load) ||
        !flow_decode(code->bytes + load.length, sizeof code->bytes - load.length, &nop) ||
        nop.mnemonic != ZYDIS_MNEMONIC_NOP || !flow_is_rip_relative(&nop))
        return false;
    REGISTER(registers, rip) += load.length + nop.length + (uint64_t)nop.raw.disp.value;
    return true;
}

/* That is a comparison through gs, and then a branch. */
bool fault_miss_block(const struct faulting_code *code, struct registers *registers)
{
    ZydisDecodedInstruction compare;
    ZydisDecodedInstruction branch;
    if (!flow_decode(code->bytes, sizeof code->bytes, &compare) || compare.mnemonic != ZYDIS_MNEMONIC_CMP ||
        !(compare.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS) ||
        (compare.raw.imm[0].value.u != AGENT_IDLE && compare.raw.imm[0].value.u != AGENT_BUSY) ||
        !flow_decode(code->bytes + compare.length, sizeof code->bytes - compare.length, &branch) ||
        branch.mnemonic != ZYDIS_MNEMONIC_JNZ)
        return false;
    REGISTER(registers, rip) += compare.length + branch.length + branch.raw.imm[0].value.u;
    return true;
}

/* Strict seccomp and PR_SET_TSC forbid it. */
bool fault_emulate_clock(const struct faulting_code *code, struct registers *registers)
{
    ZydisDecodedInstruction instruction;
    if (!flow_decode(code->bytes, sizeof code->bytes, &instruction) ||
        (instruction.mnemonic != ZYDIS_MNEMONIC_RDTSC && instruction.mnemonic != ZYDIS_MNEMONIC_RDTSCP))
        return false;
    uint64_t now = __rdtsc();
    REGISTER(registers, rax) = (uint32_t)now;
    REGISTER(registers, rdx) = now >> 32;
    REGISTER(registers, rip) += instruction.length;
    return true;
}
