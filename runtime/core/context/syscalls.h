/* The builtins that take a system call's arguments and describe them. */
#pragma once

#include "abi/syscalls.h"

/* names.c. Appends the value's name, or those of its flags. What has none is written as a number. */
void names_append(struct string *out, uint64_t kind, int64_t value);
void builtin_name_of(struct context *context, struct string *result, int64_t kind, int64_t value);
/* -1 if there is none. */
int64_t builtin_value_of(struct context *context, int64_t kind, const struct string *name);

/* syscalls.c */
void builtin_syscall_name(struct context *context, struct string *result, int64_t number);
int64_t builtin_syscall_number(struct context *context, const struct string *name);
/* At an entry, the call's number, until the next has replaced the operands. */
int64_t builtin_syscall_entered(struct context *context);
int64_t builtin_syscall_take(struct context *context, int64_t has_returned);
void builtin_syscall_argument(struct context *context, struct string *result, int64_t kind, int64_t index);
void builtin_syscall_arguments(struct context *context, struct string *result);
void builtin_socket_host(struct context *context, struct string *result, int64_t family, int64_t first,
                         int64_t second);
void builtin_rename_point(struct context *context, const struct string *point, const struct string *name);
