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
    /* For fentry and fexit: */
    enum bpf_attach_type attach_type;
    uint32_t function_id;
    int module_btf;
};

/* Returns the program's descriptor, or -1 with errno set. With `log`, adds the verifier's account to it. */
int program_load(const struct bundle_image *image, int region_map, const struct program_request *request,
                 struct buffer *log);
