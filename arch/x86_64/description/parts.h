/* The callbacks that description.c gathers. arch/arch.h says what each does. */
#pragma once

#include "arch/x86_64/registers.h"
#include "debuginfo/code/exits.h"
#include "debuginfo/convention.h"
#include "debuginfo/operand.h"

/* convention.c */
struct passing x86_64_parameter(struct debug_file *file, Dwarf_Die *function, const Dwarf_Die *parameter);
struct passing x86_64_result(struct debug_file *file, Dwarf_Die *function);

/* prologue.c */
struct prologue x86_64_read_prologue(struct arena *arena, const struct elf_file *elf, uint64_t entry,
                                     uint64_t end);

/* result_use.c */
bool x86_64_result_is_read(const struct elf_file *elf, uint64_t entry);

/* exits.c */
struct function_exits x86_64_find_exits(struct arena *arena, const struct elf_file *elf,
                                        const struct function_outline *outline);
address_list x86_64_resolver_choices(struct arena *arena, const struct elf_file *elf,
                                     const struct function_outline *resolver);
uint64_t x86_64_linkage_slot(const struct elf_file *elf, uint64_t address);
linkage_list x86_64_linkage_table(struct arena *arena, const struct elf_file *elf);
bool x86_64_read_branch(const struct elf_file *elf, uint64_t address, struct branch *branch);

/* operand.c */
void x86_64_read_operand(const struct elf_file *file, const char **text, struct operand *operand);

/* unwind.c */
uint32_t x86_64_frame_rule(uint64_t bytes);
uint32_t x86_64_unwind_rule(Dwarf_Frame *frame, bool is_signal);
