#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/trie/hash_table.h"
#include "kernels/trie/segments.h"

namespace hotrail::trie {

// Hashes `text` without case folding. The two lanes are independent, so their multiplications overlap.
inline int32_t HashText(PaddedUtf16 text) {
  constexpr size_t kStepBytes = 4 * sizeof(uint64_t);
  const size_t size = text.length * sizeof(char16_t);
  const char* const bytes = reinterpret_cast<const char*>(text.units);
  uint64_t first_lane = size, second_lane = 0;
  if (size < kStepBytes) {
    for (size_t offset = 0; offset < text.length; ++offset) {
      second_lane = second_lane << 16 | text.units[offset];
      if (offset % 4 == 3) first_lane = FoldedMultiply(first_lane, second_lane);
    }
  } else {
    for (size_t offset = 0; offset < size; offset += kStepBytes) {
      const char* const chunk = bytes + std::min(offset, size - kStepBytes);
      first_lane = FoldedMultiply(first_lane ^ LoadWord(chunk), LoadWord(chunk + 8));
      second_lane = FoldedMultiply(second_lane ^ LoadWord(chunk + 16), LoadWord(chunk + 24));
    }
  }
  return static_cast<int32_t>(HashPair(first_lane, second_lane) >> 32);
}

}  // namespace hotrail::trie
