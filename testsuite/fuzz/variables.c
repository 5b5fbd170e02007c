/* libFuzzer's entry to what turns DWARF's locations and types into a script's expressions. An input is a
 * program, and a script that prints every variable in it is elaborated. */
#include "compiler/choose.h"
#include "compiler/compile.h"
#include "debuginfo/debug_file.h"
#include "debuginfo/elf_file.h"
#include "probes/user/files.h"
#include "testsuite/fuzz/files.h"

/* ---- The linker puts these in the place of others. The later stages would need LLVM. ---- */

bool __wrap_codegen_build(void);
bool __wrap_choose_runtime(void);
bool __wrap_choose_to_split(void);

bool __wrap_codegen_build(void)
{
    abort();
}

bool __wrap_choose_runtime(void)
{
    abort();
}

bool __wrap_choose_to_split(void)
{
    abort();
}

/* A compilation leaves its files open until the process ends. */
static struct user_file *opened;

struct user_file *__real_user_file_open(struct probes *probes, const char *path, struct problem *problem);
struct user_file *__wrap_user_file_open(struct probes *probes, const char *path, struct problem *problem);

struct user_file *__wrap_user_file_open(struct probes *probes, const char *path, struct problem *problem)
{
    return opened = __real_user_file_open(probes, path, problem);
}

static void elaborate(struct arena *arena, const struct arch *machine, const char *text)
{
    struct compile_options options = compile_defaults(arena);
    options.goal = GOAL_ELABORATED;
    options.machine = machine;
    options.skips_badvars = true;
    struct compiled result;
    struct problem problem;
    bool ok = compile_script(&options, (struct script){"input", {text, strlen(text)}}, &result, &problem);
    REQUIRE(ok || *problem.text || result.diagnostics.error_count);
    if (opened) {
        if (opened->callees.arena)
            callees_end(&opened->callees);
        debug_file_close(opened->debug);
        elf_file_close(opened->elf);
    }
    opened = NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsetenv("DEBUGINFOD_URLS");
    struct arena arena = {0};
    const char *path = fuzz_take_file(&arena, &(struct fuzz_input){data, size}, "program");
    struct elf_file *elf = path ? elf_file_open(path, &(struct problem){0}) : NULL;
    if (elf)
        elaborate(&arena, elf->arch,
                  arena_printf(&arena,
                               "probe process(\"%s\").function(\"*\")?, process(\"%s\").statement(\"*@*:*\")?"
                               "    { println($$vars$$, @var(\"own\")) }"
                               "probe process(\"%s\").function(\"*\").return? { println($$return, $$parms) }",
                               path, path, path));
    elf_file_close(elf);
    fuzz_empty_folder();
    arena_free(&arena);
    return 0;
}
