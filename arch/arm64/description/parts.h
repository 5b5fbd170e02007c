/* The callbacks that description.c gathers. arch/arch.h says what each does. */
#pragma once

#include "arch/arm64/registers.h"
#include "debuginfo/code/exits.h"
#include "debuginfo/convention.h"
#include "debuginfo/operand.h"

struct instruction;

/* convention.c */
struct passing arm64_parameter(struct debug_file *file, Dwarf_Die *function, const Dwarf_Die *parameter);
struct passing arm64_result(struct debug_file *file, Dwarf_Die *function);

/* prologue.c */
struct prologue arm64_read_prologue(struct arena *arena, const struct elf_file *elf, uint64_t entry,
                                    uint64_t end);

/* result_use.c */
bool arm64_result_is_read(const struct elf_file *elf, uint64_t entry);

/* exits.c */
struct function_exits arm64_find_exits(struct arena *arena, const struct elf_file *elf,
                                       const struct function_outline *outline);
uint64_t arm64_go_site(const struct elf_file *elf, uint64_t address);

/* linkage.c */
address_list arm64_resolver_choices(struct arena *arena, const struct elf_file *elf,
                                    const struct function_outline *resolver);
uint64_t arm64_linkage_slot(const struct elf_file *elf, uint64_t address);
linkage_list arm64_linkage_table(struct arena *arena, const struct elf_file *elf);
bool arm64_read_branch(const struct elf_file *elf, uint64_t address, struct branch *branch);
/* The word from which the code since `start` has loaded the target of an indirect call or jump, or 0. */
uint64_t arm64_slot_of_branch(const struct elf_file *elf, uint64_t start, const struct instruction *branch);

/* operand.c */
void arm64_read_operand(const struct elf_file *file, const char **text, struct operand *operand);

/* unwind.c */
uint32_t arm64_frame_rule(uint64_t bytes);
uint32_t arm64_unwind_rule(Dwarf_Frame *frame, bool is_signal);
known_rule_list arm64_known_rules(struct arena *arena, const struct elf_file *elf);
uint32_t arm64_bare_rule(const struct elf_file *elf, uint64_t start, uint64_t end);
