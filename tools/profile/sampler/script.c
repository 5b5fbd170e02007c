/* Puts the sampler's script together, from the files beside this one. */
#include <inttypes.h>

#include "support/system/embedded.h"
#include "tools/profile/sampler/sampler.h"

static void add_file(struct buffer *script, const char *name)
{
    buffer_printf(script, "\n%s", embedded_find(name)->bytes);
}

static void add_kernel_timer(struct buffer *script, const struct sampling *sampling)
{
    /* A task's own clock stops while it sleeps, and interrupts no other process. */
    const char *timer = sampling->is_system_wide ? "perf.sw.cpu_clock" : "perf.sw.task_clock";
    bool skips_idle = sampling->is_system_wide && !sampling->keeps_idle;
    buffer_printf(script, "probe %s.sample(%" PRIu64 ")%s { %s", sampling->point ? sampling->point : timer,
                  sampling->period, sampling->is_system_wide ? "" : ".process",
                  skips_idle ? "if (is_idle()) idle_samples++ else " : "");
    if (sampling->point)
        buffer_add_text(script, "take_sample() }\n");
    else
        buffer_printf(script, "take_timed_sample(%" PRIu64 ") }\n", sampling->period);
}

const char *sampler_script(struct arena *arena, const struct sampling *sampling)
{
    struct buffer script = {0};
    if (sampling->subject == SAMPLE_RUNNING && sampling->is_from_outside)
        buffer_printf(&script, "probe __visit.running(%" PRIu64 ") { sample_running() }\n", sampling->period);
    else if (sampling->subject == SAMPLE_RUNNING)
        add_kernel_timer(&script, sampling);
    else if (sampling->subject == SAMPLE_WAITING && sampling->is_from_outside)
        buffer_printf(&script, "probe __visit.waiting(%" PRIu64 ") { sample_waiting(%" PRIu64 ") }\n",
                      sampling->period, sampling->period);
    else if (sampling->subject == SAMPLE_EACH_THREAD)
        buffer_add_text(&script, "probe __visit.first { describe_thread() }\nprobe timer.ms(1) { exit() }\n");
    else if (sampling->subject == SAMPLE_WAITING)
        buffer_printf(&script, "probe perf.sw.context_switches.sample(1)%s { if (!is_idle()) leave_cpu() }\n",
                      sampling->is_system_wide ? "" : ".process");
    buffer_printf(&script, "function kept_frames:long() { return @__NATIVE_%s }\n",
                  sampling->keeps_native ? "ALL" : "FOLDED");
    add_file(&script, "sampler.tp.in");
    if (sampling->subject == SAMPLE_WAITING && !sampling->is_from_outside)
        add_file(&script, "waits.tp.in");
    if (sampling->subject == SAMPLE_WAITING || sampling->is_from_outside)
        add_file(&script, "visits.tp.in");
    if (sampling->subject == SAMPLE_ALLOCATIONS)
        add_file(&script, "allocations.tp.in");
    if (sampling->is_served)
        add_file(&script, "serving.tp.in");
    /* Only a kernel runtime can name the kernel's addresses. */
    bool has_kernel = !sampling->is_from_outside && sampling->subject != SAMPLE_ALLOCATIONS;
    buffer_printf(&script, "\nfunction kernel_symbol:string(address:long, wants_module:long) { return %s }\n",
                  has_kernel ? "__symbol_name(address, wants_module)" : "\"\"");
    return buffer_finish(&script, arena);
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
