/* The instructions at which control leaves a function, or goes back to its first instruction. x86-64 only. */
#pragma once

#include "debuginfo/frames.h"
#include "debuginfo/places.h"

/* tapsets/exits.tp knows these numbers. */
enum exit_kind {
    EXIT_RETURN,
    EXIT_TAIL_CALL,
    EXIT_INDIRECT,  /* a tail call if its target is outside the function */
    EXIT_LOOP,      /* a jump to the entry, which is then no new call */
    EXIT_LOOP_HEAD, /* not an exit, but the entry of a function that has such a jump */
};

enum {
    ALWAYS = -1
};

struct function_exit {
    uint64_t address;
    enum exit_kind kind;
    int condition;      /* as x86 numbers them, or ALWAYS */
    const char *target; /* of an indirect jump, as a marker's operand */
};

struct function_exits {
    range_list ranges; /* the one with the entry comes first */
    VECTOR(struct function_exit) exits;
    uint64_t entry;  /* in Go, this is past the check that may grow the stack and start again */
    bool is_decoded; /* if not, there are no exits */
};

struct function_exits exits_find(struct debug_file *file, const struct elf_file *elf, struct instance *host);
bool exits_is_instruction(struct debug_file *file, const struct elf_file *elf, struct instance *host,
                          uint64_t address);
/* The functions that the resolver of an indirect function can choose. */
address_list exits_resolver_choices(struct debug_file *file, const struct elf_file *elf,
                                    struct instance *resolver);

/* An entry of the procedure linkage table. */
struct linkage_entry {
    const char *name;
    uint64_t address;
};

typedef VECTOR(struct linkage_entry) linkage_list;

linkage_list exits_linkage_table(struct arena *arena, const struct elf_file *elf);
