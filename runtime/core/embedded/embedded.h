#pragma once

#include "runtime/core/core.h"

#include "abi/embedded_call.h"

/* `function` is NULL where the kernel module has the C. BPF has none. */
void platform_call_c(struct context *context, struct tscript_call *call, tscript_c_function *function);

void embedded_run(struct context *context, struct tscript_call *call, tscript_c_function *function);
/* `part` and `record` are room to work in. `format` prints one string. */
void embedded_print(struct context *context, const struct tscript_call *call, struct string *part,
                    struct record *record, uint64_t format);
void embedded_check(struct context *context, const struct tscript_call *call);
