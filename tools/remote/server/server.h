/* `tscript-run --serve`: the runner's side of --remote. It answers the compiler's questions, and runs a
 * bundle in a child, the worker, whose output it passes on. It never waits for the connection, and so notices
 * when that has gone silent. */
#pragma once

#include "runtime/runtime.h"
#include "tools/remote/wire.h"

enum stream {
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_OUTPUT,
    STREAMS,
};

struct worker_process {
    pid_t pid; /* 0 between runs */
    int socket;
    struct inbox inbox;
    int streams[STREAMS];
    int input;
    struct buffer unsent_input;
    bool wants_input;
    bool awaits_arming;    /* until then a tap may be asking questions, and expects nothing but answers */
    struct buffer verdict; /* the content of its DONE, which goes last */
};

struct server {
    struct arena arena;
    int input, output;
    struct inbox inbox;
    struct buffer outbox;
    size_t sent;
    int64_t patience;
    struct command command;
    struct run_options target;
    struct worker_process worker;
};

/* answers.c: each adds its answer to the outbox */
void answer_target(struct server *server, struct frame *request);
void answer_question(struct server *server, struct frame *request);
void answer_fetch(struct server *server, struct frame *request);
void take_processes(struct arena *arena, struct frame *request, struct run_options *run);

/* worker.c. The script's own output goes to `output` if the request says so. */
_Noreturn void worker_main(struct server *server, struct frame *request, int socket, int output);
