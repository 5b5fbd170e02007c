/* Links a script's object and kmod/module into a kernel module, with the kernel's own build system. */
#pragma once

#include "abi/bundle.h"
#include "debuginfo/kernel.h"

struct signing {
    const char *key, *certificate; /* both NULL for an unsigned module */
};

/* Why no module can be built for this kernel, or NULL. */
const char *kbuild_obstacle(struct kernel *kernel);
/* Takes the name from the bundle, and stores the module's file in it. `c_source` may be NULL. */
bool kbuild_module(struct kernel *kernel, struct bundle_bytes object, const char *c_source,
                   const struct signing *signing, struct bundle *bundle, struct problem *problem);
