#include "codegen/code_cache.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "codegen/embedded/embedded.h"
#include "support/system/cache.h"

static void add_module(struct buffer *key, const struct module *module)
{
    char *text = LLVMPrintModuleToString(module->ir);
    buffer_printf(key, "%" PRIu64 " %" PRIu64 " ", module->scratch_size, module->stack_size);
    buffer_add_text(key, text);
    LLVMDisposeMessage(text);
}

void code_cache_key(const struct build *build, const struct module *modules, size_t count, struct buffer *key)
{
    /* Each kernel module has a name of its own, and perhaps a signature. kbuild.c caches what they share. */
    struct stat program;
    if (build->options->ir || build->bundle->runtime == RUNTIME_KMOD || !cache_is_on() ||
        stat("/proc/self/exe", &program) != 0)
        return;
    buffer_printf(key, "code %ju:%ju %ld.%ld %ld ", (uintmax_t)program.st_dev, (uintmax_t)program.st_ino,
                  program.st_ctim.tv_sec, program.st_ctim.tv_nsec, program.st_size);
    buffer_printf(key, "%s ", build->options->kernel->arch->name);
    bundle_encode(build->bundle, key);
    buffer_add_text(key, build->pieces.count ? embedded_source(build) : "");
    for (size_t i = 0; i < count; i++)
        add_module(key, &modules[i]);
}

bool code_cache_read(struct build *build, const struct buffer *key)
{
    struct buffer content = {0};
    if (!key->length || !cache_read_bytes(key->bytes, key->length, &content))
        return false;
    struct bundle finished;
    struct problem ignored;
    size_t size = content.length;
    if (!bundle_decode(build->arena, buffer_finish(&content, build->arena), size, &finished, &ignored))
        return false;
    *build->bundle = finished;
    return true;
}

void code_cache_write(const struct build *build, const struct buffer *key)
{
    if (!key->length)
        return;
    struct buffer content = {0};
    bundle_encode(build->bundle, &content);
    cache_write_bytes(key->bytes, key->length, content.bytes, content.length);
    buffer_free(&content);
}
