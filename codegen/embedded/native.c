/* Compiles a script's C for the user runtime, with the system's compiler. */
#include "codegen/embedded/embedded.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/system/file.h"
#include "support/system/process.h"

bool embedded_compile(const struct build *build, struct bundle_bytes *object, struct problem *problem)
{
    const char *compiler = arch_tool(build->arena, build->arch, "cc");
    if (!file_find_program(build->arena, compiler))
        return problem_set(problem, "embedded C needs a C compiler, and %s is not installed", compiler);
    const char *source = embedded_source(build);
    int input = memfd_create("source", MFD_CLOEXEC);
    int output = memfd_create("object", 0);
    const char *path = arena_printf(build->arena, "/proc/self/fd/%d", output);
    const char *start[] = {"env",
                           "LC_ALL=C",
                           compiler,
                           "-xc",
                           "-std=gnu11",
                           "-O2",
                           "-c",
                           "-ffreestanding",
                           "-fPIE",
                           "-fno-stack-protector",
                           "-fno-strict-aliasing",
                           "-fwrapv",
                           "-fno-jump-tables",
                           "-fno-asynchronous-unwind-tables",
                           "-fvisibility=hidden",
                           "-Werror=implicit-function-declaration",
                           "-Werror=undef",
                           "-o",
                           path,
                           "-"};
    text_list command = {0};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        vector_push(build->arena, &command, start[i]);
    for (const char *const *option = build->arch->llvm.c_options; *option; option++)
        vector_push(build->arena, &command, *option);
    vector_push(build->arena, &command, NULL);
    struct buffer log = {0};
    struct buffer bytes = {0};
    bool ok = file_write_descriptor(input, source, strlen(source)) && lseek(input, 0, SEEK_SET) == 0 &&
              process_run(command.items, input, true, &log) == 0 && file_read(path, SIZE_MAX, &bytes);
    const char *said = buffer_finish(&log, build->arena);
    if (!ok && !embedded_diagnose(build, said))
        problem_describe(problem, "cannot compile the script's C:\n%s", said);
    object->size = bytes.length;
    object->bytes = buffer_finish(&bytes, build->arena);
    file_close(&input);
    file_close(&output);
    return ok;
}
