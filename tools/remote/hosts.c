#include "tools/remote/hosts.h"

#include <stdlib.h>
#include <string.h>

#include "arch/arch.h"
#include "support/progress.h"
#include "support/system/clock.h"
#include "tools/remote/runners.h"

#define SCHEME "ssh://"

enum {
    DEFAULT_PATIENCE_SECONDS = 60,
    MOST_PATIENCE_SECONDS = 1000000,
};

static const char NAME_LETTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+=@:%/[]";

static const char *without_scheme(const char *host)
{
    return host + (strncmp(host, SCHEME, strlen(SCHEME)) == 0 ? strlen(SCHEME) : 0);
}

/* It may become part of a shell's command, and of a folder's name. */
static bool check_host(const char *host, struct problem *problem)
{
    const char *name = without_scheme(host);
    if (!*name || strchr("-./", *name) || name[strspn(name, NAME_LETTERS)] || strstr(name, "//") ||
        strstr(name, "..") || name[strlen(name) - 1] == '@')
        return problem_set(problem, "--remote takes [ssh://][USER@]HOST or ssh://[USER@]HOST:PORT, not '%s'",
                           host);
    return true;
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

bool remote_labels(struct arena *arena, const struct remote_options *remote, text_list *labels,
                   struct problem *problem)
{
    if (remote->shell && !remote->shell[strspn(remote->shell, " \t\n")])
        return problem_set(problem, "the command of --remote-shell is empty");
    if (remote->shell && strstr(remote->shell, "%h") && !remote->hosts.count)
        return problem_set(problem, "the %%h in --remote-shell stands for each --remote, and there is none");
    if (remote->shell && !remote->hosts.count)
        vector_push(arena, labels, label_of_shell(arena, remote->shell));
    vector_each(host, &remote->hosts) {
        if (!check_host(*host, problem))
            return false;
        if (text_list_has(labels, without_scheme(*host)))
            return problem_set(problem, "--remote names %s twice", without_scheme(*host));
        vector_each(label, labels)
            if (strcmp(remote_file_label(arena, *label), remote_file_label(arena, without_scheme(*host))) ==
                0)
                return problem_set(problem,
                                   "the files of %s and %s would have the same name; run them separately",
                                   *label, without_scheme(*host));
        vector_push(arena, labels, without_scheme(*host));
    }
    return true;
}

const char *remote_file_label(struct arena *arena, const char *label)
{
    char *name = arena_text(arena, label, strlen(label));
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '_';
    return name;
}

static bool read_patience(int64_t *patience, struct problem *problem)
{
    const char *text = getenv("TSCRIPT_REMOTE_TIMEOUT");
    char *end = "";
    long seconds = text && *text ? strtol(text, &end, 10) : DEFAULT_PATIENCE_SECONDS;
    if (*end || seconds < 1 || seconds > MOST_PATIENCE_SECONDS)
        return problem_set(problem, "TSCRIPT_REMOTE_TIMEOUT takes a number of seconds from 1 to %d, not '%s'",
                           MOST_PATIENCE_SECONDS, text);
    *patience = seconds * SECOND;
    return true;
}

bool remote_connect(struct arena *arena, const struct remote_options *remote, struct transport *transport,
                    struct problem *problem)
{
    text_list labels = {0};
    *transport = (struct transport){.arena = arena, .input = -1, .output = -1};
    if (!remote_labels(arena, remote, &labels, problem))
        return false;
    if (labels.count != 1)
        return problem_set(problem, "this command takes one --remote");
    transport->label = labels.items[0];
    return read_patience(&transport->patience, problem) &&
           transport_open(transport, remote->hosts.count ? remote->hosts.items[0] : NULL, remote->shell,
                          problem) &&
           (!remote->uses_sudo || transport_become_root(transport, problem));
}

bool remote_start_runner(struct client *client, struct problem *problem)
{
    struct transport *transport = client->transport;
    const struct arch *arch = arch_by_name(transport->machine);
    if (strcmp(transport->system, "Linux") != 0 || !arch)
        return problem_set(problem, "%s runs '%s %s', and live probing needs Linux on %s", transport->label,
                           transport->system, transport->machine, arch_titles(transport->arena));
    struct buffer runner = {0};
    progress_begin("sending the runner");
    bool ok = runner_read(transport->arena, arch, transport->label, &runner, problem) &&
              transport_start_runner(transport, runner.bytes, runner.length, problem) &&
              client_open(client, problem);
    progress_end();
    buffer_free(&runner);
    return ok;
}
