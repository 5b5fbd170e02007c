#include "tools/profile/sampler/sampler.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "abi/user_maps.h"
#include "debuginfo/symbol_names.h"
#include "runtime/control/values.h"
#include "runtime/maps/user_images.h"
#include "support/system/clock.h"
#include "support/system/embedded.h"

#define UNKNOWN "[unknown]"

enum {
    KERNEL_FRAMES = 64 /* the most that backtrace() gives */
};

const char *sampler_script(struct arena *arena, const struct sampling *sampling)
{
    /* A task's own clock stops while it sleeps, and interrupts no other process. */
    const char *timer = sampling->is_system_wide ? "perf.sw.cpu_clock" : "perf.sw.task_clock";
    bool skips_idle = sampling->is_system_wide && !sampling->keeps_idle;
    return arena_printf(arena, "probe %s.sample(%" PRIu64 ")%s { %stake_sample(@__NATIVE_%s) }\n\n%s",
                        sampling->point ? sampling->point : timer, sampling->period,
                        sampling->is_system_wide ? "" : ".process",
                        skips_idle ? "if (is_idle()) idle_samples++ else " : "",
                        sampling->keeps_native ? "ALL" : "FOLDED", embedded_find("sampler.tp.in")->bytes);
}

struct limits sampler_limits(const struct sampling *sampling, uint64_t memory)
{
    uint64_t usual = (sampling->is_system_wide ? 256 : 128) * MEBIBYTE;
    /* Stacks need less than this, but names in C++ and paths can be long. */
    uint64_t string_size = sampling->depth <= DEFAULT_DEPTH ? 8192 : MAX_STRING_SIZE;
    return (struct limits){.actions = INT64_MAX,
                           .backtrace = sampling->depth,
                           .string_size = string_size,
                           .memory = memory ? memory : usual};
}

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

/* The copies that the compiler has made of a function are one place. */
static void read_name(struct sampler *sampler, struct arena *scratch, struct values *values)
{
    uint64_t address = (uint64_t)take_long(values);
    struct number_map *places = &sampler->places[take_long(values) != 0];
    const char *name = symbol_origin(scratch, take_text(scratch, values));
    const char *file = take_text(scratch, values);
    const struct place **place =
        (const struct place **)number_map_obtain(sampler->profile->arena, places, address, sizeof *place);
    *place = profile_place(sampler->profile, kind_at(address), name, file);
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
static const struct place *place_at(struct sampler *sampler, const word_list *addresses, size_t depth)
{
    uint64_t address = addresses->items[depth];
    const struct place **place = (const struct place **)number_map_find(&sampler->places[depth > 0], address);
    const struct place *known = place ? *place : NULL;
    if (!known && sampler->is_local && sampler->process && !(address >> MAPS_TAG_SHIFT))
        known = jit_place(&sampler->jit, sampler->profile, sampler->process, address - (depth > 0));
    return known ? known : profile_place(sampler->profile, kind_at(address), UNKNOWN, "");
}

static void add_frames(struct sampler *sampler, const word_list *addresses)
{
    for (size_t i = addresses->count; i-- > 0;)
        vector_push(sampler->profile->arena, &sampler->frames, place_at(sampler, addresses, i));
}

static void add_cut(struct sampler *sampler, enum shortfall kind, uint64_t count)
{
    vector_push(sampler->profile->arena, &sampler->frames, profile_note_cut(sampler->profile, kind, count));
}

static bool passes_through(struct sampler *sampler, const word_list *addresses, const char *name)
{
    for (size_t i = 0; i < addresses->count; i++)
        if (strcmp(place_at(sampler, addresses, i)->name, name) == 0)
            return true;
    return false;
}

/* Some stacks that could not be unwound have no more to them. A process that is ending, or is loading another
 * program, has given up its memory. And tscript spends some of a target's time: before the command starts,
 * and in learning of each program and library. */
static void explain_failure(struct sampler *sampler, const char *thread, const word_list *kernel,
                            word_list *user, uint64_t count)
{
    struct profile *profile = sampler->profile;
    bool is_launcher =
        strncmp(thread, "tscript", strlen("tscript")) == 0 && passes_through(sampler, user, UNKNOWN);
    if (passes_through(sampler, kernel, "do_exit") || passes_through(sampler, kernel, "bprm_execve")) {
        user->count = 0;
    } else if (is_launcher || passes_through(sampler, user, OWN_CODE_NAME) ||
               passes_through(sampler, kernel, "ptrace_stop")) {
        user->count = 0;
        vector_push(profile->arena, &sampler->frames, profile_place(profile, PLACE_LABEL, OWN_CODE_NAME, ""));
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
    sampler->frames.count = 0;
    vector_push(sampler->profile->arena, &sampler->frames,
                profile_place(sampler->profile, PLACE_LABEL, *thread ? thread : "[no name]", ""));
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
    profile_add(sampler->profile, &sampler->frames, count);
}

static bool on_record(struct tap *tap, uint32_t format, const uint64_t *words, uint64_t count)
{
    struct sampler *sampler = sampler_of(tap);
    const struct bundle_format *shape = &sampler->bundle->formats.items[format];
    const char *letter = shape->directives.count ? shape->directives.items[0].prefix : "";
    struct values values = {words, words + count};
    struct arena scratch = {0};
    if (*letter == 'n')
        read_name(sampler, &scratch, &values);
    else if (*letter == 's')
        read_stack(sampler, &scratch, &values);
    else if (*letter == 'i')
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
