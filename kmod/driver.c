/* The kernel module runtime: loads the bundle's module, and talks to it through its device. */
#include "runtime/kernel/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/module_interface.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/interrupt.h"

#define REMOVAL_PATIENCE (60 * SECOND)

struct kmod_run {
    struct session *session;
    pid_t janitor;
    int lifeline;
};

static bool remove_module(const char *name)
{
    return syscall(SYS_delete_module, name, O_NONBLOCK) == 0;
}

/* A module detaches itself when its device is closed, but cannot remove itself. So a process of its own loads
 * it, waits for tscript to end in whatever way, and removes it. */
static _Noreturn void be_janitor(const struct bundle_kernel *kernel, int lifeline, int outcome)
{
    setsid();
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_NAME, "ts-janitor");
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        close(descriptor);
    int error =
        syscall(SYS_init_module, kernel->image.code.bytes, kernel->image.code.size, "") == 0 ? 0 : errno;
    file_write_descriptor(outcome, &error, sizeof error);
    if (error)
        _exit(EXIT_FAILURE);
    char byte;
    TEMP_FAILURE_RETRY(read(lifeline, &byte, 1));
    /* The device may be closed a moment later than the lifeline. */
    for (int64_t end = clock_now() + REMOVAL_PATIENCE;
         !remove_module(kernel->module_name) && errno == EWOULDBLOCK && clock_now() < end;)
        clock_sleep(5 * MILLISECOND);
    _exit(EXIT_SUCCESS);
}

/* Returns 0 or the error of loading. */
static int start_janitor(struct kmod_run *run)
{
    int lifeline[2];
    int outcome[2];
    if (pipe2(lifeline, O_CLOEXEC) != 0 || pipe2(outcome, O_CLOEXEC) != 0)
        return errno;
    run->janitor = fork();
    if (run->janitor == 0) {
        close(lifeline[1]);
        be_janitor(&run->session->bundle->kernel, lifeline[0], outcome[1]);
    }
    run->lifeline = lifeline[1];
    close(lifeline[0]);
    close(outcome[1]);
    int error;
    if (TEMP_FAILURE_RETRY(read(outcome[0], &error, sizeof error)) != sizeof error)
        error = ECHILD;
    close(outcome[0]);
    return error;
}

static void unload(struct kernel_run *kernel)
{
    struct kmod_run *run = kernel->kmod;
    file_close(&kernel->device);
    file_close(&run->lifeline);
    int janitor = run->janitor > 0 ? (int)syscall(SYS_pidfd_open, run->janitor, 0) : -1;
    if (run->janitor > 0 && (janitor < 0 || interrupt_wait_briefly(janitor)))
        TEMP_FAILURE_RETRY(waitpid(run->janitor, NULL, 0));
    file_close(&janitor);
}

static const char *explain_refusal(int error)
{
    switch (error) {
    case EEXIST:
        return "this bundle is already running; wait for it, or compile the script again";
    case EPERM:
    case EKEYREJECTED:
    case ENOKEY:
        return "it accepts only modules signed with a key that it trusts, as under Secure Boot or lockdown; "
               "give one to --sign-key and --sign-cert, or use --runtime=bpf";
    case ENOEXEC:
    case EINVAL:
        return "it was built with headers that do not match this kernel; install the right ones, or use "
               "--runtime=bpf";
    default:
        return strerror(error);
    }
}

static bool load(struct kernel_run *kernel, void *address, struct problem *problem)
{
    struct session *session = kernel->session;
    const struct bundle *bundle = session->bundle;
    struct kmod_run *run = kernel->kmod = arena_new(&session->arena, struct kmod_run);
    *run = (struct kmod_run){.session = session, .lifeline = -1};
    int error = start_janitor(run);
    const char *path = arena_printf(&session->arena, "/dev/%s", bundle->kernel.module_name);
    if (error)
        problem_describe(problem, "the kernel refuses the module: %s", explain_refusal(error));
    else if ((kernel->device = open(path, O_RDWR | O_CLOEXEC)) < 0 ||
             mmap(address, bundle->region_size + REGION_SLACK, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                  kernel->device, 0) == MAP_FAILED)
        problem_describe(problem, "cannot use the module's device %s: %s", path, strerror(errno));
    else
        return true;
    unload(kernel);
    return false;
}

/* The module keeps contexts to itself, since they hold kernel addresses. */
static uint64_t context_size(const struct bundle *bundle)
{
    (void)bundle;
    return 0;
}

/* Thousands of probes take seconds to remove. A child does it, which Ctrl-C can leave to finish alone. */
static uint64_t detach_all(struct kernel_run *kernel)
{
    uint64_t missed = 0;
    int ends[2] = {-1, -1};
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0)
        close_range(STDIN_FILENO, STDERR_FILENO, 0);
    if (child <= 0)
        ioctl(kernel->device, TSCRIPT_DETACH_ALL, &missed);
    if (child == 0)
        _exit(file_write_descriptor(ends[1], &missed, sizeof missed) ? EXIT_SUCCESS : EXIT_FAILURE);
    file_close(&ends[1]);
    if (child > 0 && interrupt_wait_briefly(ends[0]) && read(ends[0], &missed, sizeof missed) >= 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    file_close(&ends[0]);
    return missed;
}

static bool read_memory(struct kernel_run *kernel, void *into, uint64_t address, uint64_t size)
{
    return ioctl(kernel->device, TSCRIPT_READ, &(struct tscript_read){(uint64_t)into, address, size}) == 0;
}

const struct driver kmod_driver = {load, context_size, NULL, detach_all, read_memory, unload};
