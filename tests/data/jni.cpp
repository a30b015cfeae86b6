// A JNI library with one planted fault of each kind, for the class Faults.
#include <cstdlib>
#include <cstring>
#include <jni.h>
#include <stdexcept>
#include <thread>
#include <unistd.h>

#define NATIVE(type, name, ...) JNIEXPORT type Java_Faults_##name(JNIEnv *env, jclass, ##__VA_ARGS__)

extern "C" {
int read_at(volatile int *address) { return *address; }
void copy_from(const void *source, size_t size) { char to[64]; memcpy(to, source, size); }
void discard(void *block) { free(block); }

NATIVE(jint, peek, jlong address) { return read_at((int *)address); }
NATIVE(void, copy, jint size) { copy_from(nullptr, size); }
NATIVE(jlong, make) { return (jlong)calloc(1, 40); }
NATIVE(void, discard, jlong address) { discard((void *)address); }
NATIVE(void, raise) { throw std::out_of_range("no layer named fc7"); }
NATIVE(jint, length, jstring text) { return env->GetStringLength(text); }
NATIVE(void, giveUp) { env->FatalError("the table is gone"); }
NATIVE(void, block) { pause(); }
NATIVE(void, inThread) { std::thread(read_at, nullptr).join(); }
}
