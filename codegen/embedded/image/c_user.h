/* What a script's C starts with on the user runtime, where it has no library. These are the kernel's
 * functions that need nothing of the kernel. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

typedef unsigned char u8, uint8_t;
typedef unsigned short u16, uint16_t;
typedef unsigned u32, uint32_t;
typedef unsigned long long u64, uint64_t;
typedef signed char s8, int8_t;
typedef short s16, int16_t;
typedef int s32, int32_t;
typedef long long s64, int64_t;
typedef unsigned long uintptr_t;
typedef long intptr_t, ssize_t;

#define min(left, right) ((left) < (right) ? (left) : (right))
#define max(left, right) ((left) > (right) ? (left) : (right))
#define ARRAY_SIZE(array) (sizeof(array) / sizeof *(array))
#define likely(truth) (truth)
#define unlikely(truth) (truth)
#define CATCH_DEREF_FAULT() ((void)0)

/* The compiler may call these three by itself. The stores are volatile, so that it does not do so here. */
__attribute__((used)) static void *memmove(void *into, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        size_t at = (uintptr_t)into < (uintptr_t)from ? i : size - 1 - i;
        ((volatile char *)into)[at] = ((const char *)from)[at];
    }
    return into;
}

__attribute__((used)) static void *memcpy(void *into, const void *from, size_t size)
{
    return memmove(into, from, size);
}

__attribute__((used)) static void *memset(void *into, int byte, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((volatile char *)into)[i] = (char)byte;
    return into;
}

static inline size_t strnlen(const char *text, size_t most)
{
    size_t length = 0;
    while (length < most && text[length])
        length++;
    return length;
}

static inline size_t strlen(const char *text)
{
    return strnlen(text, (size_t)-1);
}

static inline int strncmp(const char *left, const char *right, size_t most)
{
    for (; most && *left && *left == *right; most--)
        left++, right++;
    return most ? (u8)*left - (u8)*right : 0;
}

static inline int strcmp(const char *left, const char *right)
{
    return strncmp(left, right, (size_t)-1);
}

static inline char *strchr(const char *text, int byte)
{
    while (*text && *text != (char)byte)
        text++;
    return *text == (char)byte ? (char *)text : NULL;
}

static inline char *strcpy(char *into, const char *text)
{
    return memmove(into, text, strlen(text) + 1);
}

static inline char *strcat(char *into, const char *text)
{
    strcpy(into + strlen(into), text);
    return into;
}

struct tscript_text {
    char *bytes;
    size_t size, length;
};

static inline void tscript_put(struct tscript_text *out, const char *bytes, long count, long step)
{
    for (; count > 0; count--, bytes += step)
        if (++out->length < out->size)
            out->bytes[out->length - 1] = *bytes;
}

static inline long tscript_take_count(const char **format, va_list *values)
{
    long count = 0;
    if (**format == '*')
        return ++*format, va_arg(*values, int);
    for (; **format >= '0' && **format <= '9'; ++*format)
        count = count * 10 + **format - '0';
    return count;
}

struct tscript_field {
    const char *prefix, *bytes;
    long length, zeros;
    char digits[24];
};

static inline void tscript_spell(struct tscript_field *field, char letter, u64 number, const char *sign,
                                 bool is_alternate)
{
    unsigned base = letter == 'o' ? 8 : strchr("xXp", letter) ? 16 : 10;
    bool is_signed = letter == 'd' || letter == 'i';
    field->prefix = is_signed                     ? ((s64)number < 0 ? "-" : sign)
                    : !is_alternate || base == 10 ? ""
                    : base == 8                   ? "0"
                    : letter == 'X'               ? "0X"
                                                  : "0x";
    number = is_signed && (s64)number < 0 ? -number : number;
    do
        field->digits[sizeof field->digits - (size_t)++field->length] =
            (letter == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[number % base];
    while (number /= base);
    field->bytes = field->digits + sizeof field->digits - field->length;
}

/* `format` is behind the percent sign. Returns what follows the directive. */
static inline const char *tscript_convert(struct tscript_text *out, const char *format, va_list *values)
{
    char flags[8] = {0};
    for (size_t i = 0; i + 1 < sizeof flags && *format && strchr("-+ #0", *format); i++)
        flags[i] = *format++;
    long width = tscript_take_count(&format, values);
    long precision = *format == '.' ? (format++, tscript_take_count(&format, values)) : -1;
    bool is_wide = false;
    for (; *format && strchr("hlLzjt", *format); format++)
        is_wide |= *format != 'h';
    struct tscript_field field = {.prefix = "", .bytes = format};
    if (*format == 's') {
        field.bytes = va_arg(*values, const char *);
        field.length = (long)strnlen(field.bytes, (size_t)precision);
    } else if (*format == 'c') {
        field.digits[field.length++] = (char)va_arg(*values, int);
        field.bytes = field.digits;
    } else if (*format && strchr("diuoxXp", *format)) {
        u64 number = is_wide || *format == 'p' ? va_arg(*values, u64)
                     : strchr("di", *format)   ? (u64)va_arg(*values, int)
                                               : va_arg(*values, unsigned);
        tscript_spell(&field, *format, number,
                      strchr(flags, '+')   ? "+"
                      : strchr(flags, ' ') ? " "
                                           : "",
                      strchr(flags, '#'));
        field.zeros = max(0, (precision < 0 && strchr(flags, '0') && !strchr(flags, '-')
                                  ? width - (long)strlen(field.prefix)
                                  : precision) -
                                 field.length);
    } else {
        field.length = *format != '\0';
    }
    bool is_left = width < 0 || strchr(flags, '-');
    long spare = max(width, -width) - (long)strlen(field.prefix) - field.zeros - field.length;
    tscript_put(out, " ", is_left ? 0 : spare, 0);
    tscript_put(out, field.prefix, (long)strlen(field.prefix), 1);
    tscript_put(out, "0", field.zeros, 0);
    tscript_put(out, field.bytes, field.length, 1);
    tscript_put(out, " ", is_left ? spare : 0, 0);
    return format + (*format != '\0');
}

static inline int vsnprintf(char *into, size_t size, const char *format, va_list values)
{
    struct tscript_text out = {into, size, 0};
    va_list own;
    va_copy(own, values);
    while (*format) {
        if (*format == '%')
            format = tscript_convert(&out, format + 1, &own);
        else
            tscript_put(&out, format++, 1, 0);
    }
    va_end(own);
    if (size)
        into[min(out.length, size - 1)] = '\0';
    return (int)out.length;
}

__attribute__((format(printf, 3, 4))) static inline int snprintf(char *into, size_t size, const char *format,
                                                                 ...)
{
    va_list values;
    va_start(values, format);
    int length = vsnprintf(into, size, format, values);
    va_end(values);
    return length;
}

#define sprintf(into, ...) snprintf(into, (size_t)-1, __VA_ARGS__)

static inline size_t strlcat(char *into, const char *text, size_t size)
{
    size_t length = strnlen(into, size);
    return length + (size_t)snprintf(into + length, size - length, "%s", text);
}
