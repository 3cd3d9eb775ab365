#pragma once

#include <cstddef>
#include <new>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace hotrail::trie {

inline constexpr size_t kHugePageBytes = 2 << 20;

// Allocates large tables with mmap. Huge pages avoid a TLB miss on nearly every probe, and munmap returns the memory to
// the operating system as soon as the table is resized.
template <typename T>
struct TableAllocator {
  using value_type = T;

  TableAllocator() = default;
  template <typename Other>
  TableAllocator(const TableAllocator<Other>&) {}

  T* allocate(size_t count) {
    const size_t bytes = count * sizeof(T);
#ifdef __linux__
    if (bytes >= kHugePageBytes) {
      void* const table = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (table == MAP_FAILED) throw std::bad_alloc();
      madvise(table, bytes, MADV_HUGEPAGE);
      return static_cast<T*>(table);
    }
#endif
    return static_cast<T*>(operator new(bytes));
  }

  void deallocate(T* table, [[maybe_unused]] size_t count) {
#ifdef __linux__
    if (count * sizeof(T) >= kHugePageBytes) {
      munmap(table, count * sizeof(T));
      return;
    }
#endif
    operator delete(table);
  }

  bool operator==(const TableAllocator&) const = default;
};

template <typename T>
using Table = std::vector<T, TableAllocator<T>>;

inline void Prefetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
  // GCC treats a function that only prefetches as having no side effects, and removes calls to it.
  asm volatile("");
#endif
}

}  // namespace hotrail::trie
