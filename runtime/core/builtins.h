/* The functions that tapsets call as `__NAME`, listed for the compiler in lang/check/builtins.c.
 *
 * Each takes the context, then a buffer if its result is a string, then its arguments. A runtime that does
 * not define one cannot run it, and the compiler says so. */
#pragma once

#include "abi/builtin_numbers.h"
#include "abi/regex.h"
#include "runtime/core/core.h"

/* builtins.c */
void builtin_exit(struct context *context);
void builtin_abort(struct context *context);
void builtin_error(struct context *context, const struct string *message);
int64_t builtin_target(struct context *context);
int64_t builtin_host(struct context *context, int64_t fact);
int64_t builtin_random(struct context *context);
void builtin_memory(struct context *context, struct string *result, int64_t address, int64_t size,
                    int64_t only_user, int64_t in_hex);
int64_t builtin_operand(struct context *context, int64_t number);
int64_t builtin_user_integer(struct context *context, int64_t address, int64_t size);
void builtin_user_string(struct context *context, struct string *result, int64_t address, int64_t limit);
int64_t builtin_kernel_integer(struct context *context, int64_t address, int64_t size);
void builtin_kernel_string(struct context *context, struct string *result, int64_t address, int64_t limit);
int64_t builtin_has_operand(struct context *context, int64_t number);
int64_t builtin_set_operand(struct context *context, int64_t number, int64_t value);
/* False if the thread cannot take a signal here. */
int64_t builtin_raise(struct context *context, int64_t signal);
void builtin_count_as_dropped_unless(struct context *context, int64_t condition);
void builtin_delay(struct context *context, int64_t nanoseconds);
int64_t builtin_user_store(struct context *context, int64_t address, int64_t size, int64_t value);

/* arguments.c */
void builtin_site(struct context *context, struct string *result, int64_t part);
int64_t builtin_signature(struct context *context, int64_t field);
void builtin_point(struct context *context, struct string *result, int64_t as_written);
void builtin_function_name(struct context *context, struct string *result);
int64_t builtin_register(struct context *context, int64_t number);
int64_t builtin_named_register(struct context *context, const struct string *name, int64_t is_signed);
int64_t builtin_argument(struct context *context, int64_t number);
int64_t builtin_result(struct context *context);
/* Only the agent has this. */
int64_t builtin_set_register(struct context *context, int64_t number, int64_t value);

/* provided.c. `number` is the place that the compiler gave to a field's name. */
int64_t builtin_field_kind(struct context *context, int64_t number);
int64_t builtin_field_word(struct context *context, int64_t number, int64_t kind);
int64_t builtin_field_length(struct context *context, int64_t number);
int64_t builtin_field_element(struct context *context, int64_t number, int64_t index);
void builtin_field_string(struct context *context, struct string *result, int64_t number);
int64_t builtin_provided_rules(struct context *context);
void builtin_provided_payload(struct context *context, struct string *result);

/* clocks.c. `moment` is in seconds since 1970. */
int64_t builtin_cycles(struct context *context);
int64_t builtin_zone_west(struct context *context, int64_t moment);
void builtin_zone_name(struct context *context, struct string *result, int64_t moment);

/* calls.c. A call is named by its first three numbers. A slot is held from open or find until release. */
int64_t builtin_return_address(struct context *context);
int64_t builtin_call_identity(struct context *context, int64_t convention);
int64_t builtin_call_open(struct context *context, int64_t group, int64_t owner, int64_t place,
                          int64_t identity, int64_t nests);
int64_t builtin_call_find(struct context *context, int64_t group, int64_t owner, int64_t place,
                          int64_t identity, int64_t nests);
void builtin_call_release(struct context *context, int64_t slot, int64_t keeps);
void builtin_call_put_long(struct context *context, int64_t slot, int64_t index, int64_t value);
void builtin_call_put_string(struct context *context, int64_t slot, int64_t index,
                             const struct string *value);
int64_t builtin_call_long(struct context *context, int64_t slot, int64_t index);
void builtin_call_string(struct context *context, struct string *result, int64_t slot, int64_t index);

/* user_symbols.c and user_stack.c */
void builtin_mixed_stack(struct context *context, struct string *result, int64_t depth, int64_t native);
int64_t builtin_float_remainder(struct context *context, int64_t left, int64_t right);
int64_t builtin_float_root(struct context *context, int64_t number);
int64_t builtin_float_of_long(struct context *context, int64_t value);
int64_t builtin_long_of_float(struct context *context, int64_t number, int64_t rounding);
int64_t builtin_float_of_single(struct context *context, int64_t bits);
int64_t builtin_single_of_float(struct context *context, int64_t number);
int64_t builtin_float_of_extended(struct context *context, int64_t significand, int64_t top);
int64_t builtin_float_of_quadruple(struct context *context, int64_t low, int64_t high);
int64_t builtin_float_of_bits(struct context *context, int64_t bits);
int64_t builtin_bits_of_float(struct context *context, int64_t number);
int64_t builtin_float_of_string(struct context *context, const struct string *text);
void builtin_single_text(struct context *context, struct string *result, int64_t number);

int64_t builtin_user_origin(struct context *context, int64_t address, int64_t part);
int64_t builtin_interpreter_is_ending(struct context *context);
int64_t builtin_visit(struct context *context, int64_t question);
int64_t builtin_frame_kind(struct context *context, int64_t frame);
int64_t builtin_thread_pointer(struct context *context);
int64_t builtin_user_address(struct context *context);
void builtin_user_symbol(struct context *context, struct string *result, int64_t address, int64_t parts);
/* The same, for parts that need the lines to be loaded. */
void builtin_user_line(struct context *context, struct string *result, int64_t address, int64_t parts);
void builtin_symbol_here(struct context *context, struct string *result);
int64_t builtin_user_file_bias(struct context *context, int64_t checksum);
void builtin_user_stack(struct context *context, struct string *result, int64_t depth);
int64_t builtin_stack_skip(struct context *context, const struct string *stack, int64_t position);

/* coroutines.c */
void builtin_context_made(struct context *context, int64_t address);
void builtin_context_switch(struct context *context, int64_t saved, int64_t resumed);

/* tail_calls.c */
int64_t builtin_call_starts(struct context *context, int64_t group);
int64_t builtin_call_ends(struct context *context, int64_t group);
int64_t builtin_go_frame(struct context *context, int64_t goroutine, int64_t frame);

/* text.c */
int64_t builtin_strlen(struct context *context, const struct string *string);
int64_t builtin_stringat(struct context *context, const struct string *string, int64_t position);
int64_t builtin_strpos(struct context *context, const struct string *string, const struct string *part);
int64_t builtin_strtol(struct context *context, const struct string *string, int64_t base);
void builtin_substr(struct context *context, struct string *result, const struct string *string,
                    int64_t start, int64_t length);
void builtin_str_replace(struct context *context, struct string *result, const struct string *string,
                         const struct string *old, const struct string *replacement);
void builtin_escape(struct context *context, struct string *result, const struct string *string,
                    int64_t limit, int64_t quoted);
void builtin_tokenize(struct context *context, struct string *result, const struct string *input,
                      const struct string *delimiters);

/* regex.c */
uint64_t regex_match(struct context *context, const struct regex *regex, const struct string *subject,
                     uint16_t *work);
int64_t builtin_ngroups(struct context *context);
void builtin_matched(struct context *context, struct string *result, int64_t group);

/* Each runtime's platform.c */
int64_t builtin_pid(struct context *context);
int64_t builtin_tid(struct context *context);
void builtin_execname(struct context *context, struct string *result);
int64_t builtin_wall_clock(struct context *context);
int64_t builtin_steady_clock(struct context *context);
int64_t builtin_ppid(struct context *context);
int64_t builtin_uid(struct context *context);
int64_t builtin_cpu(struct context *context);
int64_t builtin_task_current(struct context *context);
/* The 32 bits at this offset in the current task, which must be a constant. Only at a hit in the kernel. */
int64_t builtin_task_flags(struct context *context, int64_t offset);
int64_t builtin_gid(struct context *context);
int64_t builtin_namespace(struct context *context, int64_t kind);
int64_t builtin_effective_id(struct context *context, int64_t of_group);
