#include "runtime/programs/known_programs.h"

#include <fnmatch.h>
#include <string.h>

static const struct known_program PROGRAMS[] = {
    {"Ruby",
     {"ruby"},
     "ruby_init",
     .remedy =
         "use a Ruby configured with --enable-dtrace, or Ruby 2.7 or later with -c or -x, where tscript "
         "supplies the markers for methods, exceptions, new objects and garbage collection",
     .missing =
         {{"@(@(array|hash|string|symbol)__create|@(?(find__)require|load)__@(entry|return)|"
           "parse__@(begin|end))",
           "tscript supplies only the markers for methods, exceptions, new objects and garbage collection. "
           "For this one, use a Ruby configured with --enable-dtrace, as Debian 12's is and Debian 13's is "
           "not"}}},
    {"Python",
     {"python"},
     "Py_Initialize",
     .remedy = "use a Python configured with --with-dtrace, or CPython 3.9 or later with -c or -x, where "
               "tscript supplies the markers",
     .missing = {{"@(function__@(entry|return)|line)",
                  "CPython lost this marker in 3.12, and tscript can supply it only with -c or -x"},
                 {"@(audit|import__find__load__@(start|done))",
                  "Python has had its import markers since 3.7, and audit since 3.8"}}},
    {"PHP",
     {"php"},
     "php_module_startup",
     .remedy = "use a PHP configured with --enable-dtrace, as Debian 12's for PCs is"},
    {"PostgreSQL",
     {"postgresql"},
     "PostgresMain",
     .remedy = "use a server configured with --enable-dtrace, or Meson's -Ddtrace=enabled, as Debian's is",
     .missing = {{"buffer__write__dirty__@(start|done)",
                  "PostgreSQL 16 dropped this marker; postgresql.buffer.flush.start and .done fire for every "
                  "write of a shared buffer, by any process"},
                 {"buffer__extend__@(start|done)",
                  "this marker came with PostgreSQL 16; postgresql.buffer.extend.start and .done work on "
                  "earlier versions too"}}},
    {"Java",
     {"hotspot", "hotspot_jni", "hs_private"},
     "JVM_GC",
     .remedy = "use a JDK configured with --enable-dtrace, as Debian's OpenJDK 17 and later are"},
    {"Node.js",
     {"node"},
     "node_module_register",
     .remedy = "only a Node.js before version 19 can have them, if it is configured with --with-dtrace"},
    {"the C++ library",
     {"libstdcxx"},
     "__cxa_begin_catch",
     .is_library = true,
     .remedy = "use a libstdc++ that was built where <sys/sdt.h> was installed, as Debian's is, or probe "
               "__cxa_throw and __cxa_begin_catch"},
};

const struct known_program *known_program_in(const struct elf_file *file)
{
    for (size_t i = 0; i < COUNT_OF(PROGRAMS); i++)
        if (elf_file_export(file, PROGRAMS[i].symbol))
            return &PROGRAMS[i];
    return NULL;
}

bool known_program_has_provider(const struct known_program *program, const char *glob)
{
    for (size_t i = 0; i < COUNT_OF(program->providers) && program->providers[i]; i++)
        if (fnmatch(glob, program->providers[i], 0) == 0)
            return true;
    return false;
}

const struct known_program *known_program_of(const char *provider)
{
    for (size_t i = 0; i < COUNT_OF(PROGRAMS) && !text_is_glob(provider); i++)
        if (known_program_has_provider(&PROGRAMS[i], provider))
            return &PROGRAMS[i];
    return NULL;
}

const char *known_program_remedy_for(const struct known_program *program, const char *marker)
{
    for (size_t i = 0; i < COUNT_OF(program->missing) && program->missing[i].names; i++)
        if (fnmatch(program->missing[i].names, marker, FNM_EXTMATCH) == 0)
            return program->missing[i].remedy;
    return NULL;
}
