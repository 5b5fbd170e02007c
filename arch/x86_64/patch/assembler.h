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
};

/* An operand, with the segment prefix that it needs. */
struct argument {
    ZydisEncoderOperand operand;
    bool in_thread;
};

#define RAX asm_register(ZYDIS_REGISTER_RAX)
#define RSP asm_register(ZYDIS_REGISTER_RSP)

struct argument asm_register(ZydisRegister name);
struct argument asm_immediate(int64_t value);
struct argument asm_memory(ZydisRegister base, int64_t displacement, int size);
/* A field of the thread's block, through the gs base. */
struct argument asm_thread(size_t offset, int size);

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
