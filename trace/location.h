/* Where a stored trace is. */
#pragma once

struct trace_location {
    const char *path;
    const char *metadata, *syscalls; /* files that describe the kernel of an RTT capture, or NULL */
};
