#include "tools/profile/sampler/sampler.h"

#include <stdlib.h>
#include <string.h>

#include "abi/script_frames.h"
#include "abi/user_maps.h"
#include "debuginfo/symbol_names.h"
#include "runtime/control/values.h"
#include "runtime/maps/user_images.h"
#include "support/system/clock.h"

#define UNKNOWN "[unknown]"

enum {
    KERNEL_FRAMES = 64 /* the most that backtrace() gives */
};

static struct sampler *sampler_of(struct tap *tap)
{
    return (struct sampler *)((char *)tap - offsetof(struct sampler, tap));
}

static char *take_text(struct arena *arena, struct values *values)
{
    const struct string *string = take_string(values);
    return arena_text(arena, string->bytes, string->length);
}

static enum place_kind kind_at(uint64_t address)
{
    return address > INT64_MAX ? PLACE_KERNEL : PLACE_USER;
}

/* The copies that the compiler has made of a function are one place. So is a built-in method, whoever calls
 * it. */
static void read_name(struct sampler *sampler, struct arena *scratch, struct values *values)
{
    struct profile *profile = sampler->profile;
    uint64_t address = (uint64_t)take_long(values);
    bool is_return = take_long(values);
    const char *name = take_text(scratch, values);
    const char *file = take_text(scratch, values);
    int64_t kind = take_long(values);
    int line = (int)take_long(values);
    pid_t process = (pid_t)take_long(values);
    uint64_t checksum = (uint64_t)take_long(values);
    uint64_t in_file = (uint64_t)take_long(values) - is_return;
    struct sampled_frame *frame =
        number_map_obtain(profile->arena, &sampler->places[is_return], address, sizeof *frame);
    if (kind == FRAME_NATIVE) {
        frame->place = profile_place(profile, kind_at(address), symbol_origin(scratch, name), file);
        if (sampler->is_local && checksum && *file == '/' && !frame->origin)
            frame->origin = sources_origin(&sampler->sources, process, file, checksum, in_file);
    } else {
        const struct place *method =
            profile_place(profile, PLACE_SCRIPT, name, kind == FRAME_RUBY_BUILTIN ? "" : file);
        frame->place = profile_line(profile, method, file, line);
    }
}

typedef VECTOR(uint64_t) word_list;

static word_list take_addresses(struct arena *scratch, struct values *values)
{
    word_list addresses = {0};
    for (char *text = take_text(scratch, values), *end;; text = end) {
        uint64_t address = strtoull(text, &end, 16);
        if (end == text)
            return addresses;
        vector_push(scratch, &addresses, address);
    }
}

/* Code that nothing names has another address in each run, so all of it is one place. */
static struct sampled_frame frame_at(struct sampler *sampler, const word_list *addresses, size_t depth)
{
    uint64_t address = addresses->items[depth];
    const struct sampled_frame *named = number_map_find(&sampler->places[depth > 0], address);
    if (named)
        return *named;
    const struct place *known =
        sampler->is_local && sampler->process && !(address >> MAPS_TAG_SHIFT)
            ? jit_place(&sampler->jit, sampler->profile, sampler->process, address - (depth > 0))
            : NULL;
    return (struct sampled_frame){
        known ? known : profile_place(sampler->profile, kind_at(address), UNKNOWN, ""), NULL};
}

static void add_frames(struct sampler *sampler, const word_list *addresses)
{
    for (size_t i = addresses->count; i-- > 0;)
        vector_push(sampler->profile->arena, &sampler->frames, frame_at(sampler, addresses, i));
}

static void add_place(struct sampler *sampler, const struct place *place)
{
    vector_push(sampler->profile->arena, &sampler->frames, (struct sampled_frame){place, NULL});
}

static void add_label(struct sampler *sampler, const char *text)
{
    add_place(sampler, profile_place(sampler->profile, PLACE_LABEL, text, ""));
}

static void add_cut(struct sampler *sampler, enum shortfall kind, uint64_t count)
{
    add_place(sampler, profile_note_cut(sampler->profile, kind, count));
}

static bool passes_through(struct sampler *sampler, const word_list *addresses, const char *name)
{
    for (size_t i = 0; i < addresses->count; i++)
        if (strcmp(frame_at(sampler, addresses, i).place->name, name) == 0)
            return true;
    return false;
}

/* Some stacks that could not be unwound have no more to them. A process that is ending, or is loading another
 * program, has given up its memory. And tscript spends some of a target's time: before the command starts,
 * and in learning of each program and library. */
static void explain_failure(struct sampler *sampler, const char *thread, const word_list *kernel,
                            word_list *user, uint64_t count)
{
    bool is_launcher =
        strncmp(thread, "tscript", strlen("tscript")) == 0 && passes_through(sampler, user, UNKNOWN);
    if (passes_through(sampler, kernel, "do_exit") || passes_through(sampler, kernel, "bprm_execve")) {
        user->count = 0;
    } else if (is_launcher || passes_through(sampler, user, OWN_CODE_NAME) ||
               passes_through(sampler, kernel, "ptrace_stop")) {
        user->count = 0;
        add_label(sampler, OWN_CODE_NAME);
    } else {
        add_cut(sampler, SHORT_UNWINDING, count);
    }
}

static void read_stack(struct sampler *sampler, struct arena *scratch, struct values *values)
{
    uint64_t count = (uint64_t)take_long(values);
    sampler->process = (pid_t)take_long(values);
    const char *thread = take_text(scratch, values);
    word_list kernel = take_addresses(scratch, values);
    word_list user = take_addresses(scratch, values);
    bool is_held = take_long(values);
    sampler->frames.count = 0;
    add_label(sampler, *thread ? thread : "[no name]");
    if (user.count && vector_last(&user) < CUT_KINDS) {
        if (user.items[--user.count] == CUT_BY_FAILURE)
            explain_failure(sampler, thread, &kernel, &user, count);
        else
            add_cut(sampler, SHORT_DEEP_USER, count);
    }
    add_frames(sampler, &user);
    if (kernel.count >= KERNEL_FRAMES || kernel.count >= sampler->sampling->depth)
        add_cut(sampler, SHORT_DEEP_KERNEL, count);
    add_frames(sampler, &kernel);
    if (is_held)
        add_label(sampler, HELD_LABEL);
    sources_add(&sampler->sources, sampler->profile, &sampler->frames, count);
}

enum sampler_record sampler_record_kind(const struct sampler *sampler, uint32_t format)
{
    const struct bundle_format *shape = &sampler->bundle->formats.items[format];
    return (enum sampler_record)(shape->directives.count ? *shape->directives.items[0].prefix : '\0');
}

static bool on_record(struct tap *tap, uint32_t format, const uint64_t *words, uint64_t count)
{
    struct sampler *sampler = sampler_of(tap);
    enum sampler_record kind = sampler_record_kind(sampler, format);
    struct values values = {words, words + count};
    struct arena scratch = {0};
    if (kind == RECORD_NAME)
        read_name(sampler, &scratch, &values);
    else if (kind == RECORD_STACK)
        read_stack(sampler, &scratch, &values);
    else if (kind == RECORD_TURN)
        sampler->profile->shortfalls[SHORT_IDLE] += (uint64_t)take_long(&values);
    arena_free(&scratch);
    return true;
}

static void on_armed(struct tap *tap, pid_t target)
{
    (void)target;
    struct sampler *sampler = sampler_of(tap);
    sampler->start = clock_now();
    sampler->profile->start = clock_wall();
}

static bool on_drained(struct tap *tap, uint64_t missed)
{
    struct sampler *sampler = sampler_of(tap);
    struct profile *profile = sampler->profile;
    profile->shortfalls[SHORT_LOST] = missed;
    profile->elapsed = sampler->start ? clock_now() - sampler->start : 0;
    return true;
}

struct tap *sampler_listen(struct sampler *sampler)
{
    sampler->tap = (struct tap){.armed = on_armed, .record = on_record, .drained = on_drained};
    return &sampler->tap;
}

static void settle(struct sampler *sampler)
{
    jit_finish(&sampler->jit, sampler->profile->arena, &sampler->advice);
    sources_finish(&sampler->sources, sampler->profile);
}

void sampler_forget(struct sampler *sampler)
{
    settle(sampler);
    sampler->places[0] = sampler->places[1] = (struct number_map){0};
    sampler->frames = (sampled_frame_list){0};
    profile_clear(sampler->profile);
}

void sampler_finish(struct sampler *sampler)
{
    settle(sampler);
    free((void *)sampler->advice.items);
}
