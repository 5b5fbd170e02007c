/* Assembles one BPF program from the functions in a bundle, and has the kernel verify it. */
#pragma once

#include <bpf/bpf.h>

#include "abi/bundle.h"

struct program_request {
    const char *symbol;
    enum bpf_prog_type type;
    bool may_sleep;
    int counters;        /* the map behind BPF_COUNTERS */
    int programs_memory; /* and that behind BPF_PROGRAMS_REGION */
    size_t probe;        /* for BPF_OWN_PROBE */
    /* For fentry and fexit: */
    enum bpf_attach_type attach_type;
    uint32_t function_id;
    int module_btf;
};

struct loaded_program {
    int descriptor; /* or -1, with errno set */
    bool is_for_one_probe;
};

/* With `log`, adds the verifier's account to it. */
struct loaded_program program_load(const struct bundle_image *image, int region_map,
                                   const struct program_request *request, struct buffer *log);
