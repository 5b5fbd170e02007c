/* One call of a piece of a script's embedded C. The includer provides uint64_t and its kin. */
#pragma once

enum {
    TSCRIPT_MESSAGE_BYTES = 256,
    TSCRIPT_OUTPUT_BYTES = 16384,
};

/* The result and the variables follow, each as a word or as a string's buffer. Then comes the output, if the
 * C can print. */
struct tscript_call {
    uint64_t piece, size;
    uint64_t output_start, output_length; /* the first counts from this struct, or is 0 */
    uint64_t has_failed;
    /* The C knows these as members of CONTEXT. */
    const char *last_error;
    struct pt_regs *kregs, *uregs;
    uint64_t user_mode_p;
    char error_buffer[TSCRIPT_MESSAGE_BYTES];
};

typedef void tscript_c_function(struct tscript_call *call);
/* The script's C defines this. */
void tscript_embedded(struct tscript_call *call);
