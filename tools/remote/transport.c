#include "tools/remote/transport.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/runtime.h"
#include "support/printable.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/interrupt.h"

enum {
    CANNOT_RUN = 127,
    LEAVING_MILLISECONDS = 1000,
};

bool transport_lost(const struct transport *transport, struct problem *problem)
{
    return problem_set(problem, "lost the connection to %s", transport->label);
}

bool transport_is_silent(const struct transport *transport, struct problem *problem)
{
    return problem_set(problem, "%s has not answered for %lld seconds", transport->label,
                       (long long)(transport->patience / SECOND));
}

int transport_poll(struct pollfd *sources, size_t count, int64_t patience)
{
    struct timespec span = clock_span(patience / BEATS_PER_PATIENCE);
    int ready = 0;
    for (int missed = 0; !ready && missed < BEATS_PER_PATIENCE; missed++)
        ready = ppoll(sources, count, &span, NULL);
    return ready;
}

static bool is_ready(int descriptor, short events, int64_t patience)
{
    return TEMP_FAILURE_RETRY(transport_poll(&(struct pollfd){descriptor, events, 0}, 1, patience)) > 0;
}

bool transport_send(struct transport *transport, const void *bytes, size_t size, struct problem *problem)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(transport->output, (const char *)bytes + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EAGAIN && errno != EINTR)
            return transport_lost(transport, problem);
        else if (!is_ready(transport->output, POLLOUT, transport->patience))
            return transport_is_silent(transport, problem);
    }
    return true;
}

/* Sends one line of shell, in which `tscript_say WORDS` answers. */
static bool send_line(struct transport *transport, const char *line, struct problem *problem)
{
    const char *text = arena_printf(transport->arena, "tscript_say() { printf '\\n%s %%s\\n' \"$*\"; }; %s\n",
                                    transport->token, line);
    return transport_send(transport, text, strlen(text), problem);
}

/* The shell's next answer, or NULL if it has not come yet. What came before it goes to `output`, if any. */
static char *take_answer(struct transport *transport, struct buffer *output)
{
    struct inbox *inbox = &transport->inbox;
    char mark[sizeof transport->token + 2];
    size_t mark_size = (size_t)snprintf(mark, sizeof mark, "\n%s ", transport->token);
    size_t size = inbox->bytes.length - inbox->taken;
    if (size < mark_size)
        return NULL;
    const char *start = inbox->bytes.bytes + inbox->taken;
    const char *found = memmem(start, size, mark, mark_size);
    size_t before = found ? (size_t)(found - start) : size - mark_size;
    if (output)
        buffer_append(output, start, before);
    inbox->taken += before;
    char *end = found ? memchr(found + mark_size, '\n', size - before - mark_size) : NULL;
    if (!end)
        return NULL;
    *end = '\0';
    inbox->taken += (size_t)(end + 1 - found);
    return printable_text(transport->arena, found + mark_size);
}

/* Whatever else is printed, as by a login script, is passed over. */
static char *await_answer(struct transport *transport, int64_t patience, struct problem *problem)
{
    int64_t deadline = clock_now() + patience;
    char *answer;
    while (!(answer = take_answer(transport, NULL))) {
        int64_t left = deadline - clock_now();
        if (left <= 0 || !is_ready(transport->input, POLLIN, left)) {
            transport_is_silent(transport, problem);
            break;
        }
        if (!inbox_fill(&transport->inbox, transport->input)) {
            transport_lost(transport, problem);
            break;
        }
    }
    return answer;
}

static const char *with_host(struct arena *arena, const char *word, const char *destination)
{
    struct buffer text = {0};
    for (const char *mark; destination && (mark = strstr(word, "%h")); word = mark + strlen("%h"))
        buffer_printf(&text, "%.*s%s", (int)(mark - word), word, destination);
    buffer_add_text(&text, word);
    return buffer_finish(&text, arena);
}

/* No shell comes in between unless it must, so that the transport is our own child. */
static bool make_command(struct arena *arena, const char *destination, const char *shell,
                         struct command *command, struct problem *problem)
{
    const char *text = with_host(arena, shell ? shell : "ssh -T --", destination);
    if (destination && !(shell && strstr(shell, "%h")))
        text = arena_printf(arena, "%s '%s'", text, destination);
    if (command_parse(arena, arena_printf(arena, "%s sh", text), command, problem))
        return true;
    if (!shell)
        return problem_set(problem,
                           "--remote needs ssh, which is not on PATH; install it, or use --remote-shell");
    if (command->arguments)
        return problem_set(problem, "cannot run '%s', of --remote-shell: %s", command->arguments[0],
                           strerror(errno));
    return problem_set(problem, "the command of --remote-shell has an unclosed quote or bracket: %s", shell);
}

/* It stays in our process group, so that it can ask for a password. But it has to outlast Ctrl-C, to bring
 * back the results. */
static _Noreturn void become_transport(const struct command *command, int input, int output)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    if (dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0)
        execvp(command->program, command->arguments);
    _exit(CANNOT_RUN);
}

bool transport_open(struct transport *transport, const char *destination, const char *shell,
                    struct problem *problem)
{
    struct command command = {0};
    if (!make_command(transport->arena, destination, shell, &command, problem))
        return false;
    int to[2];
    int from[2];
    if (pipe2(to, O_CLOEXEC) != 0 || pipe2(from, O_CLOEXEC) != 0 || (transport->pid = fork()) < 0)
        return problem_set(problem, "cannot start the connection: %s", strerror(errno));
    if (transport->pid == 0)
        become_transport(&command, to[0], from[1]);
    signal(SIGPIPE, SIG_IGN);
    close(to[0]);
    close(from[1]);
    transport->input = from[0];
    transport->output = to[1];
    fcntl(transport->output, F_SETFL, O_NONBLOCK);
    snprintf(transport->token, sizeof transport->token, "tscript-%08x%08x", arc4random(), arc4random());

    /* Someone may be typing a password. */
    int64_t start = clock_now();
    char *answer = send_line(transport, "tscript_say \"$(uname -s) $(uname -m) $(id -u)\"", problem)
                       ? await_answer(transport, 2 * transport->patience, problem)
                       : NULL;
    if (!answer && clock_now() - start >= 2 * transport->patience)
        return problem_set(problem, "cannot reach %s: no shell has answered", transport->label);
    if (!answer)
        return problem_set(problem, "cannot reach %s%s", transport->label,
                           shell ? "; the command of --remote-shell must run `sh` there, pass its standard "
                                   "input on, and give it no terminal"
                                 : "");
    transport->system = strsep(&answer, " ");
    transport->machine = answer ? strsep(&answer, " ") : "";
    transport->is_root = answer && strcmp(answer, "0") == 0;
    return true;
}

/* The lock makes the processes of several hosts ask one at a time. */
static bool send_password(struct transport *transport, struct problem *problem)
{
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (terminal < 0)
        return problem_set(problem, "sudo on %s wants a password, and there is no terminal to ask at",
                           transport->label);
    flock(terminal, LOCK_EX);
    char *password = getpass(arena_printf(transport->arena, "password for sudo on %s: ", transport->label));
    close(terminal);
    if (!password)
        return problem_set(problem, "no password was given");
    bool ok = transport_send(transport, password, strlen(password), problem) &&
              transport_send(transport, "\n", 1, problem);
    explicit_bzero(password, strlen(password));
    return ok;
}

bool transport_become_root(struct transport *transport, struct problem *problem)
{
    if (transport->is_root)
        return true;
    /* sudo prompts on standard error, which a loop therefore reads. */
    const char *line =
        arena_printf(transport->arena,
                     "{ sudo -S -p '%1$s\n' sh -c 'printf \"\\n%1$s root\\n\"; exec sh' 2>&1 >&3 3>&- | "
                     "while IFS= read -r line; do case $line in *%1$s) tscript_say password;; "
                     "*) printf '%%s\\n' \"$line\" >&2;; esac; done; } 3>&1; exit",
                     transport->token);
    if (!send_line(transport, line, problem))
        return false;
    for (const char *answer; (answer = await_answer(transport, transport->patience, problem));) {
        if (strcmp(answer, "password") != 0)
            return transport->is_root = true;
        if (!send_password(transport, problem))
            return false;
    }
    return problem_set(problem, "cannot become root on %s with sudo", transport->label);
}

static void add_quoted(struct buffer *line, const char *word)
{
    buffer_add_text(line, " '");
    for (const char *next = word; *next; next++)
        buffer_append(line, *next == '\'' ? "'\\''" : next, *next == '\'' ? strlen("'\\''") : 1);
    buffer_add_text(line, "'");
}

bool transport_command(struct transport *transport, const char *const *arguments, struct buffer *output,
                       int *status, struct problem *problem)
{
    /* A second process ends the first when a line comes, or the connection closes. */
    struct buffer line = {0};
    buffer_add_text(&line, "{ (exec");
    for (const char *const *word = arguments; *word; word++)
        add_quoted(&line, *word);
    buffer_add_text(&line, ") </dev/null 3<&- & tscript_job=$!; { read -r line <&3; kill $tscript_job; } "
                           ">/dev/null 2>&1 & tscript_say started; wait $tscript_job 2>/dev/null; "
                           "tscript_status=$?; { kill -9 $!; wait $!; } 2>/dev/null; "
                           "tscript_say $tscript_status; } 3<&0");
    interrupt_watch(NULL);
    if (!send_line(transport, buffer_finish(&line, transport->arena), problem))
        return false;
    for (bool has_started = false, is_stopped = false;;) {
        const char *answer = take_answer(transport, output);
        if (answer && has_started) {
            *status = (int)strtol(answer, NULL, 10);
            return true;
        }
        has_started |= answer != NULL;
        if (answer)
            continue;
        if (has_started && !is_stopped && (is_stopped = interrupt_has_come()) &&
            !transport_send(transport, "\n", 1, problem))
            return false;
        if (output->length > MAX_FRAME_BYTES)
            return problem_set(problem, "'%s' on %s has printed more than 1 GiB", *arguments,
                               transport->label);
        bool has_more = interrupt_has_come() && (is_stopped || !has_started)
                            ? is_ready(transport->input, POLLIN, SECOND)
                            : interrupt_wait(transport->input, SECOND);
        if (has_more && !inbox_fill(&transport->inbox, transport->input))
            return transport_lost(transport, problem);
    }
}

/* The test of -x fails where a file system is mounted noexec. */
static const char FIND_FOLDER[] =
    "tscript_folder=; trap 'rm -rf \"$tscript_folder\"' EXIT; trap exit HUP INT TERM PIPE; "
    "for tscript_parent in \"$TMPDIR\" /tmp /var/tmp /dev/shm \"$XDG_RUNTIME_DIR\" \"$HOME\" \"$PWD\"; do "
    "[ -n \"$tscript_parent\" ] && mkdir -m 700 \"$tscript_parent/%1$s\" || continue; "
    "tscript_folder=$tscript_parent/%1$s; tscript_file=$tscript_folder/tscript-run; "
    "true >\"$tscript_file\" && chmod 700 \"$tscript_file\" && [ -x \"$tscript_file\" ] && break; "
    "rm -rf \"$tscript_folder\"; tscript_folder=; done 2>/dev/null; "
    "[ -n \"$tscript_folder\" ] || { tscript_say nowhere; exit; }; "
    "tscript_say send; head -c %2$zu >\"$tscript_file\" || { tscript_say failed; exit; }; tscript_say stored";

bool transport_start_runner(struct transport *transport, const void *runner, size_t size,
                            struct problem *problem)
{
    if (!send_line(transport, arena_printf(transport->arena, FIND_FOLDER, transport->token, size), problem))
        return false;
    const char *answer = await_answer(transport, transport->patience, problem);
    if (!answer)
        return false;
    if (strcmp(answer, "send") != 0)
        return problem_set(problem,
                           "%s has no folder in which tscript can write and run a program; set TMPDIR there",
                           transport->label);
    bool is_sent = transport_send(transport, runner, size, problem);
    answer = await_answer(transport, is_sent ? transport->patience : MILLISECOND, problem);
    if (answer && strcmp(answer, "stored") != 0)
        return problem_set(problem, "cannot store the runner on %s", transport->label);
    return answer && send_line(transport, "exec \"$tscript_file\" --serve \"$tscript_folder\"", problem);
}

void transport_close(struct transport *transport)
{
    if (transport->pid <= 0)
        return;
    file_close(&transport->output);
    int process = (int)syscall(SYS_pidfd_open, transport->pid, 0);
    if (process < 0 || !is_ready(process, POLLIN, LEAVING_MILLISECONDS * MILLISECOND))
        kill(transport->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(transport->pid, NULL, 0));
    file_close(&process);
    file_close(&transport->input);
    transport->pid = 0;
}
