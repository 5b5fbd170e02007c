#include "kmod/kbuild.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bundle/kernel_abi.h"
#include "support/embedded.h"
#include "support/file.h"
#include "support/process.h"

enum {
    LOG_TAIL = 1500
};

const char *kbuild_obstacle(struct kernel *kernel)
{
    const char *modules = kernel_config(kernel, "CONFIG_MODULES");
    if (!modules && kernel_config(kernel, "CONFIG_X86"))
        return arena_printf(kernel->arena, "kernel %s was built without module support", kernel->release);
    if (!kernel_headers(kernel))
        return arena_printf(kernel->arena,
                            "the headers of kernel %s are not installed; on Debian, install linux-headers-%s",
                            kernel->release, kernel->release);
    return file_find_program(kernel->arena, "make")
               ? NULL
               : "building a module needs make and gcc, which are not installed";
}

static bool put_file(struct arena *arena, const char *folder, const char *name, const char *bytes,
                     size_t size)
{
    return file_replace(arena_printf(arena, "%s/%s", folder, name), bytes, size);
}

static bool lay_out(struct arena *arena, const char *folder, struct bundle_bytes object,
                    const struct bundle *bundle)
{
    static const char *const SOURCES[] = {"Kbuild", "device.c", "attach.c", "module.h", "interface.h"};
    for (size_t i = 0; i < COUNT_OF(SOURCES); i++) {
        const struct embedded_file *file = embedded_find(SOURCES[i]);
        if (!put_file(arena, folder, file->name, file->bytes, file->size))
            return false;
    }
    const char *settings = arena_printf(
        arena,
        "NAME := %s\nREGION_SIZE := %" PRIu64 "\nCONTEXT_SIZE := %" PRIu64 "\nCONTEXTS_PER_CPU := %d\n",
        bundle->kernel.module_name, bundle->region_size + REGION_SLACK,
        ROUND_UP(CONTEXT_BYTES + bundle->kernel.image.scratch_size, LOCK_BYTES), WORKERS_PER_CPU);
    return put_file(arena, folder, "settings", settings, strlen(settings)) &&
           put_file(arena, folder, "script.llvm", object.bytes, object.size);
}

static bool run_step(const char *what, const char *const *arguments, struct problem *problem)
{
    struct buffer log = {0};
    bool ok = process_run(arguments, -1, true, &log) == 0;
    if (!ok)
        problem_describe(problem, "cannot %s the module:\n%s", what,
                         log.length ? log.bytes + (log.length > LOG_TAIL ? log.length - LOG_TAIL : 0)
                                    : "nothing");
    buffer_free(&log);
    return ok;
}

static bool build_in(const char *folder, struct kernel *kernel, const struct signing *signing,
                     struct bundle *bundle, struct problem *problem)
{
    struct arena *arena = kernel->arena;
    const char *headers = kernel_headers(kernel);
    const char *module = arena_printf(arena, "%s/%s.ko", folder, bundle->kernel.module_name);
    /* Flags of a make that runs tscript are not meant for this one. */
    const char *make[] = {"env",
                          "-u",
                          "MAKEFLAGS",
                          "make",
                          "-s",
                          "-j3",
                          "-C",
                          headers,
                          arena_printf(arena, "M=%s", folder),
                          "CONFIG_DEBUG_INFO_BTF_MODULES=",
                          "modules",
                          NULL};
    const char *hash = kernel_config(kernel, "CONFIG_MODULE_SIG_HASH");
    const char *sign[] = {arena_printf(arena, "%s/scripts/sign-file", headers),
                          hash ? hash : "sha256",
                          signing->key,
                          signing->certificate,
                          module,
                          NULL};
    if (!run_step("build", make, problem) || (signing->key && !run_step("sign", sign, problem)))
        return false;
    struct buffer file = {0};
    bool ok = file_read(module, SIZE_MAX, &file);
    bundle->kernel.image.code.size = file.length;
    bundle->kernel.image.code.bytes = buffer_finish(&file, arena);
    return ok || problem_set(problem, "kbuild made no module");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

bool kbuild_module(struct kernel *kernel, struct bundle_bytes object, const struct signing *signing,
                   struct bundle *bundle, struct problem *problem)
{
    /* Kbuild cannot work in a folder whose name is special to make. */
    const char *parent = getenv("TMPDIR");
    char *folder = arena_printf(kernel->arena, "%s/tscript-XXXXXX",
                                parent && *parent == '/' && !strpbrk(parent, " :%$#") ? parent : "/tmp");
    if (!mkdtemp(folder))
        return problem_set(problem, "cannot create %s: %s", folder, strerror(errno));
    bool ok = lay_out(kernel->arena, folder, object, bundle)
                  ? build_in(folder, kernel, signing, bundle, problem)
                  : problem_set(problem, "cannot write to %s: %s", folder, strerror(errno));
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return ok;
}
