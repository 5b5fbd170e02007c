/* System calls: their names, and their arguments as strace writes them. */
#include "runtime/core/context/syscalls.h"

#include "runtime/core/builtins.h"
#include "runtime/core/format.h"

enum {
    SHOWN_BYTES = 32, /* of a buffer */
    SHOWN_STRINGS = 32,
    ROOM_AFTER_STRINGS = 64, /* in argstr, for the arguments that follow */
    MOST_VARIABLES = 4096,
    CREATES_FILE = 0x400040, /* O_CREAT and __O_TMPFILE */
    FAMILY_UNIX = 1,
    FAMILY_INET = 2,
    FAMILY_INET6 = 10,
    LEVEL_SOCKET = 1,
    LEVEL_TCP = 6,
    UNIX_PATH_BYTES = 108,
    NAMED_SIGNALS = 31,
};

#define SYSCALL(number, name, kinds, names) [number] = {sizeof #name - 1, #name},
static const struct {
    uint64_t length;
    char text[SYSCALL_NAME_BYTES];
} NAMES[SYSCALL_LIMIT] = {
#include SYSCALL_TABLE
};
#undef SYSCALL

#define SYSCALL(number, name, kinds, names) [number] = {kinds},
static const char KINDS[SYSCALL_LIMIT][sizeof(uint64_t)] = {
#include SYSCALL_TABLE
};
#undef SYSCALL

static inline void put(struct string *out, const char *text)
{
    format_text(out, core_settings.string_limit, text);
}

static COLD void put_number(struct string *out, const char *before, uint64_t style, int64_t number)
{
    put(out, before);
    format_long(out, core_settings.string_limit, style, 0, NO_PRECISION, number);
}

static COLD void name_slowly(struct string *result, int64_t number)
{
    bool is_32_bit = number >> 16 == SYSCALL_32_BIT >> 16;
    result->length = 0;
    put_number(result, is_32_bit ? SYSCALL_32_BIT_PREFIX : "syscall_", 'd',
               is_32_bit ? number - SYSCALL_32_BIT : number);
    string_finish(result);
}

HOT void builtin_syscall_name(struct context *context, struct string *result, int64_t number)
{
    (void)context;
    if (UNLIKELY((uint64_t)number >= SYSCALL_LIMIT || !NAMES[number].length)) {
        name_slowly(result, number);
        return;
    }
    if (core_settings.string_limit < SYSCALL_NAME_BYTES) {
        string_set_text(result, NAMES[number].text, SYSCALL_NAME_BYTES);
        return;
    }
    /* Without a loop, which on BPF would cost a step per turn. */
#pragma clang loop unroll(full)
    for (uint64_t i = 0; i < SYSCALL_NAME_BYTES / sizeof(word_t); i++)
        ((word_t *)result->bytes)[i] = ((const word_t *)NAMES[number].text)[i];
    result->length = NAMES[number].length;
}

int64_t builtin_syscall_number(struct context *context, const struct string *name)
{
    (void)context;
    for (int64_t number = 0; name->length && number < SYSCALL_LIMIT; number++)
        if (NAMES[number].length == name->length && text_is(name, NAMES[number].text, SYSCALL_NAME_BYTES))
            return number;
    return -1;
}

/* Turns the operands of the tracepoint sys_enter or sys_exit into those of the call, and returns its number.
 * The saved registers keep the arguments until the return, except after an exec. */
HOT int64_t builtin_syscall_take(struct context *context, int64_t has_returned)
{
    uint64_t *operands = context->operands;
    uint64_t registers = operands[0];
    uint64_t second = operands[1];
    uint64_t saved_number = system_call_read(context, registers);
    int64_t number = (int32_t)(has_returned ? saved_number : second);
    operands[SYSCALL_NUMBER_OPERAND] = (uint64_t)number;
    operands[SYSCALL_REGISTERS_OPERAND] = hit_of(context)->call_registers = registers;
    operands[SYSCALL_RETURNED_OPERAND] = (uint64_t)has_returned;
    operands[RETURN_OPERAND] = has_returned ? second : 0;
    return number;
}

HOT int64_t builtin_syscall_entered(struct context *context)
{
    return (int64_t)context->operands[1];
}

HOT void builtin_rename_point(struct context *context, const struct string *point, const struct string *name)
{
    hit_of(context)->point = point;
    hit_of(context)->name = name;
}

/* ---- Arguments as text. Each of these adds nothing and is false if the memory cannot be read. ---- */

/* No handler is between an error and its report when it calls a builtin, so the message's space is free. */
static inline struct string *spare(struct context *context)
{
    return scratch_string(context, SCRATCH_MESSAGE);
}

static COLD const word_t *fetch(struct context *context, uint64_t address, uint64_t size)
{
    char *into = spare(context)->bytes;
    if (platform_read(context, SPACE_USER, into, address, size))
        return (const word_t *)into;
    platform_note_failed_read(context, address, size);
    return NULL;
}

static COLD void put_quoted(struct string *out, const char *bytes, uint64_t count, bool is_cut)
{
    put(out, "\"");
    for (uint64_t i = 0; i < count; i++)
        format_escaped(out, core_settings.string_limit, (uint8_t)bytes[i]);
    put(out, is_cut ? "\"..." : "\"");
}

static COLD bool put_string(struct context *context, struct string *out, uint64_t address, uint64_t most)
{
    char *bytes = spare(context)->bytes;
    most = smaller(most, core_settings.string_limit);
    int64_t length = platform_read_text(context, SPACE_USER, bytes, address, most + 1);
    if (length >= 0)
        put_quoted(out, bytes, smaller((uint64_t)length, most), (uint64_t)length > most);
    else
        platform_note_failed_read(context, address, most + 1);
    return length >= 0;
}

static COLD bool put_buffer(struct context *context, struct string *out, uint64_t address, uint64_t size)
{
    const word_t *bytes = fetch(context, address, smaller(size, SHOWN_BYTES));
    if (bytes)
        put_quoted(out, (const char *)bytes, smaller(size, SHOWN_BYTES), size > SHOWN_BYTES);
    return bytes;
}

/* A list that would be cut ends in dots instead. */
static COLD bool put_strings(struct context *context, struct string *out, uint64_t address)
{
    const word_t *item = fetch(context, address, sizeof *item);
    if (!item)
        return false;
    uint64_t reserved = sizeof ", ...]" + (out->length ? ROOM_AFTER_STRINGS : 0);
    put(out, "[");
    for (uint64_t count = 0; item && *item;
         item = fetch(context, address + ++count * sizeof *item, sizeof *item)) {
        uint64_t string = *item;
        put(out, count ? ", " : "");
        uint64_t start = out->length;
        if (count < SHOWN_STRINGS && !put_string(context, out, string, SHOWN_BYTES))
            put_number(out, "", 'p', (int64_t)string);
        if (count == SHOWN_STRINGS || out->length + reserved > core_settings.string_limit) {
            out->length = start;
            put(out, "...");
            break;
        }
    }
    put(out, "]");
    return true;
}

static COLD void put_environment(struct context *context, struct string *out, uint64_t address)
{
    uint64_t count = 0;
    const word_t *item;
    while ((item = fetch(context, address + count * sizeof *item, sizeof *item)) && *item &&
           count < MOST_VARIABLES)
        count++;
    put_number(out, "", 'p', (int64_t)address);
    if (!item)
        return;
    put_number(out, " /* ", 'd', (int64_t)count);
    put(out, count == 1 ? " var */" : " vars */");
}

static COLD bool put_two(struct context *context, struct string *out, uint64_t address, const char *first,
                         const char *second)
{
    const word_t *words = fetch(context, address, 2 * sizeof *words);
    if (!words)
        return false;
    put_number(out, first, 'd', (int64_t)words[0]);
    put_number(out, second, 'd', (int64_t)words[1]);
    put(out, "}");
    return true;
}

static COLD bool put_descriptors(struct context *context, struct string *out, uint64_t address)
{
    const word_t *both = fetch(context, address, sizeof *both);
    if (!both)
        return false;
    put_number(out, "[", 'd', (int32_t)*both);
    put_number(out, ", ", 'd', (int32_t)(*both >> 32));
    put(out, "]");
    return true;
}

static COLD bool put_signals(struct context *context, struct string *out, uint64_t address)
{
    const word_t *set = fetch(context, address, sizeof *set);
    if (!set)
        return false;
    uint64_t bits = *set;
    bool is_mostly_set = __builtin_popcountll(bits) > 42;
    put(out, is_mostly_set ? "~[" : "[");
    bits = is_mostly_set ? ~bits : bits;
    for (int64_t signal = 1; bits; signal++, bits >>= 1) {
        if (!(bits & 1))
            continue;
        builtin_name_of(context, spare(context), KIND_SIGNAL, signal);
        put(out, spare(context)->bytes + (signal <= NAMED_SIGNALS ? sizeof "SIG" - 1 : 0));
        put(out, bits > 1 ? " " : "");
    }
    put(out, "]");
    return true;
}

/* The two words are the address's bytes, as they lie in memory. As RFC 5952 has it, the first of the longest
 * runs of zero groups becomes "::". */
static COLD void put_host(struct string *out, uint64_t family, uint64_t first, uint64_t second)
{
    bool is_mapped = family == FAMILY_INET6 && !first && (uint32_t)second == 0xffff0000;
    if (family == FAMILY_INET || is_mapped) {
        put(out, is_mapped ? "::ffff:" : "");
        for (uint64_t i = 0; i < 4; i++)
            put_number(out, i ? "." : "", 'd', (uint8_t)((is_mapped ? second >> 32 : first) >> i * 8));
        return;
    }
    uint64_t gap = 8;
    uint64_t gap_length = 1;
    for (uint64_t i = 0, run = 0; i < 8; i++) {
        run = (uint16_t)((i < 4 ? first : second) >> i % 4 * 16) ? 0 : run + 1;
        gap = run > gap_length ? i + 1 - run : gap;
        gap_length = run > gap_length ? run : gap_length;
    }
    for (uint64_t i = 0; i < 8; i++) {
        if (i - gap < gap_length)
            put(out, i == gap ? "::" : "");
        else
            put_number(out, i && i != gap + gap_length ? ":" : "", 'x',
                       __builtin_bswap16((uint16_t)((i < 4 ? first : second) >> i % 4 * 16)));
    }
}

void builtin_socket_host(struct context *context, struct string *result, int64_t family, int64_t first,
                         int64_t second)
{
    (void)context;
    result->length = 0;
    put_host(result, (uint64_t)family, (uint64_t)first, (uint64_t)second);
    string_finish(result);
}

static COLD bool put_socket_address(struct context *context, struct string *out, uint64_t address,
                                    uint64_t size)
{
    const word_t *words =
        size < sizeof(uint16_t) ? NULL : fetch(context, address, smaller(size, 4 * sizeof *words));
    if (!words)
        return false;
    uint16_t family = (uint16_t)words[0];
    uint16_t port = __builtin_bswap16((uint16_t)(words[0] >> 16));
    put(out, "{sa_family=");
    names_append(out, KIND_FAMILY, family);
    if (family == FAMILY_INET && size >= sizeof *words) {
        put_number(out, ", sin_port=htons(", 'd', port);
        put(out, "), sin_addr=inet_addr(\"");
        put_host(out, family, words[0] >> 32, 0);
        put(out, "\")");
    } else if (family == FAMILY_INET6 && size >= 3 * sizeof *words) {
        put_number(out, ", sin6_port=htons(", 'd', port);
        put(out, "), sin6_addr=\"");
        put_host(out, family, words[1], words[2]);
        put(out, "\"");
    } else if (family == FAMILY_UNIX && size > sizeof family) {
        bool is_abstract = !(uint8_t)(words[0] >> 16);
        put(out, is_abstract ? ", sun_path=@" : ", sun_path=");
        if (is_abstract)
            put_buffer(context, out, address + sizeof family + 1, size - sizeof family - 1);
        else
            put_string(context, out, address + sizeof family, UNIX_PATH_BYTES);
    }
    put(out, "}");
    return true;
}

static inline HOT bool put_pointee(struct context *context, struct string *out, uint64_t kind, uint64_t index)
{
    const uint64_t *operands = context->operands;
    uint64_t address = operands[index];
    bool has_result = operands[SYSCALL_RETURNED_OPERAND] && (int64_t)operands[RETURN_OPERAND] >= 0;
    switch (kind) {
    case KIND_STRING:
        return put_string(context, out, address, UINT64_MAX);
    case KIND_BUFFER:
        return put_buffer(context, out, address, operands[index + 1]);
    case KIND_RESULT_BUFFER:
        return has_result &&
               put_buffer(context, out, address, smaller(operands[RETURN_OPERAND], operands[index + 1]));
    case KIND_STRINGS:
        return put_strings(context, out, address);
    case KIND_ENVIRONMENT:
        put_environment(context, out, address);
        return true;
    case KIND_TIMESPEC:
    case KIND_TIMEVAL:
        return put_two(context, out, address,
                       "{tv_sec=", kind == KIND_TIMESPEC ? ", tv_nsec=" : ", tv_usec=");
    case KIND_LIMITS:
        return put_two(context, out, address, "{rlim_cur=", ", rlim_max=");
    case KIND_SOCKET_ADDRESS:
        return put_socket_address(context, out, address, (uint32_t)operands[index + 1]);
    case KIND_RESULT_PAIR:
        return has_result && put_descriptors(context, out, address);
    case KIND_SIGNAL_SET:
        return put_signals(context, out, address);
    default:
        return false;
    }
}

static inline HOT void put_argument(struct context *context, struct string *out, uint64_t kind,
                                    uint64_t index)
{
    int64_t value = kind_extend((int)kind, context->operands[index]);
    uint32_t before = index ? (uint32_t)context->operands[index - 1] : 0;
    uint32_t family = (uint32_t)context->operands[0];
    if (kind_is_address((int)kind)) {
        if (!value)
            put(out, "NULL");
        else if (!put_pointee(context, out, kind, index))
            put_number(out, "", 'p', value);
    } else if (kind == KIND_MODE || kind == KIND_NEW_MODE) {
        put_number(out, (uint16_t)value < 010 ? "00" : "0", 'o', (uint16_t)value);
    } else if (kind == KIND_HEX || kind == KIND_SIZE) {
        put_number(out, "", kind == KIND_HEX && value ? 'p' : 'u', value);
    } else if (kind == KIND_OPTION && before == LEVEL_TCP) {
        names_append(out, KIND_TCP_OPTION, value);
    } else if ((kind == KIND_OPTION && before != LEVEL_SOCKET) ||
               (kind == KIND_PROTOCOL && family != FAMILY_INET && family != FAMILY_INET6)) {
        put_number(out, "", 'd', value);
    } else {
        names_append(out, kind, value);
    }
}

HOT void builtin_syscall_argument(struct context *context, struct string *result, int64_t kind, int64_t index)
{
    result->length = 0;
    put_argument(context, result, (uint64_t)kind, (uint64_t)index % FUNCTION_ARGUMENTS);
    string_finish(result);
}

COLD void builtin_syscall_arguments(struct context *context, struct string *result)
{
    const char *kinds = KINDS[context->operands[SYSCALL_NUMBER_OPERAND] % SYSCALL_LIMIT];
    result->length = 0;
    for (uint64_t i = 0; i < FUNCTION_ARGUMENTS && kinds[i]; i++) {
        if (i && kinds[i] == KIND_NEW_MODE && !(context->operands[i - 1] & CREATES_FILE))
            break;
        put(result, i ? ", " : "");
        put_argument(context, result, (uint8_t)kinds[i], i);
    }
    /* What does not fit is cut in silence: the text is a summary, and not the script's data. */
    result->length = smaller(result->length, core_settings.string_limit);
    string_finish(result);
}
