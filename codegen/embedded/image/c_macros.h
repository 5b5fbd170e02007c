/* What a script's C can use, on any runtime. It comes after c_kernel.h or c_user.h. */
#pragma once

#include "embedded_call.h"

#define STAP_VERSION(major, minor) (((major) << 8) + (minor))
#define STAP_COMPAT_VERSION STAP_VERSION(4, 8)

#define CONTEXT tscript_call
#define STAP_RETVALUE (THIS->__retvalue)
#define STAP_PRINTF(...) tscript_print(tscript_call, __VA_ARGS__)
#define _stp_printf STAP_PRINTF
#define STAP_RETURN(...)                             \
    do {                                             \
        __VA_OPT__(TSCRIPT_SET_RESULT(__VA_ARGS__);) \
        goto out;                                    \
    } while (0)
#define STAP_ERROR(...)                                                      \
    do {                                                                     \
        snprintf(CONTEXT->error_buffer, TSCRIPT_MESSAGE_BYTES, __VA_ARGS__); \
        CONTEXT->last_error = CONTEXT->error_buffer;                         \
        goto out;                                                            \
    } while (0)

/* Linux 6.8 has dropped its own. */
#undef strlcpy
#define strlcpy(into, text, size) tscript_copy(into, text, size)

static inline size_t tscript_copy(char *into, const char *text, size_t size)
{
    size_t length = strlen(text);

    if (size) {
        memmove(into, text, length < size ? length : size - 1);
        into[length < size ? length : size - 1] = '\0';
    }
    return length;
}

__attribute__((format(printf, 2, 3), unused)) static void tscript_print(struct tscript_call *call,
                                                                        const char *format, ...)
{
    size_t room = TSCRIPT_OUTPUT_BYTES - call->output_length;
    size_t length;
    va_list values;

    va_start(values, format);
    length = (size_t)vsnprintf((char *)call + call->output_start + call->output_length, room, format, values);
    va_end(values);
    if (length < room)
        call->output_length += length;
    else
        call->last_error = "embedded C can print 16 KiB in one call";
}

static inline void tscript_end_call(struct tscript_call *call)
{
    call->has_failed = call->last_error != NULL;
    if (call->last_error)
        strlcpy(call->error_buffer, call->last_error, sizeof call->error_buffer);
}
