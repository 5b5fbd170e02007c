/* The instructions at which control leaves a function, or goes back to its first instruction. The machine's
 * Description finds them. */
#pragma once

#include "abi/builtin_numbers.h"
#include "debuginfo/code/frames.h"
#include "debuginfo/places.h"

enum {
    ALWAYS = 0
};

/* Where a function's code is, and what describes its frames. */
struct function_outline {
    uint64_t entry;
    range_list ranges; /* the one with the entry comes first */
    enum convention convention;
    const struct debug_file *debug; /* or NULL */
    Dwarf_CFI *rules;               /* in place of that; or NULL */
    bool only_loops_matter;         /* so a function that plainly has none need not be decoded */
};

struct function_exit {
    uint64_t address;
    enum exit_kind kind;
    unsigned condition;   /* ALWAYS, or whatever the machine's branch_is_taken() understands */
    uint64_t tested;      /* the saved registers that the condition reads */
    const char *target;   /* of a jump, as a marker's operand */
    uint64_t destination; /* of a direct jump */
    uint64_t slot;        /* the word that has the target, if the jump goes by one or by the linkage table */
};

struct function_exits {
    VECTOR(struct function_exit) exits;
    address_list parts; /* places outside its ranges at which it goes on without a tail call */
    struct function_exit
        overrun;          /* its last instruction as a tail call, if it runs on into other code; or zeros */
    uint64_t entry;       /* in Go, this is past the check that may grow the stack and start again */
    bool is_decoded;      /* if not, there are no exits */
    bool jumps_by_return; /* as a retpoline does */
};

struct function_outline exits_outline(struct debug_file *file, const struct elf_file *elf,
                                      struct instance *host);
/* Where a file has Go's own code. */
struct code_range exits_go_text(const struct elf_file *elf);
/* The `target` of a jump to an address in the file. */
const char *exits_direct_target(struct arena *arena, uint64_t address);

static inline struct function_exits exits_find(struct arena *arena, const struct elf_file *elf,
                                               const struct function_outline *outline)
{
    return elf->arch->code.find_exits(arena, elf, outline);
}

/* When Go preempts a goroutine, it may send that back by a few instructions. This gives the place that stands
 * for an address in Go's code, and is passed only once however that goes. */
static inline uint64_t exits_go_site(const struct elf_file *elf, uint64_t address)
{
    return elf->arch->code.go_site ? elf->arch->code.go_site(elf, address) : address;
}

/* The operands of a site at an exit, as abi/builtin_numbers.h lists them. */
const char *exits_operands(struct arena *arena, const struct function_outline *outline,
                           const struct function_exit *exit, const char *vectors);
/* What a site must store for a tail call to be followed, as bits of `attachment.operands`. `tested` is that
 * of its exit. */
uint64_t exits_wanted(const struct arch *arch, uint64_t tested);

bool exits_is_instruction(const struct elf_file *elf, const struct function_outline *outline,
                          uint64_t address);
/* The call instruction that returns to an address, or 0. */
uint64_t exits_call_before(const struct elf_file *elf, uint64_t return_address);

/* The functions that the resolver of an indirect function can choose. None if it decides between one of its
 * own and another, which in glibc is the vDSO's. */
static inline address_list exits_resolver_choices(struct arena *arena, const struct elf_file *elf,
                                                  const struct function_outline *resolver)
{
    return elf->arch->code.resolver_choices(arena, elf, resolver);
}

/* Ends with NULL. */
extern const char *const LINKAGE_SECTIONS[];

/* The word through which the code at an address in the linkage table goes on to jump. For the stub of an
 * entry that is not yet bound, that word has the loader's function for binding. 0 outside the table. */
uint64_t exits_linkage_slot(const struct elf_file *elf, uint64_t address);

/* An entry of the procedure linkage table. */
struct linkage_entry {
    const char *name;
    uint64_t address;
};

typedef struct linkage_list {
    struct linkage_entry *items;
    size_t count, capacity;
} linkage_list;

static inline linkage_list exits_linkage_table(struct arena *arena, const struct elf_file *elf)
{
    return elf->arch->code.linkage_table(arena, elf);
}

/* One instruction, as far as it bears on where control goes. */
struct branch {
    bool is_call, is_return;
    uint64_t next;
    uint64_t destination; /* of a direct call or jump, or 0 */
    uint64_t slot; /* of a call: the word with the callee's address, also if the call goes by the linkage
                      table; or 0 */
};

/* False at what is no instruction. */
static inline bool exits_read_branch(const struct elf_file *elf, uint64_t address, struct branch *branch)
{
    return elf->arch->code.read_branch(elf, address, branch);
}

/* ---- For the Descriptions ---- */

/* The unwinding rules at an address, for the caller to free, or NULL. */
Dwarf_Frame *exits_frame_at(const struct function_outline *outline, uint64_t address);
/* A jump that leaves a frame behind is no call. Without unwinding rules there is no telling, and this is
 * false. */
bool exits_has_frame(const struct elf_file *elf, const struct function_outline *outline, uint64_t address);
void exits_note_overrun(struct arena *arena, struct function_exits *found, struct function_exit last,
                        uint64_t destination);
/* Adds an address that a resolver computes, if a function starts there. */
void exits_note_choice(struct arena *arena, const struct elf_file *elf, address_list *choices,
                       uint64_t address);
