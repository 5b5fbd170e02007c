/* Builtins that steer the run or read the probed program, written once over what each runtime provides. */
#include "runtime/core/builtins.h"

void builtin_exit(struct context *context)
{
    (void)context;
    if (!LOAD_UNORDERED(region_header()->stop))
        STORE_RELEASE(region_header()->stop, STOP_EXIT);
}

void builtin_abort(struct context *context)
{
    builtin_exit(context);
    hit_of(context)->failure = FAILURE_ABORT;
}

void builtin_error(struct context *context, const struct string *message)
{
    error_raise(context, FAILURE_ERROR, message->bytes);
}

HOT int64_t builtin_target(struct context *context)
{
    (void)context;
    return region_header()->target;
}

HOT int64_t builtin_host(struct context *context, int64_t fact)
{
    (void)context;
    const struct region_header *header = region_header();
    if (fact == HOST_PID || fact == HOST_USER)
        return fact == HOST_PID ? (int64_t)header->controller : header->controller_user;
    if (fact == HOST_PAGE_SHIFT)
        return header->page_shift;
    return fact == HOST_TICK_RATE ? header->clocks.tick_rate : (int64_t)core_settings.string_limit;
}

/* A counter that starts at the time of the first call, scrambled. It is not for secrets. */
int64_t builtin_random(struct context *context)
{
    uint64_t *state = &hit_of(context)->random;
    if (!*state)
        *state = (uint64_t)builtin_wall_clock(context) ^ context->worker << 32;
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    for (int round = 0; round < 2; round++)
        value = (value ^ value >> 32) * 0xd6e8feb86659fd93;
    return (int64_t)((value ^ value >> 32) >> 1);
}

/* The only string that may hold NULs, for %m and %M. */
void builtin_memory(struct context *context, struct string *result, int64_t address, int64_t size,
                    int64_t only_user, int64_t in_hex)
{
    uint64_t width = in_hex ? 2 : 1;
    uint64_t wanted = size < 0 ? 0 : smaller((uint64_t)size, core_settings.string_limit + 1);
    uint64_t count = smaller(wanted, core_settings.string_limit / width);
    if ((only_user || !platform_read(context, SPACE_KERNEL, result->bytes, (uint64_t)address, count)) &&
        !platform_read(context, SPACE_USER, result->bytes, (uint64_t)address, count)) {
        platform_note_failed_read(context, (uint64_t)address, count);
        error_raise_number(context, "read fault at ", 'p', address);
        return;
    }
    for (uint64_t i = count * width; in_hex && i-- > 0;)
        result->bytes[i] = "0123456789abcdef"[(uint8_t)result->bytes[i / 2] >> (i % 2 ? 0 : 4) & 0xf];
    if (count < wanted)
        STORE_UNORDERED(region_header()->truncated, true);
    result->length = count * width;
    string_finish(result);
}

HOT int64_t builtin_operand(struct context *context, int64_t number)
{
    assume_no_failure(context);
    if (UNLIKELY((uint64_t)number >= MAX_OPERANDS || context->bad_operands >> number & 1)) {
        error_raise_number(context, "this marker has no readable $arg", 'd', number + 1);
        return 0;
    }
    return (int64_t)context->operands[number];
}

HOT int64_t builtin_has_operand(struct context *context, int64_t number)
{
    return (uint64_t)number < MAX_OPERANDS && !(context->bad_operands >> number & 1);
}

static inline HOT int64_t read_integer(struct context *context, enum address_space space, int64_t address,
                                       int64_t size)
{
    assume_no_failure(context);
    uint64_t *value = &hit_of(context)->fetched;
    *value = 0;
    uint64_t count = smaller((uint64_t)size, sizeof *value);
    if (UNLIKELY(!platform_read(context, space, value, (uint64_t)address, count))) {
        if (space == SPACE_USER)
            platform_note_failed_read(context, (uint64_t)address, count);
        error_raise_number(context, space == SPACE_USER ? "user copy fault at " : "kernel read fault at ",
                           'p', address);
    }
    return (int64_t)*value;
}

static inline HOT void read_string(struct context *context, enum address_space space, struct string *result,
                                   int64_t address, int64_t limit)
{
    /* One byte more than fits, to tell whether the string was cut. */
    uint64_t most = smaller((uint64_t)limit, core_settings.string_limit + 1);
    enum shortcut shortcut = space == SPACE_USER
                                 ? platform_try_user_string(context, result, (uint64_t)address, most)
                                 : SHORTCUT_NONE;
    if (LIKELY(shortcut == SHORTCUT_DONE)) {
        assume_no_failure(context);
        return;
    }
    int64_t length = shortcut == SHORTCUT_FAULT
                         ? -1
                         : platform_read_text(context, space, result->bytes, (uint64_t)address, most);
    if (UNLIKELY(length < 0)) {
        if (space == SPACE_USER)
            platform_note_failed_read(context, (uint64_t)address, most);
        error_raise_number(
            context, space == SPACE_USER ? "user string copy fault at " : "kernel string copy fault at ", 'p',
            address);
        return;
    }
    result->length = (uint64_t)length;
    string_finish(result);
}

HOT int64_t builtin_user_integer(struct context *context, int64_t address, int64_t size)
{
    return read_integer(context, SPACE_USER, address, size);
}

int64_t builtin_user_store(struct context *context, int64_t address, int64_t size, int64_t value)
{
    uint64_t *bytes = &hit_of(context)->fetched;
    *bytes = (uint64_t)value;
    if (!platform_write(context, (uint64_t)address, bytes, smaller((uint64_t)size, sizeof *bytes)))
        error_raise_number(context, "user write fault at ", 'p', address);
    return value;
}

HOT void builtin_count_as_dropped_unless(struct context *context, int64_t condition)
{
    (void)context;
    if (!condition)
        FETCH_AND_ADD(region_header()->losses[LOSS_KERNEL], 1);
}

COLD void builtin_delay(struct context *context, int64_t nanoseconds)
{
    int64_t start = builtin_steady_clock(context);
    while (builtin_steady_clock(context) - start < nanoseconds)
        continue;
}

HOT int64_t builtin_kernel_integer(struct context *context, int64_t address, int64_t size)
{
    return read_integer(context, SPACE_KERNEL, address, size);
}

HOT void builtin_user_string(struct context *context, struct string *result, int64_t address, int64_t limit)
{
    read_string(context, SPACE_USER, result, address, limit);
}

HOT void builtin_kernel_string(struct context *context, struct string *result, int64_t address, int64_t limit)
{
    read_string(context, SPACE_KERNEL, result, address, limit);
}
