/* The filler writes a pattern all over each new block, so that two runs can differ in nothing but unwritten memory.
 *
 * checks/uninit/fills.py writes the plan for a run into a file, and reads from it where the run allocated.
 */
#pragma once
#include "../common.h"

#define MAX_SITES 65536
#define MAX_REPORTERS 64
#define PATTERN_SIZE 4096

typedef enum { IN_LIBRARY, IN_INTERPRETER, IN_IMPORT } Origin;

/* A line of the script with a caller of the allocator or, once the plan has chosen one of those, a stack. */
typedef struct {
    uint64_t key, caller;
    uint32_t line, origin;
} Site;

/* Code that reports blocks to tracemalloc, and whether it has been seen to report them unwritten or written. */
enum { SEEN_UNWRITTEN = 1, SEEN_WRITTEN = 2 };
typedef struct {
    uint64_t caller, seen;
} Reporter;

/* Which blocks get the pattern. The others get zeros. */
typedef enum { NO_BLOCKS, ALL_BLOCKS, CHOSEN_SITES, STACKS_OF_SITE } Scope;

/* Shared by all the processes of a case. */
typedef struct {
    uint64_t scope, site, chosen_count;
    uint64_t limit;   /* Of the blocks of the chosen stacks, only this many get the pattern. 0 is no limit. */
    uint64_t stop_at; /* The process aborts at that one of them, counted from 1, so that its stack can be read. */
    uint64_t processes, blocks, site_count, last_size;
    Reporter reporters[MAX_REPORTERS];
    unsigned char pattern[PATTERN_SIZE];
    uint64_t chosen[MAX_SITES]; /* keys, in order */
    Site sites[MAX_SITES];
} Plan;

/* sites.c */
extern Plan *plan;
extern Span interpreter;
void start_sites(void);
/* A number for a place in a library that is the same wherever the library is loaded. */
uint64_t name_of(void *address);
/* Whether the plan is about one site. */
bool is_suspecting(void);
/* Whether the plan is about this caller on this line, and no other. */
bool is_suspected(void *caller);
/* Fill new memory as the plan says for this caller. True if it got the pattern. */
bool fill_from(size_t offset, void *block, size_t size, void *caller);
static inline bool fill(void *start, size_t size, void *caller) { return fill_from(0, start, size, caller); }

/* pools.c */
void start_pools(void);
void note_new_block(void *block, size_t size, bool has_pattern, void *caller);
void forget_block(void *block);
