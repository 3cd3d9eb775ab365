#pragma once

#include <cstdint>

#include "kernels/trie/hash_table.h"
#include "kernels/trie/symbols.h"

namespace hotrail::trie {

// A node's id and flags in one word. It is stored in the incoming edge, so descending one level reads one cache line.
struct Node {
  static constexpr uint32_t kEndsPattern = 1;
  static constexpr uint32_t kHasSingleWildcard = 2;
  static constexpr uint32_t kHasMultiWildcard = 4;
  static constexpr uint32_t kHasLiteral = 8;
  static constexpr uint32_t kHasChild = kHasSingleWildcard | kHasMultiWildcard | kHasLiteral;
  static constexpr uint32_t kAnyFlag = kHasChild | kEndsPattern;
  static constexpr int kFlagBits = 4;

  uint32_t bits = 0;

  uint32_t id() const { return bits >> kFlagBits; }
  bool Has(uint32_t flags) const { return (bits & flags) != 0; }
  explicit operator bool() const { return bits != 0; }
};

inline uint64_t HashKey(Key key) { return FoldedMultiply(key, 0); }

// An edge is hashed by the keys of its path, not by its parent's id, so it can be prefetched before its parent is
// loaded.
inline uint64_t HashPath(uint64_t parent_hash, uint64_t key_hash) {
  return (std::rotl(parent_hash, 32) ^ key_hash) * kGoldenRatio;
}

// Identifies the edge that stores a node. For a root, `parent` is 0 and `key` selects topics or terminals.
struct EdgeKey {
  Key key;
  uint64_t hash;
  uint32_t parent;
};

inline constexpr EdgeKey kTopicRoot{0, 0, 0};
inline constexpr EdgeKey kTerminalRoot{1, 1, 0};

// The trie's structure. Nodes are integer ids, and one hash table stores all edges.
class Tree {
 public:
  size_t node_count() const { return edges_.count(); }
  // An exclusive upper bound of the node ids.
  size_t id_limit() const { return records_.size(); }
  size_t bytes() const {
    return edges_.bytes() + records_.capacity() * sizeof(Record) + links_.capacity() * sizeof(Link);
  }

  // Whether the edge table is too large for the CPU's L1 and L2 caches.
  bool IsLarge() const { return edges_.bytes() > 1 << 19; }

  void Prefetch(uint64_t hash) const { edges_.Prefetch(hash); }
  bool MayContain(uint64_t hash) const { return edges_.MayContain(hash); }
  Node FindChild(EdgeKey edge_key) const { return FindEdge(edge_key).child; }
  // Like FindChild, but faster when the edge is absent.
  Node ProbeChild(EdgeKey edge_key) const { return MayContain(edge_key.hash) ? FindChild(edge_key) : Node{}; }
  Node GetNode(EdgeKey edge_key) const {
    return edge_key.parent == 0 ? roots_[edge_key.key] : FindEdge(edge_key).child;
  }

  // Visits the key of each child of a linked node, newest first.
  template <typename Visit>
  void ForEachKey(Node parent, Visit visit) const {
    for (uint32_t id = links_[parent.id()].first_child; id != 0; id = links_[id].next) visit(links_[id].key);
  }

  void SetFlags(EdgeKey edge_key, uint32_t flags, bool is_set);
  void AddChild(EdgeKey parent, EdgeKey child, bool is_linked);
  // Frees a node that has no children and ends no pattern.
  void RemoveChild(EdgeKey parent, EdgeKey child, bool is_linked);

 private:
  struct Edge {
    Key key;
    uint32_t parent;
    Node child;

    bool IsFree() const { return parent == 0; }
  };

  struct Record {
    // The number of literal children. In a free node, the id of the next free node.
    uint32_t literal_count;
    // The high half of its edge's hash.
    uint32_t hash;
  };

  struct Link {
    Key key;
    uint32_t first_child, next, previous;
  };

  static constexpr uint32_t kFirstNode = 3;

  const Edge& FindEdge(EdgeKey edge_key) const {
    return edges_.Find(edge_key.hash, [edge_key](const Edge& edge) {
      return ((edge.key ^ edge_key.key) | (edge.parent ^ edge_key.parent)) == 0;
    });
  }
  auto CreateEdgeHasher() const {
    return [this](const Edge& edge) { return uint64_t{records_[edge.child.id()].hash} << 32; };
  }
  Node& GetMutable(EdgeKey edge_key) {
    return edge_key.parent == 0 ? roots_[edge_key.key] : edges_.GetMutable(FindEdge(edge_key)).child;
  }
  void LinkChild(uint32_t parent, Key key, uint32_t id);
  void UnlinkChild(uint32_t parent, uint32_t id);

  Node roots_[2] = {{1 << Node::kFlagBits}, {2 << Node::kFlagBits}};
  HashTable<Edge> edges_;
  Table<Record> records_ = Table<Record>(kFirstNode);
  // Sibling lists. Only a published terminal can match all children of a node, so only terminal nodes are linked.
  Table<Link> links_;
  uint32_t first_free_ = 0;
};

}  // namespace hotrail::trie
