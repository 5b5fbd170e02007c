#include "cli/remote.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "support/progress.h"
#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/embedded.h"
#include "tools/remote/client.h"

#define SCHEME "ssh://"

enum {
    DEFAULT_PATIENCE_SECONDS = 60,
    MOST_PATIENCE_SECONDS = 1000000,
};

static const char NAME_LETTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+=@:%/[]";

/* A process has one connection. */
static struct transport transport;
static pid_t owner;

static const char *without_scheme(const char *host)
{
    return host + (strncmp(host, SCHEME, strlen(SCHEME)) == 0 ? strlen(SCHEME) : 0);
}

/* It may become part of a shell's command, and of a folder's name. */
static void check_host(const char *host)
{
    const char *name = without_scheme(host);
    if (!*name || strchr("-./", *name) || name[strspn(name, NAME_LETTERS)] || strstr(name, "//") ||
        strstr(name, "..") || name[strlen(name) - 1] == '@')
        cli_fail("--remote takes [ssh://][USER@]HOST or ssh://[USER@]HOST:PORT, not '%s'", host);
}

/* Of `kubectl exec -i POD --`, the last word that is no option. */
static const char *label_of_shell(struct arena *arena, const char *shell)
{
    const char *label = "the target";
    for (char *rest = arena_printf(arena, "%s", shell), *word; (word = strsep(&rest, " \t\n"));)
        if (*word && *word != '-' && !word[strspn(word, NAME_LETTERS)])
            label = word;
    return label;
}

text_list remote_labels(const struct options *options)
{
    const struct remote_options *remote = &options->remote;
    text_list labels = {0};
    if (remote->shell && !remote->shell[strspn(remote->shell, " \t\n")])
        cli_fail("the command of --remote-shell is empty");
    if (remote->shell && strstr(remote->shell, "%h") && !remote->hosts.count)
        cli_fail("the %%h in --remote-shell stands for each --remote, and there is none");
    if (remote->shell && !remote->hosts.count)
        vector_push(options->arena, &labels, label_of_shell(options->arena, remote->shell));
    vector_each(host, &remote->hosts) {
        check_host(*host);
        if (text_list_has(&labels, without_scheme(*host)))
            cli_fail("--remote names %s twice", without_scheme(*host));
        vector_each(label, &labels)
            if (strcmp(remote_file_label(options->arena, *label),
                       remote_file_label(options->arena, without_scheme(*host))) == 0)
                cli_fail("the files of %s and %s would have the same name; run them separately", *label,
                         without_scheme(*host));
        vector_push(options->arena, &labels, without_scheme(*host));
    }
    return labels;
}

const char *remote_file_label(struct arena *arena, const char *label)
{
    char *name = arena_text(arena, label, strlen(label));
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '_';
    return name;
}

static int64_t patience(void)
{
    const char *text = getenv("TSCRIPT_REMOTE_TIMEOUT");
    char *end = "";
    long seconds = text && *text ? strtol(text, &end, 10) : DEFAULT_PATIENCE_SECONDS;
    if (*end || seconds < 1 || seconds > MOST_PATIENCE_SECONDS)
        cli_fail("TSCRIPT_REMOTE_TIMEOUT takes a number of seconds from 1 to %d, not '%s'",
                 MOST_PATIENCE_SECONDS, text);
    return seconds * SECOND;
}

static void disconnect(void)
{
    if (getpid() == owner)
        transport_close(&transport);
}

static void connect_once(const struct options *options)
{
    if (owner)
        return;
    const struct remote_options *remote = &options->remote;
    text_list labels = remote_labels(options);
    if (labels.count != 1)
        cli_fail("this command takes one --remote");
    struct problem problem;
    transport = (struct transport){.arena = options->arena, .label = labels.items[0], .patience = patience()};
    owner = getpid();
    atexit(disconnect);
    if (!transport_open(&transport, remote->hosts.count ? remote->hosts.items[0] : NULL, remote->shell,
                        &problem) ||
        (remote->uses_sudo && !transport_become_root(&transport, &problem)))
        cli_fail("%s", problem.text);
}

const char *remote_system(struct options *options)
{
    if (!options_are_remote(options))
        return NULL;
    connect_once(options);
    return transport.system;
}

int remote_command(struct options *options, const char *const *arguments, struct buffer *output)
{
    struct problem problem;
    int status;
    connect_once(options);
    if (!transport_command(&transport, arguments, output, &status, &problem))
        cli_fail("%s", problem.text);
    return status;
}

static void fail(const struct problem *problem)
{
    cli_fail("%s", problem->text);
}

void remote_enter(struct options *options)
{
    if (!options_are_remote(options) || options->run.host)
        return;
    connect_once(options);
    if (strcmp(transport.system, "Linux") != 0 || strcmp(transport.machine, "x86_64") != 0)
        cli_fail("%s runs '%s %s', and live probing needs Linux on x86-64", transport.label, transport.system,
                 transport.machine);
    const struct embedded_file *runner = embedded_find("tscript-run");
    struct client *client = arena_new(options->arena, struct client);
    *client = (struct client){.transport = &transport, .on_failure = fail};
    struct problem problem;
    progress_begin("sending the runner");
    bool has_started = transport_start_runner(&transport, runner->bytes, runner->size, &problem) &&
                       client_open(client, &problem);
    progress_end();
    if (!has_started || !client_set_target(client, options->command_text, options->command_user,
                                           &options->run.processes, &options->command.program, &problem))
        fail(&problem);
    if (options->kernel_release && strcmp(options->kernel_release, client->host.release) != 0)
        cli_fail("-r names kernel %s, but %s runs %s", options->kernel_release, transport.label,
                 client->host.release);
    options->run.host = &client->host;
    if (options->run.verbose)
        report_note("connected to %s: Linux %s, %u CPUs", transport.label, client->host.release,
                    client->host.cpu_count);
}
