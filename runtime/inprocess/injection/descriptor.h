/* Hands one of the supervisor's descriptors to a target, through a Unix socket. */
#pragma once

#include "runtime/inprocess/injection/inject.h"

/* `pid` is the process of the injection's thread. Returns the copy's number there, or minus the error. */
int64_t descriptor_pass(struct injection *injection, pid_t pid, int descriptor);
