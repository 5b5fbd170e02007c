/* A function's instructions, and every way in which control can arrive at each. x86-64 only.
 *
 * A patch may cover several instructions, so nothing may enter between them. The analysis errs on the side of
 * seeing entries that are not there. */
#pragma once

#include <Zydis/Zydis.h>

#include "debuginfo/code/frames.h"

enum {
    FUNCTION_ALIGNMENT = 16
};

enum instruction_kind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_PADDING, /* a nop */
    INSTRUCTION_BRANCH,  /* direct and conditional */
    INSTRUCTION_JUMP,    /* direct */
    INSTRUCTION_CALL,
    INSTRUCTION_LEAVE,  /* a return or an indirect jump */
    INSTRUCTION_PINNED, /* moves only if it is a site, and then alone */
};

enum entry_kind {
    ENTRY_NONE,
    ENTRY_DIRECT,   /* only from branches of the same function, which can be pointed elsewhere */
    ENTRY_INDIRECT, /* from the function's own indirect jumps too */
    ENTRY_FIXED,
};

enum cover {
    COVER_NONE,
    COVER_START, /* the first instruction of a window */
    COVER_INSIDE,
};

/* A large library has millions, so it is packed. */
struct instruction {
    uint64_t address;
    uint64_t target; /* of a direct branch or a %rip-relative operand */
    const uint8_t *bytes;
    uint16_t mnemonic; /* a ZydisMnemonic */
    uint8_t length;
    uint8_t field : 4, field_size : 4; /* where the distance to `target` is encoded */
    uint8_t kind : 4;
    uint8_t operand_byte : 4; /* where the ModRM byte is */
    uint8_t entry, cover;
    bool uses_stack_pointer : 1; /* an indirect call or jump does, in its operand */
    bool may_fault : 1;
    bool tests_flags : 1; /* any of the status flags */
    bool is_far : 1;
    bool awaits_preemption : 1; /* it lies in a loop that only a signal can interrupt */
    bool is_site : 1;
    bool is_optional : 1; /* it starts a window that is there only to be overlapped */
    bool is_reserved : 1; /* its bytes hold a jump for another window */
};

struct function_flow {
    struct frame frame;
    VECTOR(struct instruction) instructions; /* with the padding that follows the function */
    bool has_indirect_jump;
    bool is_entered_indirectly; /* perhaps, by another part of the same source function */
};

typedef VECTOR(struct function_flow *) flow_list;

/* For reading many of a file's instructions. */
struct flow_reader {
    const struct elf_file *file;
    struct shape *shapes; /* NULL where it reads too few for them to pay */
};

/* reading.c */
struct flow_reader reader_start(struct arena *arena, const struct elf_file *file);
/* As flow_read(). `constant` receives the immediate operand, unless that is a distance, or else 0. */
bool reader_read(const struct flow_reader *reader, uint64_t address, struct instruction *instruction,
                 uint64_t *constant);
bool flow_decode(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *decoded);
bool flow_is_rip_relative(const ZydisDecodedInstruction *decoded);
/* As elf_file_bytes_at(), but code goes on to the next aligned address. The loader maps that with its page.
 */
const uint8_t *flow_bytes_at(const struct elf_file *file, uint64_t address, size_t *available);
/* Says nothing of the ways to it. Each such extra byte is read as padding, as is a zero between sections. */
bool flow_read(const struct elf_file *file, uint64_t address, struct instruction *instruction);

/* liveness.c */
/* True only if every path from `address` overwrites each flag before it could be read. No calling convention
 * is assumed, since hand-written code may pass a flag to a function or return one. */
bool flags_are_dead(const struct flow_reader *reader, uint64_t address);

/* flow.c */
/* The function around `address`, or NULL if it cannot be found or understood. */
struct function_flow *flow_of_function(struct arena *arena, const struct flow_reader *reader,
                                       uint64_t address);
/* The address after the function and its padding. */
uint64_t flow_end(const struct function_flow *function);
bool flow_ends_at(const struct instruction *instruction);
/* For code of which nothing is known: a function of just the one instruction, or NULL if it is none. */
struct function_flow *flow_of_instruction(struct arena *arena, const struct elf_file *file, uint64_t address);
/* Returns whether an instruction of the function starts at `address`. */
bool flow_mark_entry(const struct function_flow *function, uint64_t address, enum entry_kind kind);
/* Marks the places where the runtime of the file's language needs the original address to work. */
void flow_mark_language_entries(const struct elf_file *file, const flow_list *functions);
struct instruction *flow_instruction_at(const struct function_flow *function, uint64_t address);
bool flow_is_direct_branch(const struct instruction *instruction);
bool flow_is_indirect_jump(const struct instruction *instruction);
/* How many of the functions, which are sorted, start at or before `address`. */
size_t flow_count_up_to(const flow_list *functions, uint64_t address);
