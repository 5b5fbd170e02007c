/* The kernel module runtime: loads the bundle's module, and talks to it through its device. */
#include "runtime/kernel/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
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

#define REMOVAL_PATIENCE (60 * SECOND)

struct kmod_run {
    struct session *session;
    int device;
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

static void unload(void *state)
{
    struct kmod_run *run = state;
    file_close(&run->device);
    file_close(&run->lifeline);
    if (run->janitor > 0)
        TEMP_FAILURE_RETRY(waitpid(run->janitor, NULL, 0));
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

static void *load(struct session *session, void *address, struct problem *problem)
{
    const struct bundle *bundle = session->bundle;
    struct kmod_run *run = arena_new(&session->arena, struct kmod_run);
    *run = (struct kmod_run){.session = session, .device = -1, .lifeline = -1};
    int error = start_janitor(run);
    const char *path = arena_printf(&session->arena, "/dev/%s", bundle->kernel.module_name);
    if (error)
        problem_describe(problem, "the kernel refuses the module: %s", explain_refusal(error));
    else if ((run->device = open(path, O_RDWR | O_CLOEXEC)) < 0 ||
             mmap(address, bundle->region_size + REGION_SLACK, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                  run->device, 0) == MAP_FAILED)
        problem_describe(problem, "cannot use the module's device %s: %s", path, strerror(errno));
    else
        return run;
    unload(run);
    return NULL;
}

/* The module keeps contexts to itself, since they hold kernel addresses. */
static uint64_t context_size(const struct bundle *bundle)
{
    (void)bundle;
    return 0;
}

static bool open_perf(void *state, const struct hook *hook, const struct perf_request *request)
{
    const struct kmod_run *run = state;
    const struct perf_detail *event = &request->event;
    struct tscript_perf perf = {hook->probe,
                                request->pid,
                                event->type,
                                event->config,
                                event->period,
                                event->is_frequency,
                                event->counter,
                                event->breakpoint_type,
                                event->breakpoint_address,
                                event->breakpoint_length};
    return ioctl(run->device, TSCRIPT_ATTACH_PERF, &perf) == 0;
}

static bool attach(void *state, const struct hook *hook, struct problem *problem)
{
    static const uint64_t WAYS[PROBE_KINDS] = {[PROBE_MARKER] = TSCRIPT_UPROBE,
                                               [PROBE_TRACEPOINT] = TSCRIPT_TRACEPOINT,
                                               [PROBE_FUNCTION] = TSCRIPT_KPROBE,
                                               [PROBE_RETURN] = TSCRIPT_KRETPROBE};
    struct kmod_run *run = state;
    const struct attachment *attachment = &run->session->bundle->probes.items[hook->probe].attachment;
    if (attachment->kind == PROBE_SAMPLE || attachment->kind == PROBE_PERF)
        return perf_attach(run->session, open_perf, run, hook, problem);
    struct tscript_attach request = {WAYS[attachment->kind],
                                     hook->probe,
                                     hook->path ? hook->offset : function_detail(attachment).offset,
                                     hook->semaphore_offset,
                                     hook->site,
                                     hook->pid,
                                     ""};
    snprintf(request.name, sizeof request.name, "%s",
             hook->path ? hook->path : hook_symbol(&run->session->arena, hook, *attachment));
    return ioctl(run->device, TSCRIPT_ATTACH, &request) == 0 ||
           problem_set(problem, "%s", errno == ENOENT ? "this kernel does not have it" : strerror(errno));
}

static uint64_t detach_all(void *state)
{
    uint64_t missed = 0;
    ioctl(((struct kmod_run *)state)->device, TSCRIPT_DETACH_ALL, &missed);
    return missed;
}

static bool read_memory(void *state, void *into, uint64_t address, uint64_t size)
{
    return ioctl(((struct kmod_run *)state)->device, TSCRIPT_READ,
                 &(struct tscript_read){(uint64_t)into, address, size}) == 0;
}

const struct driver kmod_driver = {load, context_size, attach, NULL, detach_all, read_memory, unload};
