#include "kernels/trie/tree.h"

#include <stdexcept>

namespace hotrail::trie {
namespace {

uint32_t GetChildFlag(Key key) {
  return key == kSingleWildcard  ? Node::kHasSingleWildcard
         : key == kMultiWildcard ? Node::kHasMultiWildcard
                                 : Node::kHasLiteral;
}

}  // namespace

void Tree::SetFlags(EdgeKey edge_key, uint32_t flags, bool is_set) {
  Node& node = GetMutable(edge_key);
  node.bits = is_set ? node.bits | flags : node.bits & ~flags;
}

void Tree::AddChild(EdgeKey parent, EdgeKey child, bool is_linked) {
  // All allocations come first, so that an exception leaves the tree consistent.
  if (first_free_ == 0) {
    if (records_.size() >> (32 - Node::kFlagBits))
      throw std::length_error("The trie has reached its limit of 2^28 nodes");
    records_.emplace_back();
    first_free_ = records_.size() - 1;
  }
  const uint32_t id = first_free_;
  if (is_linked && links_.size() <= id) links_.resize(id + 1);
  records_[id].hash = child.hash >> 32;
  edges_.Insert({child.key, child.parent, {id << Node::kFlagBits}}, CreateEdgeHasher());

  first_free_ = std::exchange(records_[id].literal_count, 0);
  const uint32_t flags = GetChildFlag(child.key);
  if (flags == Node::kHasLiteral) ++records_[child.parent].literal_count;
  SetFlags(parent, flags, true);
  if (is_linked) LinkChild(child.parent, child.key, id);
}

void Tree::RemoveChild(EdgeKey parent, EdgeKey child, bool is_linked) {
  const uint32_t flags = GetChildFlag(child.key);
  if (flags != Node::kHasLiteral || --records_[child.parent].literal_count == 0) SetFlags(parent, flags, false);
  const Edge& edge = FindEdge(child);
  const uint32_t id = edge.child.id();
  if (is_linked) UnlinkChild(child.parent, id);
  records_[id].literal_count = std::exchange(first_free_, id);
  edges_.Erase(edge, CreateEdgeHasher());
}

void Tree::LinkChild(uint32_t parent, Key key, uint32_t id) {
  const uint32_t sibling = std::exchange(links_[parent].first_child, id);
  links_[id] = {key, 0, sibling, 0};
  if (sibling != 0) links_[sibling].previous = id;
}

void Tree::UnlinkChild(uint32_t parent, uint32_t id) {
  const Link& link = links_[id];
  if (link.next != 0) links_[link.next].previous = link.previous;
  (link.previous == 0 ? links_[parent].first_child : links_[link.previous].next) = link.next;
}

}  // namespace hotrail::trie
