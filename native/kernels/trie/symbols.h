#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/trie/hash_table.h"

namespace hotrail::trie {

// Identifies a segment. The top byte is a tag: a short segment is stored inline, and a longer one as a symbol id.
using Key = uint64_t;

// The key of a segment that occurs in no pattern.
inline constexpr Key kUnknown = 0;
inline constexpr Key kSingleWildcard = 1;
inline constexpr Key kMultiWildcard = 2;

// Interns segments as keys, with one reference per edge. A segment must come from `Segments`, which pads it.
class SymbolTable {
 public:
  size_t count() const { return slots_.count(); }
  size_t bytes() const { return slots_.bytes() + records_.capacity() * sizeof(Record) + text_bytes_; }

  Key Find(std::string_view segment) const {
    const size_t length = segment.size();
    if (length < sizeof(Key)) {
      return (LoadWord(segment.data()) & ((Key{1} << 8 * length) - 1)) | Key{length + 1} << kTagShift;
    }
    const Symbol expected = CreateSymbol(segment);
    const Symbol& found = slots_.Find(expected.hash, [&](const Symbol& symbol) {
      return symbol.head == expected.head && symbol.tail == expected.tail && symbol.length == length &&
             (length <= 2 * sizeof(Key) || records_[symbol.symbol_id].text == segment);
    });
    return found.IsFree() ? kUnknown : kSymbolTag | found.symbol_id;
  }

  // Inserts a segment for which `Find` returned `kUnknown`. The caller must `Retain` the key.
  Key Insert(std::string_view segment);
  void Retain(Key key);
  void Release(Key key);

 private:
  static constexpr int kTagShift = 56;
  static constexpr Key kSymbolTag = Key{0xff} << kTagShift;

  // `head` and `tail` cover a segment of up to 16 bytes, so most lookups read only the slot.
  struct Symbol {
    uint64_t head, tail, hash;
    uint32_t length, symbol_id;

    bool IsFree() const { return length == 0; }
  };

  struct Record {
    // Empty if `head` and `tail` cover the segment.
    std::string text;
    uint64_t hash;
    uint32_t reference_count;
  };

  static uint64_t GetHash(const Symbol& symbol) { return symbol.hash; }

  static Symbol CreateSymbol(std::string_view segment) {
    const size_t last = segment.size() - sizeof(Key);
    const uint64_t head = LoadWord(segment.data());
    const uint64_t tail = LoadWord(segment.data() + last);
    uint64_t hash = head;
    for (size_t offset = sizeof(Key); offset < last; offset += sizeof(Key))
      hash = HashPair(hash, LoadWord(segment.data() + offset));
    return {head, tail, HashPair(hash, tail) + last * kSeeds[0], static_cast<uint32_t>(segment.size()), 0};
  }

  HashTable<Symbol> slots_;
  std::vector<Record> records_;
  std::vector<uint32_t> free_ids_;
  size_t text_bytes_ = 0;
};

}  // namespace hotrail::trie
