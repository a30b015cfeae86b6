/* Which allocation fails, and the functions that checks/target/failing.py calls. */
#include "oom.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEY_MASK (((uint64_t)1 << 48) - 1)
#define SLOTS (4 * MAX_SITES)
#define LEAST_BRANCH_MS 2000
#define MOST_BRANCH_MS 10000
#define SEARCHED_WORDS 1024

Plan *plan;
Site *failed;
Call failed_call;
THREAD_LOCAL bool is_busy;

static struct {
    uint64_t key;
    uint32_t site, visits;
} *seen;
static bool is_armed, is_locked, is_scripts_fork;
static uint32_t test;
static uint64_t started_ms;

static uint64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static Site *list_site(const Walk *walk, uint64_t key, size_t size, uint32_t visit) {
    if (plan->site_count == MAX_SITES) return plan->gaps |= SITES_UNLISTED, NULL;
    Site *site = &plan->sites[plan->site_count];
    *site = (Site){key, size, visit, script_line(), test, NOT_A_TRIAL, walk->library_frame, walk->through_python};
    memcpy(site->frames, walk->frames, walk->depth * sizeof(Place));
    plan->site_count++;
    return site;
}

static int compare(const void *left, const void *right) {
    return (*(uint64_t *)left > *(uint64_t *)right) - (*(uint64_t *)left < *(uint64_t *)right);
}

static bool is_wanted(uint64_t key, uint32_t visit) {
    if (failed) return false;
    if (plan->mode != SWEEP) return key == plan->key && visit == plan->visit;
    key += visit;
    return visit <= plan->visit && !bsearch(&key, plan->done, plan->done_count, sizeof key, compare);
}

/* Counts this visit of a stack. Gives its site if it is one to fail, and in `first` the number of the first visit's. */
static Site *visit(const Walk *walk, size_t size, uint32_t *first) {
    uint64_t key = (walk->keys[walk->depth - 1] & KEY_MASK) | 1, slot = key / 2 % SLOTS;
    while (seen[slot].key && seen[slot].key != key) slot = (slot + 1) % SLOTS;
    Site *site = NULL;
    if (!seen[slot].key) {
        if (!(site = list_site(walk, key, size, 1))) return NULL;
        seen[slot].key = key;
        seen[slot].site = plan->site_count;
    }
    *first = seen[slot].site;
    if (seen[slot].visits == UINT32_MAX || !is_wanted(key, ++seen[slot].visits)) return NULL;
    return site ? site : list_site(walk, key, size, seen[slot].visits);
}

void conclude(Result result) {
    failed->result = result;
    if (is_branch) _exit(0);
}

/* A probe returns here, in the place of the library. */
#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
static void end_probe(void) {
    is_busy = true;
    conclude(has_python_error() ? RETURNED_WITH_ERROR : RETURNED_WITHOUT_ERROR);
    _exit(0);
}

static void divert_return(const Walk *walk) {
    for (void **word = walk->above_return - 1; word > walk->above_return - SEARCHED_WORDS; word--)
        if (*word == walk->return_address) return (void)(*word = end_probe);
    _exit(0); /* with no result */
}

/* In a sweep of a whole suite, one test that hangs must not use up the time of all. */
static void limit_test(uint64_t limit_ms) {
    if (plan->test_ms && !failed && !is_scripts_fork) limit_time(limit_ms);
}

static bool try_site(Site *site, const Walk *walk) {
    site->result = UNTRIED;
    if (plan->mode == SWEEP) {
        if (plan->waited_ms >= plan->forking_ms) return false;
        uint64_t before = now_ms(), own_ms = before - started_ms - plan->waited_ms;
        limit_test(0);
        if (!branch_off(site, LEAST_BRANCH_MS + MIN(2 * own_ms, MOST_BRANCH_MS))) {
            ADD(plan->waited_ms, now_ms() - before);
            limit_test(plan->test_ms);
            return false;
        }
    }
    site->result = STARTED;
    plan->failed_site = site - plan->sites + 1;
    plan->misuse = plan->freed_count = plan->stack_count = 0;
    forget_system_errors();
    failed_call = note_failed_calls(walk->call);
    failed = site;
    if (plan->mode == PROBE) divert_return(walk);
    return true;
}

Request consider(size_t size, Function function) {
    Request request = {0};
    if (is_armed && !has_imported && is_importing()) has_imported = true;
    if (!is_armed || is_busy || (failed ? !is_in_call(failed_call.number) : is_importing() && !plan->takes_imports))
        return request;
    int kept = errno;
    Walk walk;
    is_busy = true;
    walk_stack(&walk);
    if (walk.is_in_library && (!walk.is_loading || plan->takes_imports)) {
        lock(&is_locked);
        Site *site = visit(&walk, size, &request.site);
        if (request.site) plan->sites[request.site - 1].function = function;
        if (site) site->function = function;
        unlock(&is_locked);
        request.call = walk.call.number;
        request.through_python = walk.through_python;
        request.is_foreign = walk.call.is_foreign;
        request.fails = site && try_site(site, &walk);
    }
    is_busy = false;
    errno = request.fails ? ENOMEM : kept;
    return request;
}

/* A library that calls `exit` takes the interpreter with it. */
static void on_exit_call(void) {
    if (!failed || failed->result != STARTED || is_scripts_fork) return;
    Walk walk;
    is_busy = true;
    walk_stack(&walk);
    if (!walk.is_in_library) return;
    memcpy(failed->death, walk.frames, walk.depth * sizeof(Place));
    conclude(EXITED);
}

static void in_scripts_fork(void) {
    is_scripts_fork = true;
    is_armed = false;
    failed = NULL;
}

/* The worker's memory is shared with the monitor, and a branch does no harm there. */
EXPORT bool bindprobe_oom_start(const char *path, uintptr_t worker) {
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0) return false;
    void *shared = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    seen = reserve(SLOTS * sizeof *seen, PROT_READ | PROT_WRITE);
    if (shared == MAP_FAILED || !seen || !has_taken_over() || !start_walking()) return false;
    plan = shared;
    worker_memory = (Span){worker, worker + 1};
    start_heap();
    watch_interpreter();
    atexit(on_exit_call);
    pthread_atfork(NULL, NULL, in_scripts_fork);
    started_ms = now_ms();
    return plan->started = true;
}

/* Allocations count from now on, as those of the test with this number, or with 0 of the script. */
EXPORT void bindprobe_oom_arm(uint32_t number, int threads_of_plugins) {
    test = number;
    bystanders = threads_of_plugins;
    is_armed = !is_scripts_fork;
    limit_test(plan->test_ms);
}

EXPORT void bindprobe_oom_disarm(void) {
    is_armed = false;
    limit_test(0);
}

EXPORT bool bindprobe_oom_has_failed(void) { return failed; }
EXPORT bool bindprobe_oom_is_branch(void) { return is_branch; }

EXPORT void bindprobe_oom_conclude(bool has_system_error) {
    if (!is_branch) plan->has_concluded = true;
    if (failed) conclude(has_system_error ? SYSTEM_ERROR : failed->leaks[0].blocks ? LEAKED : CLEAN);
}

void opening_library(void) {}

__attribute__((constructor)) static void start(void) { note_first_libraries(); }
