/* The core's platform in BPF.
 *
 * This is ordinary C, with loops and pointers. codegen/bpf turns each pointer into an offset in the region
 * and each loop into steps that the verifier accepts. Only the kernel's helpers need real pointers. */
#pragma once

#include "runtime/kernel/image/claim.h"

extern char region[];
/* From codegen/bpf: the offsets of a task's mm, and of arg_start and arg_end in that. */
extern const uint64_t argument_offsets[3];

/* codegen/bpf replaces these: with the real address of `place`, the same for an aligned word, and a size that
 * the verifier can see is small. */
void *bpf_real(void *place);
void *bpf_real_word(void *place);
uint64_t bpf_bounded(uint64_t size);
/* It also replaces these: with a copy of the TASK_NAME_BYTES that hold the current task's name, and with its
 * id in the first pid namespace, which has the process's in the upper half. */
void bpf_task_name(void *into);
uint64_t bpf_task_ids(void);
/* And this, with a load that acquires the aligned word at or before an offset in the programs' region. */
uint64_t bpf_programs_word(offset_t offset);
/* And this, with a load from a pointer whose type the verifier knows. The other two must be constants. */
uint64_t bpf_typed_load(uint64_t pointer, uint64_t offset, uint64_t bits);

/* Helpers, by their numbers in <linux/bpf.h>. As constant addresses, two could be merged into one indirect
 * call, so they are functions until codegen/bpf puts the numbers in. */
#define HELPER(number) __asm__("helper." #number)
int64_t bpf_ktime_get_ns(void) HELPER(5);
int64_t bpf_get_smp_processor_id(void) HELPER(8);
int64_t bpf_get_current_uid_gid(void) HELPER(15);
/* Debian's Linux 6.12 refuses its successor, bpf_perf_event_read_value. */
int64_t bpf_perf_event_read(uint64_t, uint64_t) HELPER(22);
int64_t bpf_get_current_task(void) HELPER(35);
int64_t bpf_probe_write_user(uint64_t, void *, uint64_t) HELPER(36);
int64_t bpf_probe_read_user(void *, uint64_t, uint64_t) HELPER(112);
int64_t bpf_probe_read_kernel(void *, uint64_t, uint64_t) HELPER(113);
int64_t bpf_probe_read_user_str(void *, uint64_t, uint64_t) HELPER(114);
int64_t bpf_probe_read_kernel_str(void *, uint64_t, uint64_t) HELPER(115);
int64_t bpf_send_signal_thread(uint64_t) HELPER(117);
int64_t bpf_get_ns_current_pid_tgid(uint64_t, uint64_t, void *, uint64_t) HELPER(120);
/* In a program that may not sleep, the loader puts bpf_probe_read_user in its place. */
int64_t bpf_copy_from_user(void *, uint64_t, uint64_t) HELPER(148);
int64_t bpf_get_current_task_btf(void) HELPER(158);
int64_t bpf_get_func_ip(void *) HELPER(173);
int64_t bpf_get_attach_cookie(void *) HELPER(174);
int64_t bpf_task_pt_regs(int64_t) HELPER(175);
int64_t bpf_get_func_arg(void *, uint64_t, void *) HELPER(183);
int64_t bpf_get_func_ret(void *, void *) HELPER(184);
/* In a program that may not sleep, the loader puts a helper with no effect in its place. */
int64_t bpf_copy_from_user_task(void *, uint64_t, uint64_t, int64_t, uint64_t) HELPER(191);
int64_t bpf_ktime_get_tai_ns(void) HELPER(208);
/* This is BPF_OWN_PROBE. */
int64_t bpf_own_probe(void) HELPER(65535);

/* entry.c: one per way of attaching. Each claims a context and gives it the operands in `wanted`, or returns
 * NULL. `program` is what the kernel passes to the program. */
struct context *bpf_enter_tracepoint(void *program, uint64_t wanted);
struct context *bpf_enter_record(void *program, uint64_t wanted);
struct context *bpf_enter_fentry(void *program, uint64_t wanted);
struct context *bpf_enter_kprobe(void *program, uint64_t wanted);
struct context *bpf_enter_uprobe(void *program, uint64_t wanted);
struct context *bpf_enter_sample(void *program, uint64_t wanted);
/* Follows one of those, for a handler that reads the point table. */
void bpf_note_probe(struct context *context, void *program, uint64_t is_kprobe);
/* Only a program's callback has what bpf_get_stack needs. So codegen/bpf has it fill `into` before it runs
 * this step, and put the helper's result in place of `size`. */
int64_t bpf_await_stack(uint64_t *into, int64_t size);
/* The rest of a uprobe's entry, which has a loop and so must run as steps. */
void bpf_fetch_marker(struct context *context);
/* These find and clean up a handler that took more steps than the kernel allows. */
uint64_t bpf_is_unfinished(struct context *context);
void bpf_abandon(struct context *context, uint64_t probe);
int64_t bpf_read_for_controller(void *program);
int64_t bpf_keep_arguments(void *program);

/* kept.c: the arguments of the calls in progress, for BPF_KEEPER. A call is known by the cookie and by the
 * stack pointer at its start. */
struct kept_call {
    uint64_t key;
    uint64_t arguments[FUNCTION_ARGUMENTS];
    uint64_t unused;
};

/* These two lock the call, or give NULL. The first may push another call out of the table. */
struct kept_call *kept_add(uint64_t cookie, uint64_t stack_pointer);
struct kept_call *kept_find(uint64_t cookie, uint64_t stack_pointer);
/* And these unlock it. */
void kept_publish(struct kept_call *call, uint64_t cookie, uint64_t stack_pointer);
void kept_remove(struct kept_call *call);
