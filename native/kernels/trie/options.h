#pragma once

#include <cstdint>
#include <string>

namespace hotrail::trie {

// Mirrors `TrieOptions` in src/engine/kernels/trie.ts, with strings in UTF-8.
struct Options {
  std::string separator;
  std::string one;
  std::string many;
  bool one_matches_empty;
  bool terminals;
  uint32_t max_address_bytes;
  uint32_t max_address_segments;
};

}  // namespace hotrail::trie
