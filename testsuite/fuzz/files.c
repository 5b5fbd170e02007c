#include "testsuite/fuzz/files.h"

#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <unistd.h>

#include "support/system/file.h"
#include "trace/folders.h"

enum {
    OPEN_FOLDERS = 16
};

static const char SEPARATOR[] = "\n=====\n";

static char folder[] = "/tmp/tscript-fuzz-XXXXXX";

struct fuzz_input fuzz_take_part(struct fuzz_input *input)
{
    const uint8_t *end = memmem(input->bytes, input->size, SEPARATOR, strlen(SEPARATOR));
    struct fuzz_input part = {input->bytes, end ? (size_t)(end - input->bytes) : input->size};
    size_t taken = part.size + (end ? strlen(SEPARATOR) : 0);
    *input = (struct fuzz_input){input->bytes + taken, input->size - taken};
    return part;
}

static void remove_folder(void)
{
    rmdir(folder);
}

const char *fuzz_folder(void)
{
    if (strstr(folder, "XXXXXX"))
        REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    return folder;
}

const char *fuzz_take_file(struct arena *arena, struct fuzz_input *input, const char *name)
{
    struct fuzz_input part = fuzz_take_part(input);
    if (!part.size)
        return NULL;
    const char *path = arena_printf(arena, "%s/%s", fuzz_folder(), name);
    REQUIRE(make_folders(arena_text(arena, path, (size_t)(file_base_name(path) - path - 1))));
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, PRIVATE_FILE);
    REQUIRE(file_write_descriptor(file, part.bytes, part.size) && close(file) == 0);
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind;
    return place->level ? remove(path) : 0;
}

void fuzz_empty_folder(void)
{
    REQUIRE(nftw(fuzz_folder(), remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0);
}
