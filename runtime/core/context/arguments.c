/* The probed function's name, arguments and registers. A site in user space has them in its names and
 * registers, and a function of the kernel in its probe point and operands. */
#include "runtime/core/builtins.h"

#include "abi/kernel.h"

static inline const struct string *next_name(const struct string *name)
{
    return (const struct string *)(name->bytes + string_words(name->length) * sizeof(word_t));
}

/* The point of a site on a program's own code, which follows its name and provider. NULL for any other. */
static const struct string *site_point(const struct context *context)
{
    const struct string *point = context->site ? next_name(next_name(context->site)) : NULL;
    return point && point->length ? point : NULL;
}

void builtin_site(struct context *context, struct string *result, int64_t part)
{
    const struct string *text =
        context->site && part == SITE_PROVIDER ? next_name(context->site) : context->site;
    string_set_bytes(result, text ? text->bytes : result->bytes, text ? text->length : 0);
}

HOT int64_t builtin_signature(struct context *context, int64_t field)
{
    if (!context->site || field > MAX_OPERANDS)
        return 0;
    uint64_t signature = ((const word_t *)context->site)[-1];
    if (field < 0)
        return (int64_t)(field == SIGNATURE_FLOATS ? signature >> SIGNATURE_FLOATS_SHIFT : signature);
    return (int64_t)signature_field(signature, (uint64_t)field);
}

/* Only an alias makes the two differ. */
void builtin_point(struct context *context, struct string *result, int64_t as_written)
{
    const struct hit *hit = hit_of(context);
    const struct string *point =
        as_written && !string_equal(hit->name, hit->point) ? NULL : site_point(context);
    if (point)
        string_set_bytes(result, point->bytes, point->length);
    else
        string_copy(result, as_written ? hit->name : hit->point);
}

/* A marker has a provider. In the kernel, the name is the last argument of the point. */
void builtin_function_name(struct context *context, struct string *result)
{
    static const char BEFORE[][12] = {"function(\"", "statement(\""};
    if (context->site) {
        string_set_bytes(result, context->site->bytes,
                         next_name(context->site)->length ? 0 : context->site->length);
        return;
    }
    const struct string *point = hit_of(context)->point;
    uint64_t start = point->length;
    for (uint64_t i = 0; i < 2 * point->length && start == point->length; i++) {
        uint64_t same = 0;
        while (BEFORE[i % 2][same] && BEFORE[i % 2][same] == point->bytes[i / 2 + same])
            same++;
        start = BEFORE[i % 2][same] ? start : i / 2 + same;
    }
    uint64_t end = start;
    while (end < point->length && point->bytes[end] != '"' && point->bytes[end] != '@')
        end++;
    string_set_bytes(result, point->bytes + start, end - start);
}

HOT int64_t builtin_register(struct context *context, int64_t number)
{
    return (uint64_t)number < SAVED_WORDS ? (int64_t)context_registers(context)[number] : 0;
}

/* A marker has a provider, and other operands. */
static inline uint64_t convention_here(const struct context *context)
{
    return context->site && !next_name(context->site)->length
               ? context->operands[USER_BOUNDS_OPERAND] & CONVENTION_MASK
               : CONVENTION_C;
}

/* What Go passes on the stack can be found only by its type. */
static COLD int64_t go_register(struct context *context, int64_t number)
{
    if (convention_here(context) == CONVENTION_GO && number >= 1 && number <= GO_REGISTER_ARGUMENTS)
        return builtin_register(context, (int64_t)SAVED_GO_ARGUMENT(number - 1));
    error_raise(context, FAILURE_ERROR,
                "this function of Go's has that value on its stack; read it by its name");
    return 0;
}

HOT int64_t builtin_argument(struct context *context, int64_t number)
{
    if (UNLIKELY(convention_here(context) != CONVENTION_C))
        return go_register(context, number);
    if (UNLIKELY(number < 1 || (number > FUNCTION_ARGUMENTS && !context->site))) {
        error_raise_number(context, "cannot read argument ", 'd', number);
        return 0;
    }
    if (!context->site)
        return (int64_t)context->operands[number - 1];
    if (number <= REGISTER_ARGUMENTS)
        return builtin_register(context, (int64_t)SAVED_ARGUMENT(number - 1));
    return builtin_user_integer(context,
                                builtin_register(context, SAVED_SP) + STACK_ARGUMENTS_OFFSET +
                                    8 * (number - 1 - REGISTER_ARGUMENTS),
                                8);
}

HOT int64_t builtin_result(struct context *context)
{
    if (UNLIKELY(convention_here(context) != CONVENTION_C))
        return go_register(context, 1);
    return context->site ? builtin_register(context, SAVED_RESULT)
                         : (int64_t)context->operands[RETURN_OPERAND];
}
