/* Which blocks get pages, and what happens when a mistake is found. */
#include "../java_stacks.h"
#include "../python.h"
#include "guard.h"
#include "unwind.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LEDGER_PART 65536
#define SITES (1 << 18)
#define FIRST_AT_SITE 16
#define SAMPLED_ONE_IN 1024
#define ALLOWANCE 50000      /* blocks that get pages wherever they come from; a large one counts as several */
#define SWEEP_BUDGET 4000000 /* about 20 ms */
#define MOVED_UP_TO 4096
#define UNSAFE_ALLOWANCE 200000 /* Java reads plain data from these, which only pages can catch */
#define BUSY_CALLER 65536
#define BUSY_ONE_IN 64
#define STACKS_OF_A_LONG_RUN (1 << 20)

static Totals own_totals;
static Directory own_directory;
Totals *totals = &own_totals;
Directory *directory = &own_directory;
pthread_mutex_t heap_lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
Span interpreter, jvm;

static bool pages_all;
static uint32_t visits[SITES];
static long allowance[2] = {ALLOWANCE, ALLOWANCE}; /* for the script, and for its imports */
static long unsafe_allowance = UNSAFE_ALLOWANCE;
static size_t swept;
static bool has_found;

/* Python makes a great many blocks as it loads code, and few of those ever reach a library. */
static bool is_routine(void *caller) { return within(interpreter, caller) && (is_importing() || !script_line()); }

/* Where a call of the allocator comes from. */
typedef struct {
    void *caller;
    const char *java;
} Site;

/* How often the script's current line, or this Java stack, has led to this caller with a block of about this size. */
static uint32_t visit(Site site, size_t size) {
    size_t rough_size = size <= 256 ? size / 8 : 96 - __builtin_clzl(size);
    return ++visits[mixed(mixed(script_line() + (uintptr_t)site.java, rough_size), (uintptr_t)site.caller) % SITES];
}

/* A Java stack takes microseconds to read, so a native caller that is very busy has it read only now and then. */
static Site site_of(void *caller, size_t size, bool is_paged) {
    if (!jvm.end || (within(jvm, caller) && !is_in_unsafe())) return (Site){caller};
    uint32_t turn = is_paged || is_in_unsafe() ? 0 : visit((Site){(char *)caller + 2}, size);
    return (Site){caller, turn < BUSY_CALLER || turn % BUSY_ONE_IN == 0 ? java_stack(caller) : NULL};
}

/* The JVM makes as many blocks for itself as Python does. Those that Java asks Unsafe for are the program's. */
static bool is_for_jvm(Site site) { return within(jvm, site.caller) && !is_in_unsafe(); }

static bool is_sampled(size_t size, Site site) {
    if (is_routine(site.caller) || paged_live() >= paged_limit()) return false;
    uint32_t turn = visit(site, size);
    if (turn <= FIRST_AT_SITE) return true;
    if (paged_live() >= sample_limit() / 2) return false; /* The other half is kept for sites that are still to come. */
    if (is_for_jvm(site)) return false;
    long *left = is_in_unsafe() ? &unsafe_allowance : &allowance[is_importing()];
    return (*left > 0 && ADD(*left, -1 - (long)(size >> 14)) > 0) || turn % SAMPLED_ONE_IN == 0;
}

typedef enum { NO_PAGES, SAMPLED, OF_LIBRARY } Claim;

static Claim claim_of(size_t size, Site site) {
    if (!pages_all || !(is_in_unsafe() || is_for_library(site.caller))) return is_sampled(size, site) ? SAMPLED : NO_PAGES;
    ADD(totals->of_libraries, 1);
    /* The last of the memory is kept for sites that are still to come. */
    size_t live = paged_live(), limit = paged_limit();
    if (live < limit - limit / 8 || (live < limit && visit(site, size) <= FIRST_AT_SITE)) return OF_LIBRARY;
    ADD(*(limit ? &totals->no_memory : &totals->no_slot), 1);
    return NO_PAGES;
}

static Event event_at(Site site, bool whole) {
    uint32_t native = is_in_unsafe() && site.java ? 0 : stack_from(site.caller, whole);
    if (!site.java || !stacks) return (Event){script_line(), native};
    void *both[] = {WITH_JAVA, (void *)site.java, (void *)(uintptr_t)native};
    return (Event){script_line(), keep_stack(both, 3)};
}

static Event allocation(size_t size, Site site, Claim claim) {
    if (claim == OF_LIBRARY) return event_at(site, !is_importing());
    bool whole = claim && !is_importing() && !is_for_jvm(site);
    if (whole && within(interpreter, site.caller)) whole = visit((Site){(char *)site.caller + 1}, size) <= FIRST_AT_SITE;
    return event_at(site, whole);
}

static Event freeing(size_t size, void *caller, bool is_paged) {
    Site site = site_of(caller, size, is_paged);
    return event_at(site, !is_routine(caller) && ((is_paged && !is_importing()) || visit(site, size) <= FIRST_AT_SITE));
}

static void *placed(Claim claim, size_t size, size_t alignment, bool zeroed, Site site) {
    ADD(totals->blocks, 1);
    if (claim && !site.java) site = site_of(site.caller, size, true);
    Event event = allocation(size, site, claim);
    void *block = claim ? paged_allocate(size, alignment, event) : NULL;
    if (block) ADD(totals->paged, 1);
    else if ((block = checked_allocate(size, alignment, zeroed, event)) && claim == OF_LIBRARY) ADD(totals->no_slot, 1);
    return block;
}

void *allocate(size_t size, size_t alignment, bool zeroed, void *caller) {
    Site site = site_of(caller, size, false);
    return placed(claim_of(size, site), size, alignment, zeroed, site);
}

size_t size_of(void *block) {
    Story *story = paged_story(block);
    if (!story) return checked_size(block);
    if (story->start != block) found(INVALID_FREE, AT_ONCE, block, story->state ? story : NULL);
    if (story->state != LIVE) found(DOUBLE_FREE, AT_ONCE, block, story);
    return story->size;
}

void release(void *block, void *caller) {
    Story *story = paged_story(block);
    Event event = freeing(size_of(block), caller, story);
    story ? paged_release(story, event) : checked_release(block, event);
}

/* A block moves whenever that is cheap, so that a pointer to its old place is caught. */
void *resize(void *block, size_t size, void *caller) {
    size_t old_size = size_of(block);
    Site site = site_of(caller, size, false);
    Claim claim = claim_of(size, site);
    if (!claim && old_size > MOVED_UP_TO && !paged_story(block)) return checked_resize(block, size);
    void *moved = placed(claim, size, MIN_ALIGNMENT, false, site);
    if (!moved) return NULL;
    memcpy(moved, block, MIN(size, old_size));
    release(block, caller);
    return moved;
}

Event object_event(size_t size, void *caller, bool is_freed) {
    if (is_freed) return freeing(size, caller, false);
    Site site = {caller};
    return event_at(site, !is_routine(caller) && !is_importing() && visit(site, size) <= FIRST_AT_SITE);
}

Event mapping_event(void *caller) { return event_at(site_of(caller, 0, true), !is_importing()); }

size_t number_in(const char *path, const char *label) {
    char text[256] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    const char *place = read(file, text, sizeof text - 1) > 0 ? strstr(text, label) : NULL;
    close(file);
    return place ? atol(place + strlen(label)) : 0;
}

char *damage(char *start, char *end) {
    while (start < end && *(unsigned char *)start == CANARY) start++;
    return start < end ? start : NULL;
}

void found(Cause cause, Moment moment, void *address, const Story *story) {
    static const char *const words[] = {
        [USE_AFTER_FREE] = "bindprobe guard: use-after-free\n",   [DOUBLE_FREE] = "bindprobe guard: double-free\n",
        [INVALID_FREE] = "bindprobe guard: invalid-free\n",       [BUFFER_OVERFLOW] = "bindprobe guard: buffer-overflow\n",
        [BUFFER_UNDERFLOW] = "bindprobe guard: buffer-underflow\n",
    };
    if (moment == AT_ONCE) note_java_caller(); /* The lock is not held then. */
    while (__atomic_exchange_n(&has_found, true, __ATOMIC_ACQ_REL)) pause(); /* The first finding ends the process. */
    directory->cause = cause, directory->moment = moment, directory->address = address;
    directory->line = script_line();
    if (story) directory->story = *story;
    (void)!write(STDERR_FILENO, words[cause], strlen(words[cause]));
    signal(SIGABRT, SIG_DFL); /* A handler might allocate, and we may hold the lock. */
    abort();
}

/* A write just past a block stays on its page. Looking for one after each line tells which line made it. */
void line_ended(uint32_t line) {
    if (line && swept < SWEEP_BUDGET) swept += 64 + paged_sweep(AFTER_LINE);
}

/* For each test of a suite, which would otherwise leave nothing of the allowance to the next. */
EXPORT void bindprobe_renew(void) {
    memset(visits, 0, sizeof visits);
    allowance[0] = ALLOWANCE / 10;
    swept = SWEEP_BUDGET - SWEEP_BUDGET / 10;
}

/* The JVM is itself opened after we have started, and opens other libraries at once. */
void opening_library(void) {
    ADD(code_generation, 1);
    void *entry = jvm.end ? NULL : dlsym(RTLD_DEFAULT, "JNI_CreateJavaVM");
    if (entry) jvm = library_around(entry);
}

static void open_ledger(void) {
    const char *path = getenv("BINDPROBE_LEDGER");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return;
    void *shared = mmap(NULL, LEDGER_PART, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    void *private = mmap(NULL, LEDGER_PART, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, LEDGER_PART);
    if (shared != MAP_FAILED && private != MAP_FAILED) totals = shared, directory = private;
    close(file);
}

static void lock(void) { pthread_mutex_lock(&heap_lock); }
static void unlock(void) { pthread_mutex_unlock(&heap_lock); }

/* A program may bring its own malloc. The address cannot tell: a program linked at a fixed place has a stub there. */
static bool has_taken_over(void) {
    void *(*their_malloc)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
    void (*their_free)(void *) = dlsym(RTLD_DEFAULT, "free");
    uint64_t before = totals->blocks;
    their_free(their_malloc(1));
    return totals->blocks != before;
}

__attribute__((constructor)) static void start(void) {
    size_t budget = atol(getenv("BINDPROBE_GUARD_ALL") ?: "0");
    if (budget) stack_capacity = STACKS_OF_A_LONG_RUN;
    Story *files = start_files();
    start_stacks();
    start_unwinding();
    open_ledger();
    directory->stacks = stacks;
    interpreter = library_around(dlsym(RTLD_DEFAULT, "PyMem_RawMalloc"));
    pthread_atfork(lock, unlock, unlock);
    start_checked();
    start_pages(budget);
    if (budget) start_owners(), pages_all = true;
    directory->files = files;
    ADD(totals->processes, has_taken_over());
    if (is_free_threaded()) __atomic_or_fetch(&totals->free_threading, FREE_THREADED, __ATOMIC_RELAXED);
}

__attribute__((destructor)) static void finish(void) {
    paged_sweep(LATER);
    checked_sweep();
}
