/* Calls of a script's embedded C. See codegen/embedded/. */
#include "runtime/core/embedded/embedded.h"

__attribute__((weak)) void platform_call_c(struct context *context, struct tscript_call *call,
                                           tscript_c_function *function)
{
    (void)context, (void)call, (void)function;
}

COLD void embedded_run(struct context *context, struct tscript_call *call, tscript_c_function *function)
{
    call->output_length = call->has_failed = call->user_mode_p = 0;
    call->last_error = NULL;
    call->kregs = call->uregs = NULL;
    platform_call_c(context, call, function);
}

COLD void embedded_print(struct context *context, const struct tscript_call *call, struct string *part,
                         struct record *record, uint64_t format)
{
    uint64_t length = smaller(call->output_length, TSCRIPT_OUTPUT_BYTES);
    for (uint64_t done = 0; done < length; done += part->length) {
        string_set_bytes(part, (const char *)call + call->output_start + done,
                         smaller(length - done, core_settings.string_limit));
        record_emit(context, record, format, pack_string((word_t *)record, RECORD_HEAD_WORDS, part));
    }
}

COLD void embedded_check(struct context *context, const struct tscript_call *call)
{
    if (call->has_failed)
        error_raise(context, FAILURE_ERROR, call->error_buffer);
}
