/* System calls that only tracing has interrupted. */
#pragma once

struct thread;

/* A stop that only tracing caused must not make a system call fail with EINTR. */
void interruption_hide(const struct thread *thread);
