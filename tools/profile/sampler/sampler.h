/* Takes a profile with an ordinary script: writes the script, and reads what it prints. */
#pragma once

#include "codegen/codegen.h"
#include "runtime/runtime.h"
#include "tools/profile/sampler/jit.h"
#include "tools/profile/sampler/sources.h"
#include "trace/number_map.h"

enum {
    DEFAULT_DEPTH = 255,
    MOST_DEPTH = 1000,
};

enum subject_of_samples {
    SAMPLE_RUNNING, /* or the event of `point` */
    SAMPLE_WAITING,
    SAMPLE_ALLOCATIONS,
    SAMPLE_EACH_THREAD, /* once, under a label that says what it is doing */
};

struct sampling {
    enum subject_of_samples subject;
    const char *point; /* a perf event such as "perf.sw.page_faults", or NULL for the timer */
    uint64_t period;   /* in events, or for the timer in nanoseconds */
    uint64_t depth;
    bool is_system_wide, keeps_idle;
    bool keeps_native;    /* an interpreter's own frames */
    bool is_from_outside; /* by visits, and not in the kernel */
    bool is_served;       /* for --listen */
};

/* script.c */
const char *sampler_script(struct arena *arena, const struct sampling *sampling);
/* `memory` is 0 for the default. */
struct limits sampler_limits(const struct sampling *sampling, uint64_t memory);

/* What the script prints, by the first letter of its format. */
enum sampler_record {
    RECORD_NAME = 'n',
    RECORD_STACK = 's',
    RECORD_TURN = 'i',       /* the last of a turn, with its idle samples */
    RECORD_FORGETTING = 'f', /* from now on, it names each address afresh */
};

/* Reads one run. Fill in the fields before `tap`, and call sampler_listen(). */
struct sampler {
    struct profile *profile;
    const struct sampling *sampling;
    const struct bundle *bundle;
    bool is_local;

    struct tap tap;
    struct number_map places[2]; /* by address, and by whether that is a return address */
    struct sources sources;
    struct jit_maps jit;
    text_list advice; /* that has been given */
    pid_t process;    /* of the stack that is being read */
    sampled_frame_list frames;
    int64_t start; /* monotonic, or 0 before the probes are armed */
};

/* Returns the tap to run the bundle with. */
struct tap *sampler_listen(struct sampler *sampler);
enum sampler_record sampler_record_kind(const struct sampler *sampler, uint32_t format);
/* Drops all that it has learnt and clears the profile, after which the profile's arena may be freed. */
void sampler_forget(struct sampler *sampler);
/* Gives any advice, and frees what is not in the profile's arena. */
void sampler_finish(struct sampler *sampler);
