// Lets an addon that is built on a newer glibc load on glibc 2.28, as Node does. binding.gyp links libstdc++
// statically, and this file replaces the newer glibc symbols that libstdc++ refers to. It is compiled for x86-64 only.
#include <pthread.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#define HOTRAIL_HIDDEN __attribute__((visibility("hidden")))

// glibc 2.34 gave these functions new versions when it moved them from libpthread to libc.
__asm__(".symver pthread_create_2_2_5, pthread_create@GLIBC_2.2.5");
__asm__(".symver pthread_join_2_2_5, pthread_join@GLIBC_2.2.5");

extern "C" {

int pthread_create_2_2_5(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
int pthread_join_2_2_5(pthread_t, void**);

HOTRAIL_HIDDEN int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                                         void* argument) {
  return pthread_create_2_2_5(thread, attributes, start, argument);
}

HOTRAIL_HIDDEN int __wrap_pthread_join(pthread_t thread, void** result) { return pthread_join_2_2_5(thread, result); }

// Added in glibc 2.36, and a fallback of std::random_device. Like glibc's, it aborts if the kernel has no entropy
// source.
HOTRAIL_HIDDEN uint32_t __wrap_arc4random() {
  uint32_t value;
  if (getentropy(&value, sizeof value) != 0) std::abort();
  return value;
}

// Added in glibc 2.32. A Node process always has several threads.
HOTRAIL_HIDDEN char __wrap___libc_single_threaded = 0;
}
