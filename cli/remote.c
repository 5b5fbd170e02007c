#include "cli/remote.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "runtime/kernel/fitness.h"
#include "support/report.h"

static struct transport transport;
static pid_t owner; /* of the transport */

static text_list labels_of(const struct options *options)
{
    text_list labels = {0};
    struct problem problem;
    cli_require(remote_labels(options->arena, &options->remote, &labels, &problem), &problem);
    return labels;
}

size_t remote_count_hosts(const struct options *options)
{
    return labels_of(options).count;
}

void remote_fan_out(struct options *options, struct fan *fan)
{
    text_list labels = labels_of(options);
    struct problem problem;
    fan->writes_json = options->run.writes_json;
    fan->limits = (struct rotation_limits){options->run.file_bytes, options->run.file_count};
    cli_require(fan_out(fan, options->arena, &labels, &problem), &problem);
    if (!fan->own)
        return;
    options->run.output = fan->own->output;
    text_list *hosts = &options->remote.hosts;
    if (hosts->count)
        *hosts = (text_list){hosts->items + (fan->own - fan->members.items), 1, 0};
}

const char *remote_fork_hosts(struct options *options)
{
    if (options->remote.hosts.count < 2)
        return NULL;
    struct fan *fan = arena_new(options->arena, struct fan);
    fan->output = STDOUT_FILENO;
    remote_fan_out(options, fan);
    if (!fan->own)
        exit(fan_has_failed(fan) ? EXIT_FAILURE : EXIT_SUCCESS);
    return fan->own->label;
}

static void disconnect(void)
{
    if (getpid() == owner)
        transport_close(&transport);
}

struct transport *remote_connection(const struct options *options)
{
    if (!remote_is_asked(&options->remote))
        return NULL;
    if (!owner) {
        struct problem problem;
        owner = getpid();
        atexit(disconnect);
        cli_require(remote_connect(options->arena, &options->remote, &transport, &problem), &problem);
    }
    return &transport;
}

static void fail(const struct problem *problem)
{
    cli_fail("%s", problem->text);
}

void remote_enter(struct options *options)
{
    if (options->run.host || !remote_connection(options))
        return;
    struct client *client = arena_new(options->arena, struct client);
    *client = (struct client){.transport = &transport, .on_failure = fail};
    struct problem problem;
    const struct arch *machine = options->compile.machine;
    if (machine && machine != arch_by_name(transport.machine))
        cli_fail("-a names %s, but %s is %s", machine->name, transport.label, transport.machine);
    if (!remote_start_runner(client, &problem) ||
        !client_set_target(client, options->command_text, options->command_user, &options->run,
                           &options->command.program, &problem))
        fail(&problem);
    const char *release = options->compile.kernel_release;
    if (release && strcmp(release, client->host.release) != 0)
        cli_fail("-r names kernel %s, but %s runs %s", release, transport.label, client->host.release);
    options->run.host = &client->host;
    if (options->run.verbose)
        report_note("connected to %s: Linux %s, %u CPUs", transport.label, client->host.release,
                    client->host.cpu_count);
}

bool remote_has_kernel(const struct options *options)
{
    return !fitness_obstacle(&options->run, options->arena, RUNTIME_BPF) ||
           !fitness_obstacle(&options->run, options->arena, RUNTIME_KMOD);
}

void remote_require_kernel(const struct options *options, const char *complaint)
{
    if (!remote_has_kernel(options))
        cli_fail("%s: %s%s", complaint, fitness_obstacle(&options->run, options->arena, RUNTIME_BPF),
                 options->run.host && !options->remote.uses_sudo ? ". On a host, --remote-sudo gives root"
                                                                 : "");
}
