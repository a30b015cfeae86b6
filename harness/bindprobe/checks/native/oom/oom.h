/* Fails one allocation of a library, and notes what its error path then does.
 *
 * checks/oom/plan.py writes the orders for a run into a file, and reads from it what happened.
 */
#pragma once
#include "../common.h"

#include <sched.h>

#define MAX_FRAMES 48
#define MAX_SITES 65536
#define MAX_LIBRARIES 1024
#define MAX_PATH 1024
#define MAX_LEAKS 16
#define MAX_FREED 65536
#define MAX_FREEING_STACKS 2048
#define TRAP_SIZE 4096

/* A library's number in the plan, from 1, in the top 16 bits, and an offset from its load address below them. */
typedef uint64_t Place;
typedef Place Places[MAX_FRAMES]; /* innermost first, and ended by 0 */

typedef enum {
    SWEEP, /* Fork at each new stack. The fork, called a branch, gets NULL. */
    FAIL,  /* Fail the chosen allocation in this very process. */
    PROBE, /* Likewise, but end as soon as the runtime's function that made it returns to the library. */
} Mode;

typedef enum {
    NOT_A_TRIAL, /* The site is listed only since blocks come from it. */
    UNTRIED,
    STARTED,
    NEEDS_RERUN,
    CLEAN,
    DIED,
    TIMED_OUT,
    SYSTEM_ERROR,
    LEAKED,
    EXITED,
    RUST_ABORT,
    RETURNED_WITH_ERROR, /* These two end a probe. */
    RETURNED_WITHOUT_ERROR,
} Result;

typedef enum { MALLOC, CALLOC, REALLOC, MEMALIGN } Function;

typedef struct {
    uint64_t site, blocks, bytes;
} Leak;

/* One visit of a stack that allocates, and what came of failing it. */
typedef struct {
    uint64_t key, size;
    uint32_t visit, line, test, result;
    uint32_t library_frame;  /* the index in `frames` of the library's innermost */
    uint32_t through_python; /* whether the interpreter made the allocation for the library */
    uint32_t leaks_anyway;   /* whether blocks from here are lost when nothing fails */
    uint32_t function;
    Places frames, death;
    Leak leaks[MAX_LEAKS];
} Site;

/* A block that was freed after the failure. Sites and stacks are counted from 1. */
typedef struct {
    uint64_t block, size;
    uint32_t site, line, stack, unused;
} Freed;

typedef enum { NO_MISUSE, FREED_TWICE, FREED_THROUGH_FREED } Misuse;
enum { BLOCKS_UNTRACKED = 1, OBJECTS_UNTRACKED = 2, MEMORY_UNREADABLE = 4, SITES_UNLISTED = 8 };

typedef struct {
    uint64_t mode, key, visit, takes_imports, forking_ms, test_ms, done_count;
    uint64_t started, site_count, library_count, waited_ms, gaps;
    uint64_t failed_site, traps, misuse, misused, freed_count, stack_count; /* of the latest failure */
    uint64_t has_raised, has_concluded; /* a MemoryError after the failure; the look for leaks at the end */
    uint64_t done[MAX_SITES]; /* in order: the keys, plus visits, that an earlier run has dealt with */
    char paths[MAX_LIBRARIES][MAX_PATH];
    Freed freed[MAX_FREED];
    Places freeing_stacks[MAX_FREEING_STACKS];
    Site sites[MAX_SITES];
} Plan;

/* One call from Python into a library. */
typedef struct {
    uint32_t number, first_block;
    bool is_foreign; /* through ctypes or cffi */
} Call;

/* The native stack, out to the innermost Python frame. */
typedef struct {
    Places frames;
    uint64_t keys[MAX_FRAMES]; /* Each names the frames up to its own, wherever their libraries are loaded. */
    int depth, library_frame;
    bool is_in_library, is_loading, through_python;
    void *return_address, **above_return; /* into the library's innermost frame, and that frame's stack pointer */
    Call call;
} Walk;

/* walk.c */
void note_first_libraries(void);
bool start_walking(void);
/* Also keeps track of this thread's calls. */
void walk_stack(Walk *walk);
bool is_in_call(uint32_t number);
/* Notes the call in which an allocation fails, and those that led to it through a callback. Returns the outermost. */
Call note_failed_calls(Call innermost);
bool is_failed_call(uint32_t number);

/* failing.c */
extern Plan *plan;
extern Site *failed; /* NULL until an allocation has been failed in this process */
extern Call failed_call; /* the outermost, if the library has called back into Python */
extern THREAD_LOCAL bool is_busy; /* with work of our own, whose allocations are not the library's */
typedef struct {
    uint32_t site, call; /* 0 unless it is the library's */
    bool fails, through_python, is_foreign;
} Request;
Request consider(size_t size, Function function);
/* Record how the failure ended. A branch does not return. */
void conclude(Result result);

/* branch.c */
extern bool is_branch;
extern Span worker_memory;
/* True in the branch. The parent returns once that has ended, and the site has its result. */
bool branch_off(Site *site, uint64_t limit_ms);

/* End this process after so long, or with 0 never. Each call replaces the last. */
bool limit_time(uint64_t limit_ms);

/* heap.c */
typedef struct {
    char *start;
    size_t size;
    uint32_t site, call;
    uint32_t freed;      /* its record in the plan, from 1 */
    uint8_t gc_head_end; /* the offset of an object that the garbage collector tracks */
    bool is_live, through_python, is_foreign, is_suspect;
} Block;
extern Block *blocks;
extern uint32_t block_count;
extern Span arena, block_table;
extern volatile bool has_allocated; /* set by each `malloc` */
void start_heap(void);
/* A program may bring its own malloc. */
bool has_taken_over(void);
/* NULL once its room has run out. */
void *from_arena(size_t size, size_t alignment, bool zeroed, Request request);
/* The library's block at or before an address in the arena. */
Block *block_near(uintptr_t address);

/* proc.c: these allocate nothing. Each returns false if /proc cannot be read or `visit` has returned false. */
bool each_mapping(bool (*visit)(Span span, const char *permissions, const char *name));
bool each_number_in(const char *folder, bool (*visit)(int number));
/* Apart from the bystanders, which are those of pytest's plugins. True too if that cannot be told. */
bool has_other_threads(void);
extern int bystanders;

/* leaks.c */
void note_tracked_object(void *object);

/* interpreter.c */
void watch_interpreter(void);
bool has_python_error(void);
void forget_system_errors(void);
extern bool has_imported;
void freeze_imports(void);

static inline void lock(bool *flag) {
    while (__atomic_test_and_set(flag, __ATOMIC_ACQUIRE)) sched_yield();
}
static inline void unlock(bool *flag) { __atomic_clear(flag, __ATOMIC_RELEASE); }
