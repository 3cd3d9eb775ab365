#include "kernels/trie/trie.h"

#include <stdexcept>
#include <utility>

namespace hotrail::trie {

Trie::Trie(Options options) : options_(std::move(options)) {
  if (options_.separator.empty()) throw std::invalid_argument("separator must not be empty");
}

Key Trie::GetKey(size_t depth) const {
  if (depth == segments_.count()) return kMultiWildcard;
  const std::string_view segment = segments_[depth];
  if (segments_.is_terminal() ? segment.empty() : segment == options_.one) return kSingleWildcard;
  if (!segments_.is_terminal() && segment == options_.many) return kMultiWildcard;
  return symbols_.Find(segment);
}

// Fills path_ with the longest prefix of the split pattern that exists in the tree, and returns its last node.
Node Trie::FindPath() {
  if (segments_.is_terminal()) segments_.FoldCase();
  path_.assign(1, segments_.is_terminal() ? kTerminalRoot : kTopicRoot);
  for (size_t depth = 0; depth < GetPatternLength(); ++depth) {
    const Key key = GetKey(depth);
    if (key == kUnknown) break;
    path_.push_back({key, HashPath(path_.back().hash, HashKey(key)), 0});
    tree_.Prefetch(path_.back().hash);
  }
  Node node = tree_.GetNode(path_[0]);
  for (size_t depth = 1; depth < path_.size(); ++depth) {
    path_[depth].parent = node.id();
    if (const Node child = tree_.FindChild(path_[depth])) {
      node = child;
    } else {
      path_.resize(depth);
    }
  }
  return node;
}

int32_t Trie::Add(PaddedUtf16 pattern) {
  if (!segments_.Split(pattern, options_)) return kRejected;
  Node node = FindPath();
  EdgeKey edge_key = path_.back();
  for (size_t depth = path_.size() - 1; depth < GetPatternLength(); ++depth) {
    Key key = GetKey(depth);
    if (key == kUnknown) key = symbols_.Insert(segments_[depth]);
    const EdgeKey child{key, HashPath(edge_key.hash, HashKey(key)), node.id()};
    tree_.AddChild(edge_key, child, segments_.is_terminal());
    symbols_.Retain(key);
    edge_key = child;
    node = tree_.FindChild(edge_key);
  }
  tree_.SetFlags(edge_key, Node::kEndsPattern, true);
  return node.id();
}

int32_t Trie::Find(PaddedUtf16 pattern) {
  if (!segments_.Split(pattern, options_)) return kRejected;
  const Node node = FindPath();
  return path_.size() > GetPatternLength() && node.Has(Node::kEndsPattern) ? node.id() : kAbsent;
}

int32_t Trie::Remove(PaddedUtf16 pattern) {
  const int32_t id = Find(pattern);
  if (id <= kAbsent) return id;
  tree_.SetFlags(path_.back(), Node::kEndsPattern, false);
  for (size_t depth = GetPatternLength(); depth > 0 && !tree_.GetNode(path_[depth]).Has(Node::kAnyFlag); --depth) {
    tree_.RemoveChild(path_[depth - 1], path_[depth], segments_.is_terminal());
    symbols_.Release(path_[depth].key);
  }
  return id;
}

void Trie::Clear() {
  tree_ = Tree();
  symbols_ = SymbolTable();
  search_.ReleaseMemory();
}

}  // namespace hotrail::trie
