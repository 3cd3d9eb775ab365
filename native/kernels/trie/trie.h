#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/trie/options.h"
#include "kernels/trie/search.h"

namespace hotrail::trie {

inline constexpr int32_t kRejected = -1;
inline constexpr int32_t kAbsent = 0;

// The pattern trie. src/engine/kernels/trie.ts defines the contract. A pattern's id is the id of its last node, and a
// terminal's open end is stored as a multi-segment wildcard.
class Trie {
 public:
  explicit Trie(Options options);
  Trie(const Trie&) = delete;
  Trie& operator=(const Trie&) = delete;

  int32_t Add(PaddedUtf16 pattern);
  int32_t Find(PaddedUtf16 pattern);
  int32_t Remove(PaddedUtf16 pattern);
  void Clear();

  // Returns the number of matching patterns, or `kRejected`.
  int32_t Match(PaddedUtf16 address) {
    if (!segments_.Split(address, options_)) return kRejected;
    search_.Run(options_.one_matches_empty);
    return static_cast<int32_t>(matches().size());
  }
  // The pattern ids found by the last Match().
  std::span<const int32_t> matches() const { return search_.matches(); }

  size_t node_count() const { return tree_.node_count(); }
  size_t symbol_count() const { return symbols_.count(); }
  size_t bytes() const { return sizeof(Trie) + tree_.bytes() + symbols_.bytes(); }

 private:
  size_t GetPatternLength() const { return segments_.count() + (segments_.is_open_ended() ? 1 : 0); }
  Key GetKey(size_t depth) const;
  Node FindPath();

  const Options options_;
  Segments segments_;
  SymbolTable symbols_;
  Tree tree_;
  Search search_{tree_, symbols_, segments_};
  // The result of the last FindPath(), starting at the root.
  std::vector<EdgeKey> path_;
};

}  // namespace hotrail::trie
