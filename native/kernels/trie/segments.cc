#include "kernels/trie/segments.h"

#include <bit>

#include "kernels/trie/simd.h"

namespace hotrail::trie {
namespace {

// Returns a mask of the first `length` characters of a block.
uint64_t CreateLengthMask(size_t length) { return length >= kScanBlock ? ~uint64_t{0} : (uint64_t{1} << length) - 1; }

}  // namespace

inline void Segments::Reserve(size_t length) {
  if (length + kScanBlock <= bytes_.size()) [[likely]]
    return;
  starts_.resize(2 * length + kScanBlock);
  bytes_.resize(2 * length + kScanBlock);
}

inline void Segments::SplitOnByte(size_t start, size_t end, char separator) {
  uint32_t* next = starts_.data();
  *next++ = start;
  for (size_t block = 0; block < end; block += kScanBlock) {
    uint64_t match_mask = 0;
    for (size_t offset = 0; offset < kScanBlock; offset += kLaneCount)
      match_mask |= FindByte(&bytes_[block + offset], separator) << offset;
    for (match_mask &= CreateLengthMask(end - block); match_mask != 0; match_mask &= match_mask - 1)
      *next++ = block + std::countr_zero(match_mask) + 1;
  }
  *next = end + 1;
  count_ = next - starts_.data();
  separator_length_ = 1;
}

void Segments::SplitOnString(std::string_view separator) {
  const std::string_view text(bytes_.data(), length_);
  count_ = 0;
  starts_[count_++] = 0;
  for (size_t offset = text.find(separator); offset != text.npos;
       offset = text.find(separator, offset + separator.size())) {
    starts_[count_++] = offset + separator.size();
  }
  starts_[count_] = length_ + separator.size();
  separator_length_ = separator.size();
}

inline bool Segments::SplitEncoded(const Options& options) {
  if (length_ > options.max_address_bytes) return false;
  is_terminal_ = bytes_[0] == '[' && length_ > 0 && options.terminals;
  is_open_ended_ = false;
  if (is_terminal_) {
    if (length_ < 3) return false;
    const char last = bytes_[length_ - 1];
    is_open_ended_ = last == '>';
    if (!is_open_ended_ && (last != ']' || bytes_[length_ - 2] == '>')) return false;
    SplitOnByte(1, length_ - 1, '>');
  } else if (options.separator.size() == 1) {
    SplitOnByte(0, length_, options.separator[0]);
  } else {
    SplitOnString(options.separator);
  }
  return count_ <= options.max_address_segments;
}

bool Segments::Split(PaddedUtf16 text, const Options& options) {
  if (text.length > options.max_address_bytes) return false;
  Reserve(text.length);
  length_ = text.length;
  char* const bytes = bytes_.data();
  for (size_t block = 0; block < text.length; block += kScanBlock) {
    uint64_t non_ascii_mask = 0;
    for (size_t offset = 0; offset < kScanBlock; offset += kLaneCount)
      non_ascii_mask |= NarrowToBytes(text.units + block + offset, bytes + block + offset) << offset;
    if (non_ascii_mask & CreateLengthMask(text.length - block)) {
      EncodeUtf8(text);
      break;
    }
  }
  return SplitEncoded(options);
}

void Segments::EncodeUtf8(PaddedUtf16 text) {
  Reserve(3 * text.length);
  char* next = bytes_.data();
  const auto write_byte = [&next](uint32_t byte) { *next++ = static_cast<char>(byte); };
  for (size_t offset = 0; offset < text.length; ++offset) {
    uint32_t code_point = text.units[offset];
    if (code_point < 0x80) {
      write_byte(code_point);
      continue;
    }
    if (code_point < 0x800) {
      write_byte(0xc0 | code_point >> 6);
    } else {
      if (code_point >> 10 == 0x36 && offset + 1 < text.length && text.units[offset + 1] >> 10 == 0x37) {
        code_point = 0x10000 + ((code_point & 0x3ff) << 10 | (text.units[++offset] & 0x3ff));
        write_byte(0xf0 | code_point >> 18);
        write_byte(0x80 | (code_point >> 12 & 0x3f));
      } else {
        write_byte(0xe0 | code_point >> 12);
      }
      write_byte(0x80 | (code_point >> 6 & 0x3f));
    }
    write_byte(0x80 | (code_point & 0x3f));
  }
  length_ = next - bytes_.data();
}

void Segments::FoldCase() {
  char* const end = bytes_.data() + length_;
  for (char* block = bytes_.data(); block < end; block += kScanBlock) {
    for (size_t offset = 0; offset < kScanBlock; ++offset)
      block[offset] |= static_cast<uint8_t>(block[offset] - 'A') < 26 ? 0x20 : 0;
  }
}

}  // namespace hotrail::trie
