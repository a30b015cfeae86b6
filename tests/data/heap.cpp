// Planted mistakes with memory and other resources. None of them crashes by itself.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>
#include <vector>

struct alignas(128) Wide {
    char bytes[256];
};

static char *made_on_load = static_cast<char *>(calloc(1, 48));
static void *sleeper(void *) { return pause(), nullptr; }
static void *idler(void *) { return nullptr; }

extern "C" {

void *make(const char *how, size_t size) {
    void *block = nullptr;
    if (!strcmp(how, "malloc")) block = malloc(size);
    if (!strcmp(how, "calloc")) block = calloc(size, 1);
    if (!strcmp(how, "realloc")) block = realloc(malloc(1), size);
    if (!strcmp(how, "reallocarray")) block = reallocarray(nullptr, size, 1);
    if (!strcmp(how, "memalign")) block = memalign(64, size);
    if (!strcmp(how, "aligned_alloc")) block = aligned_alloc(64, size);
    if (!strcmp(how, "posix_memalign")) posix_memalign(&block, 64, size);
    if (!strcmp(how, "valloc")) block = valloc(size);
    if (!strcmp(how, "pvalloc")) block = pvalloc(size);
    if (!strcmp(how, "strdup")) block = strdup("some text");
    if (!strcmp(how, "new")) block = new char[size];
    if (!strcmp(how, "aligned new")) block = new Wide;
    return block;
}

void unmake(const char *how, void *block) {
    if (!strcmp(how, "new")) delete[] static_cast<char *>(block);
    else if (!strcmp(how, "aligned new")) delete static_cast<Wide *>(block);
    else free(block);
}

void discard(void *block) { free(block); }
void *regrow(void *block, size_t size) { return realloc(block, size); }
int peek(volatile char *block, long offset) { return block[offset]; }
void poke(volatile char *block, long offset) { block[offset] = 1; }
void *block_made_on_load() { return made_on_load; }
void discard_in_thread(void *block) { std::thread(discard, block).join(); }
void peek_in_thread(char *block) { std::thread(peek, block, 0).join(); }

void hold_blocks(long count) {
    std::vector<void *> blocks;
    for (long index = 0; index < count; index++) blocks.push_back(memset(malloc(24), 1, 24));
    for (void *block : blocks) free(block);
}

void churn_in_threads(long count) {
    std::vector<std::thread> threads;
    for (int index = 0; index < 4; index++) threads.emplace_back([=] { for (long turn = 0; turn < count; turn++) hold_blocks(10); });
    for (std::thread &thread : threads) thread.join();
}

void lose_bytes(size_t size) { memset(malloc(size), 1, size); }
void lose_descriptor() { open("/dev/null", O_RDONLY); }
void lose_mapping() { mmap(nullptr, 65536, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

void lose_thread() {
    pthread_t thread;
    pthread_create(&thread, nullptr, sleeper, nullptr);
}

void lose_thread_stack() {
    pthread_t thread;
    pthread_create(&thread, nullptr, idler, nullptr);
    usleep(100);
}

void grow_vector() {
    static std::vector<double> values;
    values.push_back(1);
}

void grow_own_pool() {
    static char *next = static_cast<char *>(mmap(nullptr, 1L << 34, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    memset(next, 1, 200);
    next += 200;
}
}
