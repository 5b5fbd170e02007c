#include "arch/x86_64/patch/site_code.h"

#include "abi/inprocess/agent.h"
#include "arch/patch/site.h"
#include "arch/x86_64/patch/entry_hook.h"
#include "arch/x86_64/registers.h"

/* What a site does rarely, with the handles of the instructions that lead there. */
struct detour {
    const struct planned_site *site;
    size_t if_nested, if_deferred, names; /* the last is 0 if nothing reads them */
    VECTOR(size_t) calls;                 /* one for each handler */
    uint64_t start, end;                  /* of the hit, between the saving and restoring of %rax */
};

#define FIELD(name) asm_thread(offsetof(struct agent_thread, name), sizeof(((struct agent_thread *)0)->name))
#define AL asm_register(ZYDIS_REGISTER_AL)
#define EAX asm_register(ZYDIS_REGISTER_EAX)

/* A hit steps over the red zone, and pushes %rax and perhaps the flags. */
static struct argument pushed_rax(const struct site_writer *writer)
{
    return asm_memory(ZYDIS_REGISTER_RSP, writer->keeps_flags ? WORD : 0, WORD);
}

/* From the trampoline's %rsp up to the site's. */
static int64_t stack_distance(const struct site_writer *writer)
{
    return RED_ZONE + (writer->keeps_flags ? 2 : 1) * WORD;
}

static ZydisRegister general_register(int number)
{
    return number == REGISTER_NONE ? ZYDIS_REGISTER_NONE
                                   : ZydisRegisterEncode(ZYDIS_REGCLASS_GPR64, (ZyanU8)number);
}

/* lahf and seto are many times faster than pushf and popf. The agent leaves the direction flag alone. */
void site_code_save_flags(struct assembler *assembler)
{
    ASM(assembler, PUSH, RAX);
    asm_emit(assembler, ZYDIS_MNEMONIC_LAHF, NULL, 0);
    ASM(assembler, SETO, AL);
    ASM(assembler, PUSH, RAX);
}

void site_code_restore_flags(struct assembler *assembler)
{
    ASM(assembler, POP, RAX);
    ASM(assembler, ADD, AL, asm_immediate(INT8_MAX)); /* overflows if %al is 1 */
    asm_emit(assembler, ZYDIS_MNEMONIC_SAHF, NULL, 0);
    ASM(assembler, POP, RAX);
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

static void load_register(const struct site_writer *writer, const struct operand *operand)
{
    struct assembler *assembler = writer->assembler;
    static const ZydisRegister PARTS[] = {
        [1] = ZYDIS_REGISTER_AL, [2] = ZYDIS_REGISTER_AX, [4] = ZYDIS_REGISTER_EAX};
    if (operand->kind == OPERAND_VECTOR)
        ASM(assembler, MOVQ, RAX,
            asm_register(ZydisRegisterEncode(ZYDIS_REGCLASS_XMM, (ZyanU8)operand->base)));
    else if (operand->base == REGISTER_RSP)
        ASM(assembler, LEA, RAX, asm_memory(ZYDIS_REGISTER_RSP, stack_distance(writer), WORD));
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
        source.number += stack_distance(writer);
    if (operand->index != REGISTER_NONE) {
        source.index = general_register(operand->index);
        source.scale = (ZyanU8)operand->scale;
    } else if (operand->base == REGISTER_NONE && operand->in_file) {
        asm_address(assembler, ZYDIS_REGISTER_RAX, writer->placement->bias + (uint64_t)operand->number);
        source = asm_memory(ZYDIS_REGISTER_RAX, 0, operand->size);
    }
    uint64_t address = asm_here(assembler);
    load_extended(assembler, operand, source);
    vector_push(writer->arena, &writer->trampolines->loads,
                (struct operand_load){address, asm_here(assembler), number});
}

static void store_operand(const struct site_writer *writer, const struct operand *operand, unsigned number)
{
    struct assembler *assembler = writer->assembler;
    struct argument value = RAX;
    if (operand->base == REGISTER_RAX || operand->index == REGISTER_RAX)
        ASM(assembler, MOV, RAX, pushed_rax(writer));
    if (operand->kind == OPERAND_CONSTANT && operand->in_file)
        asm_address(assembler, ZYDIS_REGISTER_RAX, writer->placement->bias + (uint64_t)operand->number);
    else if (operand->kind == OPERAND_CONSTANT)
        ASM(assembler, MOV, RAX, asm_immediate(operand_extend(operand, operand->number)));
    else if (operand->kind == OPERAND_MEMORY)
        load_memory(writer, operand, number);
    else if (operand->kind == OPERAND_REGISTER && operand->size == WORD && operand->base != REGISTER_RSP &&
             !operand->is_high_byte)
        value = asm_register(general_register(operand->base));
    else
        load_register(writer, operand);
    ASM(assembler, MOV, asm_thread(offsetof(struct context, operands) + (size_t)number * WORD, WORD), value);
}

/* Returns whether any can be bad. Between hits, none is marked so. */
static bool store_operands(const struct site_writer *writer, const struct planned_site *site)
{
    struct site_operands operands = site_operands(writer->plan, writer->placement, site);
    if (operands.bad)
        ASM(writer->assembler, MOV, FIELD(context.bad_operands), asm_immediate((int64_t)operands.bad));
    for (unsigned i = 0; i < MAX_OPERANDS; i++)
        if (operands.items[i].kind != OPERAND_UNREADABLE)
            store_operand(writer, &operands.items[i], i);
    return operands.can_be_bad;
}

static const ZydisRegister SAVED_REGISTERS[] = {
    [SAVED_R15] = ZYDIS_REGISTER_R15, [SAVED_R14] = ZYDIS_REGISTER_R14, [SAVED_R13] = ZYDIS_REGISTER_R13,
    [SAVED_R12] = ZYDIS_REGISTER_R12, [SAVED_RBP] = ZYDIS_REGISTER_RBP, [SAVED_RBX] = ZYDIS_REGISTER_RBX,
    [SAVED_R11] = ZYDIS_REGISTER_R11, [SAVED_R10] = ZYDIS_REGISTER_R10, [SAVED_R9] = ZYDIS_REGISTER_R9,
    [SAVED_R8] = ZYDIS_REGISTER_R8,   [SAVED_RAX] = ZYDIS_REGISTER_RAX, [SAVED_RCX] = ZYDIS_REGISTER_RCX,
    [SAVED_RDX] = ZYDIS_REGISTER_RDX, [SAVED_RSI] = ZYDIS_REGISTER_RSI, [SAVED_RDI] = ZYDIS_REGISTER_RDI,
};

static struct argument register_place(size_t number)
{
    return asm_thread(CONTEXT_BYTES + number * WORD, WORD);
}

/* Puts the saved status flags in %rax, as pushf would give them. */
static void load_flags(struct assembler *assembler)
{
    enum {
        OVERFLOW_BIT = 11
    };
    ASM(assembler, MOVZX, EAX, asm_memory(ZYDIS_REGISTER_RSP, 0, 1));
    ASM(assembler, SHL, EAX, asm_immediate(OVERFLOW_BIT));
    ASM(assembler, MOV, AL, asm_memory(ZYDIS_REGISTER_RSP, 1, 1));
}

static void store_registers(const struct site_writer *writer, const struct planned_site *site)
{
    struct assembler *assembler = writer->assembler;
    for (size_t i = 0; i <= SAVED_RSP; i++) {
        if (!site_wants_register(site, i) || i == SAVED_ORIG_RAX || i == SAVED_CS)
            continue;
        if (i == SAVED_RAX)
            ASM(assembler, MOV, RAX, pushed_rax(writer));
        else if (i == SAVED_RSP)
            ASM(assembler, LEA, RAX, asm_memory(ZYDIS_REGISTER_RSP, stack_distance(writer), WORD));
        else if (i == SAVED_RIP)
            asm_address(assembler, ZYDIS_REGISTER_RAX, writer->placement->bias + site->address);
        else if (i == SAVED_FLAGS)
            load_flags(assembler);
        ASM(assembler, MOV, register_place(i),
            i < COUNT_OF(SAVED_REGISTERS) ? asm_register(SAVED_REGISTERS[i]) : RAX);
    }
}

static void reload_registers(const struct site_writer *writer, const struct planned_site *site)
{
    struct assembler *assembler = writer->assembler;
    for (size_t i = 0; i < COUNT_OF(SAVED_REGISTERS); i++) {
        if (!site_wants_register(site, i))
            continue;
        ASM(assembler, MOV, asm_register(SAVED_REGISTERS[i]), register_place(i));
        if (i == SAVED_RAX)
            ASM(assembler, MOV, pushed_rax(writer), RAX);
    }
}

static uint64_t handler_address(const struct site_writer *writer, const char *name)
{
    const struct bundle_symbol *handler = map_get(&writer->handlers, name);
    writer->assembler->failed |= !handler;
    return writer->placement->agent_address + (handler ? handler->offset : 0);
}

/* A handler takes no argument, and keeps every register but %rax and the status flags. */
static void call_handlers(const struct site_writer *writer, struct detour *detour)
{
    struct assembler *assembler = writer->assembler;
    const struct planned_site *site = detour->site;
    ASM(assembler, MOV, FIELD(target_stack), RSP);
    ASM(assembler, MOV, RSP, FIELD(self));
    for (size_t i = 0; i < site->handlers.count; i++) {
        ASM(assembler, CALL, asm_memory(ZYDIS_REGISTER_RIP, 0, WORD));
        vector_push(writer->arena, &detour->calls, assembler->code.length);
    }
    ASM(assembler, MOV, RSP, FIELD(target_stack));
}

/* `active` is set before the liveness word is read. So once the supervisor has cleared that word, a thread
 * that it finds inactive will never run a handler again. The word is this run's own, and not the one that the
 * thread names, which a later run may have replaced. */
static void emit_hit(struct site_writer *writer, const struct planned_site *site)
{
    struct assembler *assembler = writer->assembler;
    struct detour detour = {.site = site};
    uint64_t later = asm_here(assembler);
    writer->keeps_flags = site_wants_register(site, SAVED_FLAGS) ||
                          !(room_find(&writer->plan->moves, site->address)->flags & MOVE_FLAGS_DEAD);
    ASM(assembler, LEA, RSP, asm_memory(ZYDIS_REGISTER_RSP, -RED_ZONE, WORD));
    if (writer->keeps_flags)
        site_code_save_flags(assembler);
    else
        ASM(assembler, PUSH, RAX);
    detour.start = asm_here(assembler);
    ASM(assembler, CMP, FIELD(active), asm_immediate(AGENT_IDLE));
    detour.if_nested = asm_branch(assembler, ZYDIS_MNEMONIC_JNZ, later);
    ASM(assembler, MOV, FIELD(active), asm_immediate(AGENT_BUSY));
    ASM(assembler, MOV, RAX, asm_immediate((int64_t)writer->placement->alive));
    ASM(assembler, TEST, asm_memory(ZYDIS_REGISTER_RAX, 0, sizeof(uint32_t)),
        asm_immediate(AGENT_ALIVE_MASK));
    size_t if_dead = asm_branch(assembler, ZYDIS_MNEMONIC_JZ, later);
    if (!(writer->placement->needs & NEEDS_NO_SITE)) {
        detour.names = asm_address(assembler, ZYDIS_REGISTER_RAX, later);
        ASM(assembler, MOV, asm_thread(offsetof(struct context, site), WORD), RAX);
    }
    bool can_be_bad = store_operands(writer, site);
    store_registers(writer, site);
    call_handlers(writer, &detour);
    if (can_be_bad)
        ASM(assembler, MOV, FIELD(context.bad_operands), asm_immediate(0));
    if (site->operands >> WRITES_REGISTERS_BIT & 1)
        reload_registers(writer, site);

    asm_aim(assembler, if_dead, asm_here(assembler));
    ASM(assembler, MOV, FIELD(active), asm_immediate(AGENT_IDLE));
    ASM(assembler, CMP, FIELD(deferred), asm_immediate(0));
    detour.if_deferred = asm_branch(assembler, ZYDIS_MNEMONIC_JNZ, later);
    detour.end = asm_here(assembler);
    if (writer->keeps_flags)
        site_code_restore_flags(assembler);
    else
        ASM(assembler, POP, RAX);
    ASM(assembler, LEA, RSP, asm_memory(ZYDIS_REGISTER_RSP, RED_ZONE, WORD));
    vector_push(writer->arena, &writer->detours, detour);
}

void site_code_emit_detours(struct site_writer *writer)
{
    struct assembler *assembler = writer->assembler;
    vector_each(detour, &writer->detours) {
        asm_aim(assembler, detour->if_deferred, asm_here(assembler));
        ASM(assembler, CALL, FIELD(finish));
        asm_branch(assembler, ZYDIS_MNEMONIC_JMP, detour->end);

        asm_aim(assembler, detour->if_nested, asm_here(assembler));
        ASM(assembler, CMP, FIELD(active), asm_immediate(AGENT_BUSY));
        size_t if_foreign = asm_branch(assembler, ZYDIS_MNEMONIC_JNZ, asm_here(assembler));
        if (detour->site->marker) {
            ASM(assembler, MOV, RAX, FIELD(reentries));
            asm_emit_locked(assembler, ZYDIS_MNEMONIC_INC, asm_memory(ZYDIS_REGISTER_RAX, 0, WORD));
        }
        asm_branch(assembler, ZYDIS_MNEMONIC_JMP, detour->end);

        asm_aim(assembler, if_foreign, asm_here(assembler));
        ASM(assembler, MOV, RAX, asm_immediate((int64_t)writer->placement->process));
        ASM(assembler, CALL, asm_memory(ZYDIS_REGISTER_RAX, offsetof(struct agent_process, borrow), WORD));
        asm_branch(assembler, ZYDIS_MNEMONIC_JNZ, detour->start);
        asm_branch(assembler, ZYDIS_MNEMONIC_JMP, detour->end);

        buffer_align(&assembler->code, WORD);
        for (size_t i = 0; i < detour->calls.count; i++) {
            uint64_t address = handler_address(writer, detour->site->handlers.items[i]);
            asm_aim(assembler, detour->calls.items[i], asm_here(assembler));
            buffer_append(&assembler->code, &address, sizeof address);
        }
        if (detour->names) {
            marker_add_signature(&assembler->code, detour->site->marker);
            asm_aim(assembler, detour->names, asm_here(assembler));
            marker_add_names(&assembler->code, detour->site->marker);
        }
    }
    writer->detours.count = 0;
    entry_hook_emit_detours(writer);
}

void site_code_emit(struct site_writer *writer, const struct planned_site *site)
{
    if (site->entry_hook)
        entry_hook_emit(writer, site->entry_hook);
    else
        emit_hit(writer, site);
}
