/* Kbuild takes seconds, and nearly all that it makes is the same for every script. So it builds a module with
 * a weak stand-in for the script, which is cached. Each script then needs only objtool and one link. */
#include "kmod/kbuild.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "support/progress.h"
#include "support/system/cache.h"
#include "support/system/embedded.h"
#include "support/system/file.h"
#include "support/system/process.h"

enum {
    LOG_TAIL = 1500
};

/* As in Kbuild. Every module's name is as long. */
#define PLACEHOLDER "tscript_00000000"

static const char *const SOURCES[] = {
    "Kbuild",   "device.c", "attach.c",           "perf.c",          "targets.c",  "stand_in.c",
    "module.h", "stack.h",  "module_interface.h", "embedded_call.h", "netfilter.c"};

struct job {
    struct kernel *kernel;
    struct arena *arena;
    const char *folder, *headers, *c_source;
    struct problem *problem;
};

/* GNU's name for a tool that builds for the kernel's machine */
static const char *tool(const struct kernel *kernel, const char *name)
{
    return arch_tool(kernel->arena, kernel->arch, name);
}

const char *kbuild_obstacle(struct kernel *kernel)
{
    if (kernel->is_unknown)
        return "a module is built for one kernel; " UNKNOWN_KERNEL_ADVICE;
    const char *modules = kernel_config(kernel, "CONFIG_MODULES");
    if (!modules && kernel_config(kernel, kernel->arch->kernel.option))
        return arena_printf(kernel->arena, "kernel %s was built without module support", kernel->release);
    if (!kernel_headers(kernel))
        return arena_printf(kernel->arena,
                            "the headers of kernel %s are not installed; on Debian, install linux-headers-%s",
                            kernel->release, kernel->release);
    if (kernel->arch != arch_native() && !file_find_program(kernel->arena, tool(kernel, "gcc")))
        return arena_printf(kernel->arena, "building a module for %s needs %s, which is not installed",
                            kernel->arch->title, tool(kernel, "gcc"));
    return file_find_program(kernel->arena, "make")
               ? NULL
               : "building a module needs make and gcc, which are not installed";
}

static const char *path_in(const struct job *job, const char *name)
{
    return arena_printf(job->arena, "%s/%s", job->folder, name);
}

static bool put_file(const struct job *job, const char *name, const char *bytes, size_t size)
{
    return file_replace(path_in(job, name), bytes, size) ||
           problem_set(job->problem, "cannot write to %s: %s", job->folder, strerror(errno));
}

static bool take_file(const struct job *job, const char *name, struct buffer *content)
{
    return file_read(path_in(job, name), SIZE_MAX, content) ||
           problem_set(job->problem, "kbuild made no %s", name);
}

static bool run_step(const char *what, const char *const *arguments, struct problem *problem)
{
    struct buffer log = {0};
    bool ok = process_run(arguments, -1, true, &log) == 0;
    struct buffer errors = {0};
    for (char *rest = ok ? NULL : log.bytes, *line; rest && *rest;
         rest += strcspn(rest, "\n"), rest += *rest != '\0')
        if ((line = strcasestr(rest, "error:")) && line < rest + strcspn(rest, "\n"))
            buffer_printf(&errors, "%.*s\n", (int)strcspn(rest, "\n"), rest);
    const char *tail =
        log.length ? log.bytes + (log.length > LOG_TAIL ? log.length - LOG_TAIL : 0) : "nothing";
    if (!ok)
        problem_describe(problem, "cannot %s the module:\n%s", what, errors.length ? errors.bytes : tail);
    buffer_free(&errors);
    buffer_free(&log);
    return ok;
}

static const struct embedded_file *find_source(const struct job *job, const char *name)
{
    const struct embedded_file *own =
        embedded_find(arena_printf(job->arena, "arch/%s/kmod/%s", job->kernel->arch->name, name));
    return own ? own : embedded_find(name);
}

static bool run_kbuild(const struct job *job)
{
    for (size_t i = 0; i < COUNT_OF(SOURCES); i++) {
        const struct embedded_file *file = find_source(job, SOURCES[i]);
        if (!put_file(job, SOURCES[i], file->bytes, file->size))
            return false;
    }
    /* Flags of a make that runs tscript are not meant for this one. */
    const char *make[] = {"env",
                          "-u",
                          "MAKEFLAGS",
                          "make",
                          "-s",
                          "-j4",
                          "-C",
                          job->headers,
                          arena_printf(job->arena, "M=%s", job->folder),
                          arena_printf(job->arena, "ARCH=%s", job->kernel->arch->kernel.source_folder),
                          arena_printf(job->arena, "CROSS_COMPILE=%s", tool(job->kernel, "")),
                          "CONFIG_DEBUG_INFO_BTF_MODULES=",
                          "modules",
                          NULL};
    progress_begin(job->c_source ? "building the module"
                                 : "building the module's base, once for this kernel");
    bool ok = run_step("build", make, job->problem);
    progress_end();
    return ok;
}

static const char *cache_key(const struct job *job)
{
    static const char *const INPUTS[] = {".config", "Module.symvers", "include/generated/autoconf.h",
                                         "tools/objtool/objtool"};
    struct buffer key = {0};
    const char *flags = getenv("KCFLAGS");
    buffer_printf(&key, "module %s %s %s", job->kernel->release, job->headers, flags ? flags : "");
    for (size_t i = 0; i < COUNT_OF(INPUTS); i++) {
        struct stat status = {0};
        stat(arena_printf(job->arena, "%s/%s", job->headers, INPUTS[i]), &status);
        buffer_printf(&key, " %ld.%ld:%ld", status.st_ctim.tv_sec, status.st_ctim.tv_nsec, status.st_size);
    }
    for (size_t i = 0; i < COUNT_OF(SOURCES); i++) {
        const struct embedded_file *file = find_source(job, SOURCES[i]);
        buffer_printf(&key, " %lx", crc32_z(0, (const Bytef *)file->bytes, file->size));
    }
    return buffer_finish(&key, job->arena);
}

/* Kbuild runs objtool on each object, or with indirect branch tracking on the linked module. */
static const char *objtool_call(const struct job *job)
{
    static const char *const RECORDS[] = {".stand_in.o.cmd", "." PLACEHOLDER ".o.cmd"};
    for (size_t i = 0; i < COUNT_OF(RECORDS); i++) {
        const char *command = file_read_text(job->arena, path_in(job, RECORDS[i]));
        const char *call = command ? strstr(command, "objtool/objtool ") : NULL;
        if (call)
            return call;
    }
    return "";
}

/* The options that kbuild gave objtool, a NUL, and the module without a script. */
static bool obtain_base(const struct job *job, struct buffer *base)
{
    const char *key = cache_key(job);
    if (cache_read(key, base))
        return true;
    if (!run_kbuild(job))
        return false;
    const char *call = objtool_call(job);
    buffer_append(base, call, strcspn(call, ";\n"));
    buffer_extend(base, 1);
    if (!take_file(job, PLACEHOLDER ".ko", base))
        return false;
    cache_write(key, base->bytes, base->length);
    return true;
}

/* objtool gives the object its unwind tables, and lists the returns that the kernel patches as it loads it.
 */
static bool run_objtool(const struct job *job, char *command)
{
    text_list words = {0};
    /* Debian's objtool is a wrapper, which picks the real one by this variable of kbuild's. */
    vector_push(job->arena, &words, "env");
    vector_push(job->arena, &words,
                arena_printf(job->arena, "SRCARCH=%s", job->kernel->arch->kernel.source_folder));
    vector_push(job->arena, &words, arena_printf(job->arena, "%s/tools/objtool/objtool", job->headers));
    for (const char *word; (word = strsep(&command, " "));)
        if (*word == '-')
            vector_push(job->arena, &words, word);
    vector_push(job->arena, &words, path_in(job, "script.o"));
    vector_push(job->arena, &words, NULL);
    return run_step("check", words.items, job->problem);
}

static bool link_with_base(const struct job *job, struct bundle_bytes object)
{
    struct buffer base = {0};
    bool ok = obtain_base(job, &base);
    size_t start = ok ? strlen(base.bytes) + 1 : 0;
    const char *link[] = {tool(job->kernel, "ld"),
                          "-r",
                          "-z",
                          "noexecstack",
                          "-o",
                          path_in(job, PLACEHOLDER ".ko"),
                          path_in(job, "base.o"),
                          path_in(job, "script.o"),
                          NULL};
    ok = ok && put_file(job, "base.o", base.bytes + start, base.length - start) &&
         put_file(job, "script.o", object.bytes, object.size) &&
         (start == 1 || run_objtool(job, base.bytes)) && run_step("link", link, job->problem);
    buffer_free(&base);
    return ok;
}

static bool sign(const struct job *job, const struct signing *signing, struct buffer *module)
{
    const char *hash = kernel_config(job->kernel, "CONFIG_MODULE_SIG_HASH");
    const char *command[] = {arena_printf(job->arena, "%s/scripts/sign-file", job->headers),
                             hash ? hash : "sha256",
                             signing->key,
                             signing->certificate,
                             path_in(job, "signed.ko"),
                             NULL};
    if (!put_file(job, "signed.ko", module->bytes, module->length) ||
        !run_step("sign", command, job->problem))
        return false;
    module->length = 0;
    return take_file(job, "signed.ko", module);
}

static bool build(const struct job *job, struct bundle_bytes object, const struct signing *signing,
                  struct bundle_kernel *result)
{
    /* The script's own C may import more of the kernel, which only kbuild can list. */
    bool needs_kbuild = job->c_source || kernel_config(job->kernel, "CONFIG_LTO_CLANG");
    struct buffer module = {0};
    bool ok = (!job->c_source || put_file(job, "embedded.c", job->c_source, strlen(job->c_source))) &&
              (needs_kbuild ? put_file(job, "script.llvm", object.bytes, object.size) && run_kbuild(job)
                            : link_with_base(job, object)) &&
              take_file(job, PLACEHOLDER ".ko", &module);
    size_t length = strlen(PLACEHOLDER);
    for (char *at = module.bytes;
         ok && (at = memmem(at, module.length - (size_t)(at - module.bytes), PLACEHOLDER, length));
         at += length)
        memcpy(at, result->module_name, length);
    ok = ok && (!signing->key || sign(job, signing, &module));
    result->image.code.size = module.length;
    result->image.code.bytes = buffer_finish(&module, job->arena);
    return ok;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

bool kbuild_module(struct kernel *kernel, struct bundle_bytes object, const char *c_source,
                   const struct signing *signing, struct bundle *bundle, struct problem *problem)
{
    /* Kbuild cannot work in a folder whose name is special to make. */
    const char *parent = getenv("TMPDIR");
    char *folder = arena_printf(kernel->arena, "%s/tscript-XXXXXX",
                                parent && *parent == '/' && !strpbrk(parent, " :%$#") ? parent : "/tmp");
    if (!mkdtemp(folder))
        return problem_set(problem, "cannot create %s: %s", folder, strerror(errno));
    struct job job = {kernel, kernel->arena, folder, kernel_headers(kernel), c_source, problem};
    bool ok = build(&job, object, signing, &bundle->kernel);
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return ok;
}
