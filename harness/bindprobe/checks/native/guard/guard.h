/* The guard gives a block pages of its own (pages.c) or, more cheaply, a checked place on glibc's heap (checked.c).
 *
 * It leaves signals to the program. After a fault, checks/guard/records.py reads the structures below from outside the process.
 */
#pragma once
#include "../common.h"

#include <pthread.h>

#define CLASSES 18
#define CANARY 0xa5
#define MAX_CULPRITS 64
#define MAX_FILES 1024
#define OBJECT_PLACES (1 << 16) /* in the quarantine of objects.c */

typedef enum { UNUSED, LIVE, FREED } State;
typedef enum { NO_CAUSE, USE_AFTER_FREE, DOUBLE_FREE, INVALID_FREE, BUFFER_OVERFLOW, BUFFER_UNDERFLOW } Cause;
/* When a mistake came to light: as it was made, as its line ended, or at some later time. */
typedef enum { AT_ONCE, AFTER_LINE, LATER } Moment;

/* In a JVM, `stack` may be three words: WITH_JAVA, the text of a Java stack, and the index of the native one. */
#define WITH_JAVA ((void *)1)
typedef struct {
    uint32_t line, stack;
} Event;

typedef struct {
    char *start;
    size_t size;
    Event allocated, freed;
    uint32_t state, next; /* `next` is the slot that was freed after this one */
} Story;

/* A thread of a JVM that has misused a block, and its Java stack. */
typedef struct {
    uint64_t thread;
    const char *java;
} Culprit;

/* Shared by all the processes of a case: the first page of the ledger's file. */
typedef struct {
    uint64_t blocks, paged, processes;
    uint32_t has_markers, free_threading;
    /* With --guard-all: the libraries' blocks; those that got no pages, for want of memory or otherwise; and the slots
     * whose closed pages were opened early, for want of mappings or for a new block. */
    uint64_t of_libraries, no_memory, no_slot, opened, reused;
} Totals;
enum { FREE_THREADED = 1, OBJECTS_CHECKED = 2 };

/* Each process's own: a private mapping of the rest of that file, which is how the reader finds it. */
typedef struct {
    char *pages;
    size_t page_size, class_size, class_slots;
    Story *paged;
    char *traps;
    size_t trap_size, trap_count;
    Story *quarantined;
    Stack *stacks;
    uint32_t cause, moment, line, notes_faults;
    void *address;
    Story story;
    Culprit culprits[MAX_CULPRITS];
    Story *files; /* MAX_FILES mapped ones */
} Directory;

extern Span interpreter, jvm;
extern Totals *totals;
extern Directory *directory;
extern pthread_mutex_t heap_lock; /* for the queues of both kinds of block */

/* guard.c */
_Noreturn void found(Cause cause, Moment moment, void *address, const Story *story);
/* The allocation or the freeing of a free-threaded Python's object. */
Event object_event(size_t size, void *caller, bool is_freed);
/* The mapping or the unmapping of a file. */
Event mapping_event(void *caller);
/* The number after the first `label` in a small file, or 0. */
size_t number_in(const char *path, const char *label);
/* The first byte in a range that is not the canary, or NULL. */
char *damage(char *start, char *end);

/* files.c. Start it first: its lock is taken under the others, so a fork must take it last. */
Story *start_files(void);
bool is_in_closed_file(char *address);

/* java_faults.c: adds this thread to the culprits. It allocates. */
void note_java_caller(void);

/* owners.c */
void start_owners(void);
/* Whether the allocation that is under way is a library's, and not the runtime's own. */
bool is_for_library(void *caller);
/* Call this whenever Python is ready to be called, and before a library has run. */
void python_is_ready(void);

/* encoders.c */
void learn_encoders(void);
/* Call this at each allocation. */
void note_encoder(void);
bool is_encoder(void *function);

/* pools.c: whether this is a function of the guard's that allocates in the place of a library's pool. */
bool stands_in_for_pool(void *function);

/* mappings.c. Slots are numbered through all the classes. A block's pages are those from `first` to `end`. */
/* Returns how many slots can be open with none opened early, or 0 if there is no room. */
size_t start_mappings(size_t slots);
bool open_slot(size_t slot, char *first, char *end);
void close_slot(size_t slot, char *first, char *end);

/* pages.c. `budget` is the memory that --guard-all may spend, or 0 when the guard samples. */
void start_pages(size_t budget);
/* How many blocks have pages now, how many of a sample may, and how many may at all. */
size_t paged_live(void), sample_limit(void), paged_limit(void);
char *slot_start(size_t slot), *slot_end(size_t slot);
void *paged_allocate(size_t size, size_t alignment, Event event);
/* The story of the slot that holds an address; NULL if the address is not in the guard's pages. */
Story *paged_story(void *address);
void paged_release(Story *story, Event event);
/* Check the unused bytes after each live block, and return a measure of what that cost. */
size_t paged_sweep(Moment moment);

/* checked.c */
void start_checked(void);
void *checked_allocate(size_t size, size_t alignment, bool zeroed, Event event);
/* The size of a live block. Any other pointer is reported. */
size_t checked_size(void *block);
void *checked_resize(void *block, size_t size);
void checked_release(void *block, Event event);
void checked_sweep(void);
