/* The machine's Description: what the compiler and the readers of files must know of a machine that need not
 * be the one that tscript runs on. Every machine's is always compiled, from arch/MACHINE/description/.
 *
 * A "saved register" is the number of a word in the kernel's struct pt_regs, which is also how a handler's
 * context keeps them. A set of them is a mask. DWARF numbers the registers differently. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdint.h>

#include "support/system/host.h"
#include "support/vector.h"

/* debuginfo/ defines these, and wraps the callbacks that take them. */
struct branch;
struct debug_file;
struct elf_file;
struct function_exits;
struct function_outline;
struct linkage_list;
struct operand;
struct passing;
struct prologue;

struct arch_elf {
    uint16_t machine;
    uint32_t jump_slot, global_data; /* the relocations by which the loader stores an import's address */
    uint32_t copy;                   /* and that by which it copies a library's variable into a program */
    /* Those by which it tells a file where its thread-local variables are: by the number of their module, by
     * their distance from the thread pointer, or by a descriptor */
    uint32_t thread_module, thread_distance, thread_descriptor;
    /* From the thread pointer to the program's own thread-local variables, which this segment describes */
    int64_t (*thread_block)(const GElf_Phdr *segment);
    const char *library_folders; /* where the loader looks, with colons in between */
    /* Makes the code at `place`, whose offset in an image is `at`, refer to the offset `target`. An image
     * starts on a page. False if the type is unknown. */
    bool (*relocate)(uint32_t type, char *place, uint64_t at, uint64_t target);
};

/* What makes a handler light, in LLVM's terms. codegen/agent_calls.h says what that is. */
struct arch_light_handlers {
    const char *features; /* that keep it to a few registers */
    const char *cold_call,
        *cold_call_constraints;     /* assembly that is given the block, and calls agent_call_cold */
    const char *return_constraints; /* where it must have the block as it returns */
    const char *block_register;     /* which other handlers have it in */
};

struct arch_llvm {
    const char *cpu, *features;
    /* The address space whose 0 is the thread's block, and the attributes of a function that trampolines
     * call. NULL ends that list. Without such a space, trampolines pass the block as an argument, and save
     * what the callee may change. */
    unsigned block_address_space;
    const char *const *entry_attributes;
    const char *const
        *c_options; /* for a script's C, so that it changes only what a hit saves. NULL ends them. */
    struct arch_light_handlers light; /* without an address space */
    unsigned stack_alignment;         /* that code without vector registers needs */
};

/* How a kernel may have been hardened, so that a module's code must be too. */
struct arch_mitigation {
    const char *option;              /* without CONFIG_ */
    const char *attribute, *feature; /* LLVM's. Either may be NULL. */
    const char *value;               /* of an attribute that LLVM takes as text; NULL for any other */
};

struct arch_kernel {
    const char *option;        /* that each configuration for this machine sets */
    const char *source_folder; /* kbuild's SRCARCH */
    const char *llvm_features;
    const char *thread_pointer;                /* the member of its thread_struct */
    bool has_code_model;                       /* LLVM has one for this kernel */
    const struct arch_mitigation *mitigations; /* the last has no option */
    /* How many of a function's arguments after the sixth are in saved registers, and the first of those */
    unsigned later_arguments, later_register;
    /* A watchpoint stops an access before it happens. The kernel lets it go on after a BPF program, but not
     * after a module's handler. */
    bool watches_before;
    /* Where the compressed kernel starts in a bootable file. 0 for any other file. */
    size_t (*payload_offset)(const char *bytes, size_t size);
};

struct arch_registers {
    /* Saved registers, by role */
    unsigned pc, sp;
    uint64_t arguments, go_arguments; /* those that pass a function's */
    uint64_t result;
    uint64_t unwinding; /* those that a stack's unwinding starts from */
    uint64_t kept;      /* those that a C function leaves as it found them, and Go's goroutine */
    uint64_t named;     /* those that a script can ask for by name */

    /* In DWARF's numbers */
    int dwarf_sp, dwarf_frame_pointer, dwarf_goroutine, dwarf_first_vector;
    int dwarf_result_address;      /* at the entry, for a result in memory */
    const uint8_t *saved_by_dwarf; /* for each general register */
    size_t dwarf_count;

    /* In the numbers that a `struct operand` has */
    const uint8_t *saved_by_operand;
    int operand_count;
};

struct arch_calls {
    uint64_t pushed_bytes; /* by which a call lowers the stack pointer */
    /* As a marker's operands: a function's first argument, and the eight vector registers that pass
     * arguments. */
    const char *first_argument, *vector_arguments;
    struct passing (*parameter)(struct debug_file *file, Dwarf_Die *function, const Dwarf_Die *parameter);
    struct passing (*go_parameter)(struct debug_file *file, Dwarf_Die *function, const Dwarf_Die *parameter,
                                   bool uses_registers);
    const uint8_t *go_integers; /* by DWARF's numbers, in the order that Go fills them */
    size_t go_integer_count, go_vector_count;
    bool has_quadruple_floats;   /* `long double` is IEEE 754's of 128 bits, and not x87's of 80 */
    bool returns_result_address; /* a function hands back the address of a result in memory */
    struct passing (*result)(struct debug_file *file, Dwarf_Die *function);
    bool (*result_is_read)(const struct elf_file *elf, uint64_t entry);
    struct prologue (*read_prologue)(struct arena *arena, const struct elf_file *elf, uint64_t entry,
                                     uint64_t end);
};

/* What is learnt by reading instructions. debuginfo/code/exits.h describes each. */
struct arch_code {
    struct function_exits (*find_exits)(struct arena *arena, const struct elf_file *elf,
                                        const struct function_outline *outline);
    address_list (*resolver_choices)(struct arena *arena, const struct elf_file *elf,
                                     const struct function_outline *resolver);
    uint64_t (*linkage_slot)(const struct elf_file *elf, uint64_t address);
    struct linkage_list (*linkage_table)(struct arena *arena, const struct elf_file *elf);
    bool (*read_branch)(const struct elf_file *elf, uint64_t address, struct branch *branch);
    uint64_t (*go_site)(const struct elf_file *elf, uint64_t address); /* may be NULL */
};

struct syscall {
    int number; /* -1 for a call that only other machines have */
    const char *name;
    const char *kinds; /* an enum argument_kind per argument */
    const char *names; /* read these with syscall_arguments() */
};

/* A macro. In `numbers`, tapsets know it as @__NAME. */
struct named_number {
    const char *name;
    int64_t value;
};

/* LTTng puts `prefix` before the names of the tracepoints that match `glob`. */
struct event_prefix {
    const char *glob, *prefix;
};

/* An unwinding rule, and the code that it holds for. */
struct known_rule {
    uint64_t start, end;
    uint32_t rule;
};

typedef VECTOR(struct known_rule) known_rule_list;

struct arch {
    const char *name;  /* of its folder */
    const char *uname; /* as `uname -m` has it */
    const char *title; /* for messages */
    bool keeps_order;  /* its processors make every load acquire, and every store release */
    struct arch_elf elf;
    struct arch_llvm llvm;
    struct arch_kernel kernel;
    struct arch_registers registers;
    struct arch_calls calls;
    struct arch_code code;
    /* Reads one operand of a marker, after its size, and moves `text` past it. */
    void (*read_operand)(const struct elf_file *file, const char **text, struct operand *operand);
    /* Packs the unwinding rules of one place into a word, for unwind_step() of arch/core.h. */
    uint32_t (*unwind_rule)(Dwarf_Frame *frame, bool is_signal);
    /* The same where a function has lowered the stack pointer by so many bytes, and saved nothing that
     * matters. */
    uint32_t (*frame_rule)(uint64_t bytes);
    /* The rules of code that linkers and the kernel leave without any. This and the next may be NULL. */
    known_rule_list (*known_rules)(struct arena *arena, const struct elf_file *elf);
    /* What the code of a function without rules shows. RULE_NONE if its frame pointer can be followed. */
    uint32_t (*bare_rule)(const struct elf_file *elf, uint64_t start, uint64_t end);

    /* The last row of each is all zeros. */
    const struct syscall *syscalls;     /* by rising number */
    const struct named_number *numbers; /* for its own tapsets */
    const struct named_number *macros;  /* for @const: those of the kernel's that differ among machines */
    const struct event_prefix *event_prefixes; /* for its own tracepoints */
};

/* Every machine. The first is that of tscript's traces that name none. Each defines `const struct arch
 * arch_NAME`, and `void arch_start_llvm_NAME(void)`. */
#define EACH_ARCH(X) X(x86_64) X(arm64)

/* Ends with NULL. */
extern const struct arch *const ARCHES[];

/* The machine that this program runs on. */
const struct arch *arch_native(void);
/* These give NULL for one that tscript does not know. Either of a machine's names will do. */
const struct arch *arch_by_name(const char *name);
const struct arch *arch_by_elf_machine(unsigned machine);
/* For messages: all that it knows, as "A or B". */
const char *arch_titles(struct arena *arena);
/* The command for a tool such as "cc" or "ld" that makes code for the machine, as Debian names it. */
const char *arch_tool(struct arena *arena, const struct arch *arch, const char *name);

static inline const struct arch *arch_of_host(const struct host *host)
{
    return host ? host->arch : arch_native();
}

/* Registers its code generator with LLVM. This is no callback, so that a program that does not call it needs
 * no LLVM. */
void arch_start_llvm(const struct arch *arch);
