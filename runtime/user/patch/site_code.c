#include "runtime/user/patch/site_code.h"

#include "bundle/agent_abi.h"
#include "probes/debuginfo/operand.h"

enum {
    RED_ZONE = 128,
    WORD = 8,
    SAVED_RAX = WORD,                 /* above the saved flags */
    SITE_STACK = RED_ZONE + 2 * WORD, /* from the trampoline's %rsp up to the site's */
};

#define FIELD(name) asm_thread(offsetof(struct agent_thread, name), sizeof(((struct agent_thread *)0)->name))
#define AL asm_register(ZYDIS_REGISTER_AL)
#define EAX asm_register(ZYDIS_REGISTER_EAX)

static ZydisRegister general_register(int number)
{
    return number == REGISTER_NONE ? ZYDIS_REGISTER_NONE
                                   : ZydisRegisterEncode(ZYDIS_REGCLASS_GPR64, (ZyanU8)number);
}

/* lahf and seto are many times faster than pushf and popf. The agent leaves the direction flag alone. */
static void save_state(struct assembler *assembler)
{
    ASM(assembler, LEA, RSP, asm_memory(ZYDIS_REGISTER_RSP, -RED_ZONE, WORD));
    ASM(assembler, PUSH, RAX);
    asm_emit(assembler, ZYDIS_MNEMONIC_LAHF, NULL, 0);
    ASM(assembler, SETO, AL);
    ASM(assembler, PUSH, RAX);
}

static void restore_state(struct assembler *assembler)
{
    ASM(assembler, POP, RAX);
    ASM(assembler, ADD, AL, asm_immediate(INT8_MAX)); /* overflows if %al is 1 */
    asm_emit(assembler, ZYDIS_MNEMONIC_SAHF, NULL, 0);
    ASM(assembler, POP, RAX);
    ASM(assembler, LEA, RSP, asm_memory(ZYDIS_REGISTER_RSP, RED_ZONE, WORD));
}

/* Loads %rax from a register's low bytes, or from memory, at the operand's size and sign. */
static void load_extended(struct assembler *assembler, const struct operand *operand, struct argument source)
{
    if (operand->size == WORD)
        ASM(assembler, MOV, RAX, source);
    else if (operand->size == 4 && operand->is_signed)
        ASM(assembler, MOVSXD, RAX, source);
    else if (operand->size == 4)
        ASM(assembler, MOV, EAX, source);
    else if (operand->is_signed)
        ASM(assembler, MOVSX, RAX, source);
    else
        ASM(assembler, MOVZX, EAX, source);
}

static void load_register(struct assembler *assembler, const struct operand *operand)
{
    static const ZydisRegister PARTS[] = {
        [1] = ZYDIS_REGISTER_AL, [2] = ZYDIS_REGISTER_AX, [4] = ZYDIS_REGISTER_EAX};
    if (operand->kind == OPERAND_VECTOR)
        ASM(assembler, MOVQ, RAX,
            asm_register(ZydisRegisterEncode(ZYDIS_REGCLASS_XMM, (ZyanU8)operand->base)));
    else if (operand->base == REGISTER_RSP)
        ASM(assembler, LEA, RAX, asm_memory(ZYDIS_REGISTER_RSP, SITE_STACK, WORD));
    else if (operand->base != REGISTER_RAX)
        ASM(assembler, MOV, RAX, asm_register(general_register(operand->base)));
    if (operand->is_high_byte)
        ASM(assembler, SHR, RAX, asm_immediate(8));
    if (operand->size < WORD)
        load_extended(assembler, operand, asm_register(PARTS[operand->size]));
}

static void load_memory(const struct site_writer *writer, const struct operand *operand, unsigned number)
{
    struct assembler *assembler = writer->assembler;
    struct argument source = asm_memory(general_register(operand->base), operand->number, operand->size);
    if (operand->base == REGISTER_RSP)
        source.operand.mem.displacement += SITE_STACK;
    if (operand->index != REGISTER_NONE) {
        source.operand.mem.index = general_register(operand->index);
        source.operand.mem.scale = (ZyanU8)operand->scale;
    } else if (operand->base == REGISTER_NONE && operand->in_file) {
        asm_address(assembler, ZYDIS_REGISTER_RAX, writer->placement->bias + (uint64_t)operand->number);
        source = asm_memory(ZYDIS_REGISTER_RAX, 0, operand->size);
    }
    uint64_t address = asm_here(assembler);
    load_extended(assembler, operand, source);
    vector_push(writer->arena, &writer->trampolines->loads,
                (struct operand_load){address, asm_here(assembler), number});
}

static struct operand operand_of(const struct site_writer *writer, const struct planned_site *site,
                                 unsigned number)
{
    if (site->marker)
        return marker_operand(writer->plan->file, site->marker, number);
    return (struct operand){.kind = OPERAND_REGISTER,
                            .size = WORD,
                            .base = number ? REGISTER_RSI : REGISTER_RDI,
                            .index = REGISTER_NONE};
}

static void store_operands(const struct site_writer *writer, const struct planned_site *site)
{
    struct assembler *assembler = writer->assembler;
    struct operand operands[MAX_OPERANDS] = {0};
    int64_t bad = 0;
    for (unsigned i = 0; i < MAX_OPERANDS; i++) {
        if (site->operands >> i & 1)
            operands[i] = operand_of(writer, site, i);
        bad |= (int64_t)(operands[i].kind == OPERAND_UNREADABLE) << i;
    }
    ASM(assembler, MOV, FIELD(context.bad_operands), asm_immediate(bad));
    for (unsigned i = 0; i < MAX_OPERANDS; i++) {
        const struct operand *operand = &operands[i];
        if (operand->kind == OPERAND_UNREADABLE)
            continue;
        if (operand->base == REGISTER_RAX || operand->index == REGISTER_RAX)
            ASM(assembler, MOV, RAX, asm_memory(ZYDIS_REGISTER_RSP, SAVED_RAX, WORD));
        if (operand->kind == OPERAND_CONSTANT && operand->in_file)
            asm_address(assembler, ZYDIS_REGISTER_RAX, writer->placement->bias + (uint64_t)operand->number);
        else if (operand->kind == OPERAND_CONSTANT)
            ASM(assembler, MOV, RAX, asm_immediate(operand_extend(operand, operand->number)));
        else if (operand->kind == OPERAND_MEMORY)
            load_memory(writer, operand, i);
        else
            load_register(assembler, operand);
        ASM(assembler, MOV, asm_thread(offsetof(struct context, operands) + (size_t)i * WORD, WORD), RAX);
    }
}

static void call_handlers(const struct site_writer *writer, const struct planned_site *site)
{
    struct assembler *assembler = writer->assembler;
    vector_each(name, &site->handlers) {
        const struct bundle_symbol *handler = image_symbol(writer->placement->agent, *name);
        assembler->failed |= !handler;
        ASM(assembler, MOV, RAX,
            asm_immediate((int64_t)(writer->placement->agent_address + (handler ? handler->offset : 0))));
        ASM(assembler, CALL, FIELD(call));
    }
}

/* `active` is set before the liveness word is read. So once the supervisor has cleared that word, a thread
 * that it finds inactive will never run a handler again. */
static void emit_hit(const struct site_writer *writer, const struct planned_site *site)
{
    struct assembler *assembler = writer->assembler;
    uint64_t later = asm_here(assembler);
    save_state(assembler);
    ASM(assembler, CMP, FIELD(active), asm_immediate(0));
    size_t if_nested = asm_branch(assembler, ZYDIS_MNEMONIC_JNZ, later);
    ASM(assembler, MOV, FIELD(active), asm_immediate(1));
    ASM(assembler, MOV, RAX, FIELD(alive));
    ASM(assembler, TEST, asm_memory(ZYDIS_REGISTER_RAX, 0, sizeof(uint32_t)),
        asm_immediate(AGENT_ALIVE_MASK));
    size_t if_dead = asm_branch(assembler, ZYDIS_MNEMONIC_JZ, later);
    size_t names = asm_address(assembler, ZYDIS_REGISTER_RAX, later);
    ASM(assembler, MOV, asm_thread(offsetof(struct context, site), WORD), RAX);
    store_operands(writer, site);
    call_handlers(writer, site);

    asm_aim(assembler, if_dead, asm_here(assembler));
    ASM(assembler, MOV, FIELD(active), asm_immediate(0));
    ASM(assembler, CMP, FIELD(deferred), asm_immediate(0));
    size_t if_calm = asm_branch(assembler, ZYDIS_MNEMONIC_JZ, later);
    ASM(assembler, CALL, FIELD(release_signals));
    size_t released = asm_branch(assembler, ZYDIS_MNEMONIC_JMP, later);

    buffer_align(&assembler->code, WORD);
    asm_aim(assembler, names, asm_here(assembler));
    marker_add_names(&assembler->code, site->marker);

    asm_aim(assembler, if_nested, asm_here(assembler));
    if (site->marker) {
        ASM(assembler, MOV, RAX, FIELD(reentries));
        asm_emit_locked(assembler, ZYDIS_MNEMONIC_INC, asm_memory(ZYDIS_REGISTER_RAX, 0, WORD));
    }
    asm_aim(assembler, if_calm, asm_here(assembler));
    asm_aim(assembler, released, asm_here(assembler));
    restore_state(assembler);
}

/* At a function's entry, only the argument registers hold anything, and seven pushes align the stack. */
static void emit_repair(const struct site_writer *writer, const struct repair *repair)
{
    static const ZydisRegister KEPT[] = {ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX,
                                         ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_R9,
                                         ZYDIS_REGISTER_RAX};
    struct assembler *assembler = writer->assembler;
    for (size_t i = 0; i < COUNT_OF(KEPT); i++)
        ASM(assembler, PUSH, asm_register(KEPT[i]));
    asm_address(assembler, ZYDIS_REGISTER_RAX, writer->placement->bias + repair->variable);
    ASM(assembler, MOV, RAX, asm_memory(ZYDIS_REGISTER_RAX, 0, WORD));
    for (size_t i = 0; i < MAX_REPAIR_CALLS; i++) {
        ASM(assembler, MOV, asm_register(ZYDIS_REGISTER_RDI), RAX);
        asm_branch(assembler, ZYDIS_MNEMONIC_CALL, writer->placement->bias + repair->calls[i]);
    }
    for (size_t i = COUNT_OF(KEPT); i-- > 0;)
        ASM(assembler, POP, asm_register(KEPT[i]));
}

void site_code_emit(const struct site_writer *writer, const struct planned_site *site)
{
    if (site->repair.address)
        emit_repair(writer, &site->repair);
    else
        emit_hit(writer, site);
}
