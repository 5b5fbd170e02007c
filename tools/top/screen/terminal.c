#include "tools/top/screen/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "support/report.h"
#include "support/system/file.h"

/* Last, as it defines a macro for each of a terminal's capabilities. */
#include <term.h>

enum {
    MOST_ASIDE = 16 << 20
};

static bool can_place_cursor(void)
{
    int outcome;
    if (setupterm(NULL, STDOUT_FILENO, &outcome) != 0)
        return false;
    bool can = tigetstr("cup");
    del_curterm(cur_term);
    return can;
}

static FILE *open_again(int descriptor, const char *mode)
{
    return fdopen(fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), mode);
}

bool terminal_open(struct terminal *terminal, struct problem *problem)
{
    const char *kind = getenv("TERM");
    if (!can_place_cursor())
        return problem_set(problem,
                           "top cannot draw on a terminal of type '%s'; set TERM, install its terminfo "
                           "description, or use --batch",
                           kind ? kind : "");
    FILE *input = isatty(STDIN_FILENO) ? open_again(STDIN_FILENO, "r") : fopen("/dev/tty", "re");
    FILE *output = open_again(STDOUT_FILENO, "w");
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    FILE *aside = input && output && nothing >= 0 ? tmpfile() : NULL;
    if (!aside) {
        problem_describe(problem, "cannot take over the terminal: %s; --batch needs none", strerror(errno));
        file_close(&nothing);
        if (input)
            fclose(input);
        if (output)
            fclose(output);
        return false;
    }
    *terminal = (struct terminal){.input = input, .output = output, .aside = aside};
    fcntl(fileno(aside), F_SETFL, O_APPEND);
    fcntl(fileno(aside), F_SETFD, FD_CLOEXEC);
    fflush(stdout);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        terminal->saved[stream] = isatty(stream) ? fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
        if (terminal->saved[stream] >= 0)
            dup2(stream == STDIN_FILENO ? nothing : fileno(aside), stream);
    }
    file_close(&nothing);
    return true;
}

bool terminal_tend(struct terminal *terminal)
{
    struct stat status;
    if (fstat(fileno(terminal->aside), &status) == 0 && status.st_size > MOST_ASIDE)
        terminal->has_dropped |= ftruncate(fileno(terminal->aside), 0) == 0;
    struct pollfd input = {.fd = fileno(terminal->input)};
    return poll(&input, 1, 0) <= 0;
}

void terminal_close(struct terminal *terminal)
{
    if (!terminal->aside)
        return;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (terminal->saved[stream] >= 0)
            dup2(terminal->saved[stream], stream);
        file_close(&terminal->saved[stream]);
    }
    if (terminal->has_dropped)
        report_warning("this is only the end of what was printed behind the screen; redirect the command to "
                       "keep it all");
    /* A command that is still running shares the file's offset, and may go on writing for ever. */
    char chunk[BUFSIZ];
    ssize_t count;
    for (off_t done = 0;
         done < 2 * MOST_ASIDE && (count = pread(fileno(terminal->aside), chunk, sizeof chunk, done)) > 0;
         done += count)
        file_write_descriptor(STDOUT_FILENO, chunk, (size_t)count);
    fclose(terminal->aside);
    fclose(terminal->input);
    fclose(terminal->output);
    terminal->aside = NULL;
}
