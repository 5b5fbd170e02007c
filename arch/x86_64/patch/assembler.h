/* x86-64 instructions by name, encoded by Zydis. A failure sticks, so callers check once at the end. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stdint.h>

#include "support/buffer.h"

struct assembler {
    struct buffer code;
    uint64_t origin; /* where the code will be */
    bool failed;
    struct encoding *memo; /* or NULL */
};

/* Remembers recent instructions. Most are the same at every site, and Zydis searches for each encoding. */
struct encoding *asm_new_memo(struct arena *arena);

/* An operand, with the segment prefix that it needs. */
struct argument {
    int64_t number;       /* an immediate, or a displacement */
    uint16_t base, index; /* each a ZydisRegister. The first is also a register by itself. */
    uint8_t type;         /* a ZydisOperandType */
    uint8_t scale, size;
    bool in_thread;
};

#define RAX asm_register(ZYDIS_REGISTER_RAX)
#define RSP asm_register(ZYDIS_REGISTER_RSP)

static inline struct argument asm_register(ZydisRegister name)
{
    return (struct argument){.type = ZYDIS_OPERAND_TYPE_REGISTER, .base = name};
}

static inline struct argument asm_immediate(int64_t value)
{
    return (struct argument){.type = ZYDIS_OPERAND_TYPE_IMMEDIATE, .number = value};
}

static inline struct argument asm_memory(ZydisRegister base, int64_t displacement, int size)
{
    return (struct argument){
        .type = ZYDIS_OPERAND_TYPE_MEMORY, .base = base, .number = displacement, .size = (uint8_t)size};
}

/* A field of the thread's block, through the gs base. */
static inline struct argument asm_thread(size_t offset, int size)
{
    return (struct argument){.type = ZYDIS_OPERAND_TYPE_MEMORY,
                             .number = (int64_t)offset,
                             .size = (uint8_t)size,
                             .in_thread = true};
}

void asm_emit(struct assembler *assembler, ZydisMnemonic mnemonic, const struct argument *arguments,
              size_t count);
#define ASM(assembler, mnemonic, ...)                                                      \
    asm_emit(assembler, ZYDIS_MNEMONIC_##mnemonic, (const struct argument[]){__VA_ARGS__}, \
             sizeof((const struct argument[]){__VA_ARGS__}) / sizeof(struct argument))

void asm_emit_locked(struct assembler *assembler, ZydisMnemonic mnemonic, struct argument argument);

uint64_t asm_here(const struct assembler *assembler);
/* A jump, call or conditional branch with a 32-bit distance. Returns a handle for asm_aim(). */
size_t asm_branch(struct assembler *assembler, ZydisMnemonic mnemonic, uint64_t target);
/* Loads an address within 2 GiB. Returns a handle for asm_aim(). */
size_t asm_address(struct assembler *assembler, ZydisRegister into, uint64_t target);
void asm_aim(struct assembler *assembler, size_t handle, uint64_t target);
/* Sets the 32-bit field at `field`, of the instruction that ends at `end`, to reach `target`. */
void asm_set_distance(struct assembler *assembler, size_t field, size_t end, uint64_t target);
