/* The one file that is sent to a host. It is linked statically, and has the portable runner
 * (support/system/portable.h) inside it, each file compressed by gzip. `tscript-run --serve FOLDER` puts
 * those in its own place there, and becomes the runner. */
#define ZLIB_CONST
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "remote/stamp.h"
#include "support/system/embedded.h"
#include "support/system/file.h"
#include "support/system/portable.h"

enum {
    GZIP_WINDOW = 16 + MAX_WBITS,
    CHUNK_BYTES = 1 << 16,
};

static const char STAMP[] = RUNNER_STAMP;

static bool unpack(const struct embedded_file *file, int output)
{
    z_stream stream = {.next_in = (const Bytef *)file->bytes, .avail_in = (uInt)file->size};
    int status = inflateInit2(&stream, GZIP_WINDOW);
    errno = EBADMSG;
    while (status == Z_OK) {
        Bytef chunk[CHUNK_BYTES];
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        status = inflate(&stream, Z_NO_FLUSH);
        if (!file_write_descriptor(output, chunk, sizeof chunk - stream.avail_out))
            status = Z_ERRNO;
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

static bool unpack_all(int folder)
{
    bool ok = unlinkat(folder, "tscript-run", 0) == 0;
    for (const struct embedded_file *file = embedded_files; ok && file->name; file++) {
        int output = openat(folder, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRWXU);
        ok = output >= 0 && unpack(file, output);
        file_close(&output);
    }
    return ok;
}

int main(int argc, char **argv)
{
    if (argc != 3 || strcmp(argv[1], "--serve") != 0) {
        /* tscript looks for the stamp in this file. */
        fprintf(stderr, "tscript: error: this is %s, and is only for tscript --remote to start\n", STAMP);
        return EXIT_FAILURE;
    }
    int folder = open(argv[2], O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && unpack_all(folder))
        portable_execute(argv[2], "tscript-run", (char *[]){argv[1], NULL});
    fprintf(stderr, "tscript: error: cannot unpack the runner in %s: %s; set TMPDIR there\n", argv[2],
            strerror(errno));
    for (const struct embedded_file *file = embedded_files; folder >= 0 && file->name; file++)
        unlinkat(folder, file->name, 0);
    rmdir(argv[2]);
    return EXIT_FAILURE;
}
