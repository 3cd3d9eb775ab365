#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/lwes/values.h"

namespace hotrail::lwes {

// The bytes before an attribute's value: key length, key and type. Senders repeat them in every event, so they are
// cached and checked with one masked comparison.
class AttributePrefix {
 public:
  // Matches() and GetAttributeSize() read this many bytes.
  static constexpr int kReadBytes = 18;

  // Stores the prefix of the valid attribute at `cursor`. With a long key, a long string or an array, Matches() is then
  // always false.
  void Assign(const uint8_t* cursor) {
    *this = {};
    const size_t size = *cursor + 2;
    type_ = cursor[size - 1];
    if (size > sizeof bytes_ || type_ >= kLongString) return;
    size_ = size;
    min_size_ = size + (type_ == kString ? 2 : kFixedSizes[type_]);
    std::memcpy(bytes_, cursor, size);
    std::memset(mask_, 0xff, size);
  }

  bool Matches(const uint8_t* cursor) const {
    uint64_t words[2];
    std::memcpy(words, cursor, sizeof words);
    return (((words[0] & mask_[0]) ^ bytes_[0]) | ((words[1] & mask_[1]) ^ bytes_[1])) == 0;
  }

  // Requires Matches(cursor).
  int GetAttributeSize(const uint8_t* cursor) const {
    return min_size_ + (type_ == kString ? ReadUint16(cursor + size_) : 0);
  }

  int size() const { return size_; }
  uint8_t type() const { return type_; }

 private:
  uint64_t bytes_[2] = {1, 0};  // Matches no input while mask_ is zero.
  uint64_t mask_[2] = {};
  uint8_t size_ = 0;
  uint8_t min_size_ = 0;
  uint8_t type_ = 0;
};

}  // namespace hotrail::lwes
