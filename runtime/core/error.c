/* Script errors. Raising one only marks the context; generated code looks after each call that can fail. */
#include "runtime/core/core.h"
#include "runtime/core/format.h"

static struct string *message_of(struct context *context)
{
    return scratch_string(context, SCRATCH_MESSAGE);
}

static uint64_t message_limit(void)
{
    return core_settings.string_limit > MIN_STRING_LIMIT ? core_settings.string_limit : MIN_STRING_LIMIT;
}

COLD void error_raise(struct context *context, enum failure failure, const char *text)
{
    hit_of(context)->failure = failure;
    message_of(context)->length = 0;
    error_add_text(context, text);
}

COLD void error_add_text(struct context *context, const char *text)
{
    format_text(message_of(context), message_limit(), text);
}

COLD void error_add_number(struct context *context, uint64_t style, int64_t number)
{
    format_long(message_of(context), message_limit(), style, 0, NO_PRECISION, number);
}

COLD void error_out_of_memory(struct context *context)
{
    error_raise(context, FAILURE_FATAL, "out of memory for the script's data; raise --memory from ");
    error_add_number(context, 'd', (int64_t)((core_settings.region_mask + 1) >> 20));
    error_add_text(context, "M");
}

COLD void error_no_overload(struct context *context)
{
    error_raise(context, FAILURE_ERROR, "all functions exhausted");
}

COLD void error_raise_number(struct context *context, const char *text, uint64_t style, int64_t number)
{
    error_raise(context, FAILURE_ERROR, text);
    error_add_number(context, style, number);
}

uint64_t error_catch(struct context *context, struct string *message)
{
    if (hit_of(context)->failure != FAILURE_ERROR)
        return false;
    hit_of(context)->failure = FAILURE_NONE;
    const struct string *raised = message_of(context);
    string_set_bytes(message, raised->bytes, smaller(raised->length, core_settings.string_limit));
    return true;
}

/* The error that ends the run has a place of its own, so that a full ring cannot lose it. */
static void report_fatal(struct context *context, uint64_t probe)
{
    struct fatal_error *fatal = &region_header()->fatal;
    /* The exchange covers `claimed` and `ready` together. */
    if (COMPARE_AND_SWAP(*(uint64_t *)fatal, 0, 1) == 0) {
        const struct string *message = message_of(context);
        uint64_t length = smaller(smaller(message->length, message_limit()), MESSAGE_BYTES - 1);
        for (uint64_t i = 0; i < length; i++)
            fatal->message[i] = message->bytes[i];
        fatal->message[length] = '\0';
        fatal->probe = (uint32_t)probe;
        fatal->location = (uint32_t)hit_of(context)->location;
        STORE_RELEASE(fatal->ready, true);
    }
    STORE_RELEASE(region_header()->stop, STOP_ERROR);
}

/* The handler is over, so the scratch memory after the message is free for the record. */
static void report_tolerated(struct context *context, uint64_t probe)
{
    struct string *message = message_of(context);
    string_finish(message);
    word_t *words = (word_t *)scratch_string(context, SCRATCH_MESSAGE + 1);
    uint64_t count = pack_long(words, RECORD_HEAD_WORDS, (int64_t)probe);
    count = pack_long(words, count, (int64_t)hit_of(context)->location);
    record_emit(context, (struct record *)words, FORMAT_ERROR, pack_string(words, count, message));
    hit_publish(context);
    hit_of(context)->token_position = 0;
    hit_of(context)->group_count = 0;
}

COLD void error_report(struct context *context, uint64_t probe)
{
    struct hit *hit = hit_of(context);
    if (hit->failure != FAILURE_ABORT) {
        if (FETCH_AND_ADD(region_header()->errors, 1) >= core_settings.error_limit)
            report_fatal(context, probe);
        else
            report_tolerated(context, probe);
    }
    hit->failure = FAILURE_NONE;
}
