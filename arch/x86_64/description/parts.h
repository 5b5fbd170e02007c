/* The callbacks that description.c gathers. arch/arch.h says what each does. */
#pragma once

#include "arch/x86_64/registers.h"
#include "debuginfo/convention.h"
#include "debuginfo/exits.h"
#include "debuginfo/operand.h"

/* convention.c */
struct passing x86_64_parameter(struct debug_file *file, Dwarf_Die *function, const Dwarf_Die *parameter);
struct passing x86_64_result(const struct ctype *type);

/* exits.c */
struct function_exits x86_64_find_exits(struct debug_file *file, const struct elf_file *elf,
                                        struct instance *host);
bool x86_64_is_instruction(struct debug_file *file, const struct elf_file *elf, struct instance *host,
                           uint64_t address);
address_list x86_64_resolver_choices(struct debug_file *file, const struct elf_file *elf,
                                     struct instance *resolver);
linkage_list x86_64_linkage_table(struct arena *arena, const struct elf_file *elf);
bool x86_64_read_branch(const struct elf_file *elf, uint64_t address, struct branch *branch);

/* An exit's condition is this, with the four bits that its instruction has. */
enum {
    CONDITIONAL = 1 << 4
};

/* operand.c */
void x86_64_read_operand(const struct elf_file *file, const char **text, struct operand *operand);

/* unwind.c */
uint32_t x86_64_unwind_rule(Dwarf_Frame *frame, bool is_signal);
