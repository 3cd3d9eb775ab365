#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/trie/segments.h"
#include "kernels/trie/symbols.h"
#include "kernels/trie/tree.h"

namespace hotrail::trie {

// Finds the patterns that match `segments`. Follows literal edges in a loop, and enqueues each wildcard edge as a
// further branch. No node is visited twice at one depth, so the cost is O(nodes * segments) for any set of patterns.
class Search {
 public:
  Search(const Tree& tree, const SymbolTable& symbols, Segments& segments)
      : tree_(tree), symbols_(symbols), segments_(segments) {}

  void Run(bool one_matches_empty);
  // Frees the scratch buffers whose size depends on the tree.
  void ReleaseMemory();
  std::span<const int32_t> matches() const { return matches_; }

 private:
  // The precomputed step for one depth, which is the number of segments consumed.
  struct Level {
    Key key;
    uint64_t key_hash;
    // The node flags that continue along `key`, and those that start a new branch. kHasLiteral in `branch_flags`
    // selects every child.
    uint32_t follow_flags, branch_flags;
  };

  // A queued edge. A multi-segment wildcard edge is enqueued again for each depth below `end_depth`.
  struct Branch {
    EdgeKey edge_key;
    uint32_t depth, end_depth;
  };

  void PrepareLevels(bool one_matches_empty, bool is_symmetric);
  void Traverse(EdgeKey root);
  void FollowBranch(Node node, uint64_t hash, uint32_t depth);
  void Enqueue(EdgeKey edge_key, uint32_t depth, uint32_t end_depth = 0);
  void EnqueueChildren(Node node, uint64_t hash, uint32_t depth);
  void PrefetchBranch(uint64_t hash, uint32_t depth) const;
  void EnterMultiWildcard(Node parent, uint64_t hash, uint32_t depth);
  uint32_t RecordEntryDepth(Node wildcard, uint32_t depth);
  void CompactQueue();

  const Tree& tree_;
  const SymbolTable& symbols_;
  Segments& segments_;
  const uint64_t single_wildcard_hash_ = HashKey(kSingleWildcard);
  const uint64_t multi_wildcard_hash_ = HashKey(kMultiWildcard);
  std::vector<Level> levels_;
  std::vector<Branch> queue_ = std::vector<Branch>(64);
  Branch* head_ = queue_.data();
  Branch* tail_ = queue_.data();
  std::vector<int32_t> matches_;
  // Set once a multi-segment wildcard with children is reached. Only its descendants can be visited more than once.
  bool can_revisit_ = false;
  // By node id, the minimum depth at which a multi-segment wildcard was entered while can_revisit_ was set.
  // entered_nodes_ lists the entries to reset.
  std::vector<uint32_t> entry_depths_;
  std::vector<uint32_t> entered_nodes_;
};

}  // namespace hotrail::trie
