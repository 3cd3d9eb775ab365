#include "kernels/trie/search.h"

#include <algorithm>
#include <limits>

namespace hotrail::trie {
namespace {

constexpr uint32_t kNotEntered = std::numeric_limits<uint32_t>::max();
// The number of edges of a branch that are prefetched speculatively.
constexpr uint32_t kPrefetchDepth = 6;

}  // namespace

// Records `depth`, and returns the minimum depth at which `wildcard` was entered earlier, or kNotEntered.
uint32_t Search::RecordEntryDepth(Node wildcard, uint32_t depth) {
  if (entry_depths_.size() <= wildcard.id()) entry_depths_.resize(tree_.id_limit(), kNotEntered);
  const uint32_t previous_depth = entry_depths_[wildcard.id()];
  if (previous_depth == kNotEntered) entered_nodes_.push_back(wildcard.id());
  entry_depths_[wildcard.id()] = std::min(previous_depth, depth);
  return previous_depth;
}

void Search::CompactQueue() {
  const size_t queued_count = tail_ - head_;
  std::memmove(queue_.data(), head_, queued_count * sizeof(Branch));
  if (2 * queued_count > queue_.size()) queue_.resize(2 * queue_.size());
  head_ = queue_.data();
  tail_ = head_ + queued_count;
}

// In a large tree each edge lookup is a cache miss. Prefetching the whole branch overlaps those misses.
inline void Search::PrefetchBranch(uint64_t hash, uint32_t depth) const {
  if (!tree_.IsLarge()) return;
  tree_.Prefetch(hash);
  for (const uint32_t end = depth + kPrefetchDepth; depth < end && levels_[depth].follow_flags; ++depth) {
    hash = HashPath(hash, levels_[depth].key_hash);
    if (!tree_.MayContain(hash)) return;
    tree_.Prefetch(hash);
  }
}

inline void Search::Enqueue(EdgeKey edge_key, uint32_t depth, uint32_t end_depth) {
  if (tail_ == queue_.data() + queue_.size()) [[unlikely]]
    CompactQueue();
  *tail_++ = {edge_key, depth, end_depth};
  PrefetchBranch(edge_key.hash, depth);
}

void Search::EnqueueChildren(Node node, uint64_t hash, uint32_t depth) {
  const uint32_t next = std::min<uint32_t>(depth + 1, segments_.count());
  tree_.ForEachKey(node, [&](Key key) {
    if (key != kMultiWildcard) Enqueue({key, HashPath(hash, HashKey(key)), node.id()}, next);
  });
}

void Search::EnterMultiWildcard(Node node, uint64_t hash, uint32_t depth) {
  do {
    hash = HashPath(hash, multi_wildcard_hash_);
    const EdgeKey edge_key{kMultiWildcard, hash, node.id()};
    node = tree_.FindChild(edge_key);
    const uint32_t previous_depth = can_revisit_ ? RecordEntryDepth(node, depth) : kNotEntered;
    if (previous_depth <= depth) return;
    // The wildcard can consume all remaining segments, so a pattern that ends here matches.
    if (previous_depth == kNotEntered && node.Has(Node::kEndsPattern)) matches_.push_back(node.id());
    if (!node.Has(Node::kHasChild)) return;
    can_revisit_ = true;
    const uint32_t end_depth = std::min<uint32_t>(previous_depth, segments_.count());
    if (depth < end_depth) Enqueue(edge_key, depth, end_depth);
  } while (node.Has(Node::kHasMultiWildcard));
}

inline void Search::FollowBranch(Node node, uint64_t hash, uint32_t depth) {
  for (const Level* level = &levels_[depth];; ++level, ++depth) {
    if (const Node branch_flags{node.bits & level->branch_flags}) {
      if (level->branch_flags & Node::kHasLiteral) [[unlikely]] {
        EnqueueChildren(node, hash, depth);
      } else if (branch_flags.Has(Node::kHasSingleWildcard)) {
        Enqueue({kSingleWildcard, HashPath(hash, single_wildcard_hash_), node.id()}, depth + 1);
      }
      if (branch_flags.Has(Node::kHasMultiWildcard)) EnterMultiWildcard(node, hash, depth);
    }
    if (!node.Has(level->follow_flags)) break;
    hash = HashPath(hash, level->key_hash);
    node = tree_.ProbeChild({level->key, hash, node.id()});
  }
  if (depth == segments_.count() && node.Has(Node::kEndsPattern)) matches_.push_back(node.id());
}

// If `is_symmetric`, the wildcards and the open end of the address also take effect.
inline void Search::PrepareLevels(bool one_matches_empty, bool is_symmetric) {
  const size_t count = segments_.count();
  if (levels_.size() <= count) levels_.resize(count + 1);
  Level* const levels = levels_.data();
  for (size_t depth = 0; depth < count; ++depth) {
    const std::string_view segment = segments_[depth];
    const Key key = symbols_.Find(segment);
    Level& level = levels[depth];
    level = {key, HashKey(key), key == kUnknown ? 0 : Node::kHasLiteral,
             Node::kHasSingleWildcard | Node::kHasMultiWildcard};
    if (!segment.empty()) [[likely]]
      continue;
    if (!one_matches_empty) level.branch_flags = Node::kHasMultiWildcard;
    if (is_symmetric) level = {kUnknown, 0, 0, Node::kHasChild};
  }
  levels[count] = {kUnknown, 0, 0,
                   is_symmetric && segments_.is_open_ended() ? Node::kHasChild : Node::kHasMultiWildcard};
}

void Search::Traverse(EdgeKey root) {
  for (; !entered_nodes_.empty(); entered_nodes_.pop_back()) entry_depths_[entered_nodes_.back()] = kNotEntered;
  can_revisit_ = false;
  head_ = tail_ = queue_.data();
  PrefetchBranch(root.hash, 0);
  Node node = tree_.GetNode(root);
  uint64_t hash = root.hash;
  for (uint32_t depth = 0;;) {
    FollowBranch(node, hash, depth);
    if (head_ == tail_) return;
    const Branch& branch = *head_++;
    node = tree_.FindChild(branch.edge_key);
    hash = branch.edge_key.hash;
    depth = branch.depth;
    if (branch.end_depth == 0) [[likely]]
      continue;
    // EnterMultiWildcard() has already handled this node's multi-segment wildcard child.
    node.bits &= ~Node::kHasMultiWildcard;
    if (depth + 1 < branch.end_depth) Enqueue(branch.edge_key, depth + 1, branch.end_depth);
  }
}

void Search::ReleaseMemory() {
  matches_ = std::vector<int32_t>();
  entered_nodes_ = std::vector<uint32_t>();
  entry_depths_ = std::vector<uint32_t>();
}

void Search::Run(bool one_matches_empty) {
  matches_.clear();
  if (tree_.GetNode(kTopicRoot).Has(Node::kAnyFlag)) {
    PrepareLevels(one_matches_empty, false);
    Traverse(kTopicRoot);
  }
  if (tree_.GetNode(kTerminalRoot).Has(Node::kAnyFlag)) {
    segments_.FoldCase();
    PrepareLevels(true, segments_.is_terminal());
    Traverse(kTerminalRoot);
  }
}

}  // namespace hotrail::trie
