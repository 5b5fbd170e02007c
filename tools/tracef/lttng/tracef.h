/* tracef() and vtracef(): printf into a recording. Build with the flags of `pkg-config --cflags --libs
 * tscript-tracef`. While nothing records, a call is one load and one branch, and its arguments are not
 * evaluated. */
#ifndef TSCRIPT_TRACEF_H
#define TSCRIPT_TRACEF_H

/* Programs count on LTTng's header to bring in the last three. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(hidden)
extern volatile unsigned short tscript_tracef_enabled;
void tscript_tracef(const char *format, ...) __attribute__((format(printf, 1, 2)));
void tscript_vtracef(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));
#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#define TSCRIPT_IF_RECORDED(call)                        \
    do {                                                 \
        if (__builtin_expect(tscript_tracef_enabled, 0)) \
            call;                                        \
    } while (0)

#define tracef(...) TSCRIPT_IF_RECORDED(tscript_tracef(__VA_ARGS__))
#define vtracef(format, arguments) TSCRIPT_IF_RECORDED(tscript_vtracef(format, arguments))
#define lttng_ust_tracef tracef
#define lttng_ust_vtracef vtracef

#endif
