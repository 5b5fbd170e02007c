/* The instructions at which control leaves a function, or goes back to its first instruction. The machine's
 * Description finds them. */
#pragma once

#include "abi/builtin_numbers.h"
#include "debuginfo/frames.h"
#include "debuginfo/places.h"

enum {
    ALWAYS = 0
};

struct function_exit {
    uint64_t address;
    enum exit_kind kind;
    unsigned condition; /* ALWAYS, or whatever the machine's __branch_is_taken() understands */
    const char *target; /* of an indirect jump, as a marker's operand */
};

struct function_exits {
    range_list ranges; /* the one with the entry comes first */
    VECTOR(struct function_exit) exits;
    uint64_t entry;  /* in Go, this is past the check that may grow the stack and start again */
    bool is_decoded; /* if not, there are no exits */
};

static inline struct function_exits exits_find(struct debug_file *file, const struct elf_file *elf,
                                               struct instance *host)
{
    return elf->arch->code.find_exits(file, elf, host);
}

static inline bool exits_is_instruction(struct debug_file *file, const struct elf_file *elf,
                                        struct instance *host, uint64_t address)
{
    return elf->arch->code.is_instruction(file, elf, host, address);
}

/* The functions that the resolver of an indirect function can choose. */
static inline address_list exits_resolver_choices(struct debug_file *file, const struct elf_file *elf,
                                                  struct instance *resolver)
{
    return elf->arch->code.resolver_choices(file, elf, resolver);
}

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
    uint64_t slot; /* of a call: the word with the callee's address, also if the call goes by the linkage
                      table; or 0 */
};

/* False at what is no instruction. */
static inline bool exits_read_branch(const struct elf_file *elf, uint64_t address, struct branch *branch)
{
    return elf->arch->code.read_branch(elf, address, branch);
}
