#include "arch/patch/origin.h"

#include <string.h>
#include <sys/ucontext.h>

#include "arch/x86_64/patch/flow.h"
#include "arch/x86_64/patch/return_stub.h"
#include "arch/x86_64/threads/layout.h"

enum {
    WORD = sizeof(uint64_t),
    /* A frame is the handler's return address, and then a ucontext_t. */
    FRAME_REGISTERS = 1 + offsetof(ucontext_t, uc_mcontext.gregs) / WORD,
    PUSH_RAX_OPCODE = 0x50,
    STORE_OPCODE = 0xc7,
};

_Static_assert((FRAME_REGISTERS + REG_RIP + 1) * sizeof(uint64_t) <= sizeof(struct handler_frame),
               "the frame must reach the pc");

/* Undoes one of the steps with which a hit, an emulated call or a dispatch starts. False for any other. */
static bool undo_step(const ZydisDecodedInstruction *step, uint64_t *depth, uint64_t *saved_depth)
{
    switch (step->mnemonic) {
    case ZYDIS_MNEMONIC_LEA:
        *depth -= (uint64_t)step->raw.disp.value;
        return step->raw.disp.value == -RED_ZONE_BYTES;
    case ZYDIS_MNEMONIC_PUSH:
        *depth += WORD;
        if (step->opcode == PUSH_RAX_OPCODE && !*saved_depth)
            *saved_depth = *depth;
        return true;
    case ZYDIS_MNEMONIC_MOV:
        return step->opcode == STORE_OPCODE && !(step->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS);
    case ZYDIS_MNEMONIC_LAHF:
    case ZYDIS_MNEMONIC_SETO:
        return *saved_depth;
    default:
        return false;
    }
}

bool origin_find(const struct trampolines *trampolines, const struct registers *registers,
                 struct origin *origin)
{
    uint64_t pc = registers_pc(registers);
    const struct counterpart *start = counterpart_before(&trampolines->outward, pc);
    if (pc - trampolines->address >= trampolines->code.size || !start || start->from < trampolines->address)
        return false;
    uint64_t depth = 0;
    uint64_t saved_depth = 0;
    ZydisDecodedInstruction step;
    for (uint64_t at = start->from; at < pc; at += step.length)
        if (!flow_decode((const uint8_t *)trampolines->code.bytes + (at - trampolines->address), pc - at,
                         &step) ||
            !undo_step(&step, &depth, &saved_depth))
            return false;
    uint64_t sp = registers_sp(registers) + depth;
    *origin = (struct origin){start->to, sp, start->from, saved_depth ? sp - saved_depth : 0};
    return true;
}

void origin_apply(const struct origin *origin, uint64_t saved, struct registers *registers)
{
    REGISTER(registers, rip) = origin->pc;
    REGISTER(registers, rsp) = origin->sp;
    if (origin->saved_word)
        REGISTER(registers, rax) = saved;
}

uint64_t handler_frame_pc(const struct handler_frame *frame)
{
    return frame->words[FRAME_REGISTERS + REG_RIP];
}

void handler_frame_set_pc(struct handler_frame *frame, uint64_t address)
{
    frame->words[FRAME_REGISTERS + REG_RIP] = address;
}

uint64_t handler_frame_restorer(const struct handler_frame *frame)
{
    return frame->words[0];
}

void handler_frame_redirect(struct handler_frame *frame, struct registers *registers,
                            const struct origin *origin, uint64_t saved, uint64_t stub,
                            uint64_t return_address)
{
    REGISTER(registers, rbx) = stub;
    REGISTER(registers, r12) = origin->pc;
    REGISTER(registers, r13) = origin->restart;
    REGISTER(registers, r15) = handler_frame_restorer(frame);
    frame->words[0] = return_address;
    handler_frame_set_pc(frame, origin->pc);
    frame->words[FRAME_REGISTERS + REG_RSP] = origin->sp;
    if (origin->saved_word)
        frame->words[FRAME_REGISTERS + REG_RAX] = saved;
}

bool origin_make_gate(const struct elf_file *file, uint64_t bias, uint64_t restorer, struct patch *gate)
{
    struct frame frame;
    struct frame other;
    struct instruction padding;
    struct assembler jump = {0};
    /* An unwinder looks up the address before a return address, so a restorer's rules start early. */
    if (!frame_find(file, restorer - 1, &frame) || frame.end <= restorer ||
        frame_find(file, frame.end, &other) || !flow_read(file, frame.end, &padding) ||
        padding.kind != INSTRUCTION_PADDING)
        return false;
    ASM(&jump, JMP, asm_register(ZYDIS_REGISTER_RBX));
    *gate = (struct patch){.address = bias + frame.end, .size = (uint8_t)jump.code.length};
    bool fits = !jump.failed && gate->size <= padding.length;
    if (fits) {
        memcpy(gate->before, padding.bytes, gate->size);
        memcpy(gate->after, jump.code.bytes, gate->size);
    }
    buffer_free(&jump.code);
    return fits;
}

/* Its table has two distances from the table's start for each way inward, and ends with a zero. */
void return_stub_emit(struct assembler *assembler, struct trampolines *trampolines)
{
    struct argument pc =
        asm_memory(ZYDIS_REGISTER_RSP, (int64_t)(FRAME_REGISTERS - 1 + REG_RIP) * WORD, WORD);
    struct argument table = asm_register(ZYDIS_REGISTER_RDI);
    struct argument entry = asm_register(ZYDIS_REGISTER_RSI);
    uint64_t later = asm_here(assembler);
    trampolines->return_stub = asm_here(assembler);
    ASM(assembler, MOV, RAX, asm_register(ZYDIS_REGISTER_R13));
    ASM(assembler, CMP, pc, asm_register(ZYDIS_REGISTER_R12));
    size_t if_unchanged = asm_branch(assembler, ZYDIS_MNEMONIC_JZ, later);
    size_t to_table = asm_address(assembler, ZYDIS_REGISTER_RDI, later);
    ASM(assembler, MOV, entry, table);

    uint64_t search = asm_here(assembler);
    ASM(assembler, MOVSXD, RAX, asm_memory(ZYDIS_REGISTER_RSI, 0, sizeof(int32_t)));
    ASM(assembler, TEST, RAX, RAX);
    size_t if_absent = asm_branch(assembler, ZYDIS_MNEMONIC_JZ, later);
    ASM(assembler, ADD, entry, asm_immediate(2 * sizeof(int32_t)));
    ASM(assembler, ADD, RAX, table);
    ASM(assembler, CMP, RAX, pc);
    asm_branch(assembler, ZYDIS_MNEMONIC_JNZ, search);
    ASM(assembler, MOVSXD, RAX, asm_memory(ZYDIS_REGISTER_RSI, -(int64_t)sizeof(int32_t), sizeof(int32_t)));
    ASM(assembler, ADD, RAX, table);

    asm_aim(assembler, if_unchanged, asm_here(assembler));
    ASM(assembler, MOV, pc, RAX);
    asm_aim(assembler, if_absent, asm_here(assembler));
    ASM(assembler, JMP, asm_register(ZYDIS_REGISTER_R15));

    buffer_align(&assembler->code, sizeof(int32_t));
    uint64_t start = asm_here(assembler);
    asm_aim(assembler, to_table, start);
    vector_each(way, &trampolines->inward) {
        int32_t distances[] = {(int32_t)(way->from - start), (int32_t)(way->to - start)};
        buffer_append(&assembler->code, distances, sizeof distances);
    }
    buffer_append(&assembler->code, &(int32_t){0}, sizeof(int32_t));
}
