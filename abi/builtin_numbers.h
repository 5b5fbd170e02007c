/* The numbers that builtins take and give. Scripts know them as macros, which compiler/constants.c makes. It
 * is freestanding. */
#pragma once

/* For __host() */
enum host_fact {
    HOST_PID,          /* tscript's */
    HOST_USER,         /* its effective user id */
    HOST_TICK_RATE,    /* the kernel's HZ */
    HOST_STRING_LIMIT, /* the most bytes that a string holds */
    HOST_PAGE_SHIFT,   /* a page has 1 << this many bytes */
};

/* For __site() */
enum site_part {
    SITE_NAME,
    SITE_PROVIDER,
};

/* For __signature(), in place of a field's number */
enum {
    SIGNATURE_FLOATS = -1, /* a bit for each operand */
    SIGNATURE_WHOLE = -2,
};

/* For __placement() */
enum {
    PLACEMENT_CGROUP,
    PLACEMENT_PID,
    PLACEMENT_TID,
};

/* For __namespace() */
enum {
    NAMESPACE_CGROUP,
    NAMESPACE_IPC,
    NAMESPACE_MNT,
    NAMESPACE_NET,
    NAMESPACE_PID,
    NAMESPACE_TIME,
    NAMESPACE_USER,
    NAMESPACE_UTS,
    NAMESPACE_KINDS,
};

/* For __user_symbol() and __user_line(): the parts of a description */
enum {
    SHOW_NAME = 1 << 0,
    SHOW_OFFSET = 1 << 1,
    SHOW_SIZE = 1 << 2,
    SHOW_FILE = 1 << 3,
    SHOW_LINE = 1 << 4,
    SHOW_PATH = 1 << 5,
    SHOW_BASE_NAME = 1 << 6,
    IS_RETURN_ADDRESS = 1 << 7,
    SHOW_STAND_IN = 1 << 8, /* for a missing name: FILE+ADDRESS, with the function's address in the file */
};

/* For __user_stack(), in place of a number of frames */
enum {
    STACK_WHOLE = 0,
    STACK_WHOLE_WITH_CUT =
        -1, /* one that is truncated ends with one more word, which is its enum stack_cut */
};

/* For __mixed_stack() */
enum native_frames {
    NATIVE_NONE,
    NATIVE_ALL,
    NATIVE_FOLDED, /* all but the interpreter's own, and those that are outside the script */
};

/* For __visit(), in the handler of a visit */
enum visit_question {
    /* These let it take the thread's stack, and say whether it should. */
    VISIT_LOOK,
    VISIT_LOOK_IF_MOVED, /* for a thread that may have woken since the look */
    VISIT_LOOK_CLOSER,   /* for one whose stack could not be unwound */

    VISIT_TURNS,    /* how many the visit stands for */
    VISIT_IS_SAME,  /* the thread has not woken since its last visit */
    VISIT_STATE,    /* its letter in /proc */
    VISIT_CALL,     /* the system call that the look found it waiting in, or -1 */
    VISIT_CPU_TIME, /* in nanoseconds */
};

/* For __long_of_float(), with the numbers that SystemTap's fp_to_long() takes */
enum rounding {
    ROUND_TO_EVEN,
    ROUND_TO_ZERO,
    ROUND_DOWNWARD,
    ROUND_UPWARD,
    ROUND_TO_NEAREST, /* and from a half, away from zero */
    ROUND_TO_ODD = 6,
};

/* For __user_origin() */
enum origin_part {
    ORIGIN_ADDRESS,  /* in the file */
    ORIGIN_CHECKSUM, /* of the file's code */
};

/* For __operand(), at a site on a program's own code */
enum {
    USER_BIAS_OPERAND,
    USER_EXIT_OPERAND,   /* the site's kind, and its condition or the function's second part */
    USER_TARGET_OPERAND, /* of a jump; or at a call site, where the call returns to */
    USER_BOUNDS_OPERAND, /* the function's convention, and its first part */
    USER_VECTORS_OPERAND,
};

/* How a function takes its arguments, and which registers it keeps */
enum convention {
    CONVENTION_C,
    CONVENTION_GO,
    CONVENTION_GO_STACK, /* of Go's assembly, and of all Go before 1.17 */
    CONVENTIONS,
};

/* runtime/core/context/tail_calls.c explains the last four. */
enum exit_kind {
    EXIT_RETURN,
    EXIT_TAIL_CALL,
    EXIT_INDIRECT,  /* a tail call unless its target is inside the function */
    EXIT_LOOP,      /* a jump to the entry, which is then no new call */
    EXIT_LOOP_HEAD, /* not an exit, but the entry of a function that has such a jump */
    EXIT_BEFORE_CALL,
    EXIT_AFTER_CALL,
    EXIT_RESUMING, /* a pending call's handler is about to run */
    EXIT_RESUMED,  /* it has, and more may be pending */
};

/* The fields of USER_EXIT_OPERAND, which has a part for EXIT_INDIRECT, and otherwise a condition.
 * USER_BOUNDS_OPERAND has the convention in place of the kind. */
enum {
    EXIT_KIND_MASK = 0xf,
    EXIT_CONDITION_SHIFT = 4,
    CONVENTION_MASK = 3,
    PART_SIZE_SHIFT = 9,
    PART_SIZE_MASK = 0x7fffff,
    PART_DISTANCE_SHIFT = 32, /* from the site to the part's start */
};
