#include "tools/record/output/status.h"

#include <inttypes.h>
#include <stdio.h>

#include "support/printable.h"
#include "tools/record/output/memory.h"
#include "tools/record/output/requests.h"

static void show_channels(struct arena *arena, const struct recording *recording, enum domain domain)
{
    const char *title = domain == DOMAIN_KERNEL ? "Kernel" : "User";
    const struct channels *channels = &recording->settings.channels[domain];
    bool is_in_flight = recording->settings.flight.is_on;
    if (channels->names.count)
        printf("  %s channels: %s\n", title, text_list_join(arena, &channels->names, ", "));
    if (channels->disabled.count)
        printf("  %s channels that are disabled: %s\n", title,
               text_list_join(arena, &channels->disabled, ", "));
    if (is_in_flight && plan_has_domain(&recording->plan, domain))
        printf("  %s events in memory: the latest %" PRIu64 " bytes\n", title,
               flight_memory_size(recording, domain));
    else if (!is_in_flight && channels->buffer_size)
        printf("  %s buffers: %" PRIu64 " bytes each\n", title, channels->buffer_size);
    if (channels->files.size)
        printf("  %s files: up to %" PRIu64 " bytes each%s\n", title, channels->files.size,
               channels->files.count
                   ? arena_printf(arena, ", and %" PRIu64 " for a CPU", channels->files.count)
                   : "");
    if (channels->waits || channels->drops)
        printf("  At a full buffer, a program %s%s\n", channels->waits ? "waits" : "drops the event",
               channels->longest_wait
                   ? arena_printf(arena, " for up to %" PRIu64 " us", channels->longest_wait)
                   : "");
}

void output_show_status(struct arena *arena, const struct recording *recording, const struct tally *tally)
{
    const struct output_settings *settings = &recording->settings;
    if (settings->flight.is_on)
        printf("  Snapshots written: %" PRIu64 "\n", tally->snapshots);
    if (settings->flight.script)
        printf("  Script: %s\n", printable_text(arena, settings->flight.script));
    if (tally->requests)
        printf("  %s\n", requests_describe(arena, tally));
    if (settings->rotation.size)
        printf("  Rotation: at %" PRIu64 " bytes\n", settings->rotation.size);
    if (settings->rotation.period)
        printf("  Rotation: every %" PRIu64 " us\n", settings->rotation.period);
    if (tally->chunks)
        printf("  Chunks archived: %" PRIu64 "\n", tally->chunks);
    show_channels(arena, recording, DOMAIN_KERNEL);
    show_channels(arena, recording, DOMAIN_USER);
}
