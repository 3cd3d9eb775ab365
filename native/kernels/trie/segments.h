#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "kernels/trie/options.h"

namespace hotrail::trie {

// Text is scanned in whole blocks, so that branch prediction does not depend on the address length.
inline constexpr size_t kScanBlock = 64;

// UTF-16 text followed by kScanBlock readable units of unspecified content.
struct PaddedUtf16 {
  const char16_t* units;
  size_t length;
};

// The segments of the most recently split text, in UTF-8. A 64-bit load from the start of any segment is in bounds.
class Segments {
 public:
  // Returns false if `text` is malformed or exceeds a limit. A lone surrogate is encoded as 3 bytes (WTF-8), so
  // distinct texts remain distinct.
  bool Split(PaddedUtf16 text, const Options& options);
  // Converts A-Z to lower case.
  void FoldCase();

  size_t count() const { return count_; }
  bool is_terminal() const { return is_terminal_; }
  bool is_open_ended() const { return is_open_ended_; }
  std::string_view operator[](size_t index) const {
    return {bytes_.data() + starts_[index], starts_[index + 1] - starts_[index] - separator_length_};
  }

 private:
  void Reserve(size_t length);
  void EncodeUtf8(PaddedUtf16 text);
  bool SplitEncoded(const Options& options);
  void SplitOnByte(size_t start, size_t end, char separator);
  void SplitOnString(std::string_view separator);

  std::vector<char> bytes_;
  // Has count_ + 1 entries, as if a separator followed the last segment.
  std::vector<uint32_t> starts_;
  size_t length_ = 0;
  size_t count_ = 0;
  size_t separator_length_ = 1;
  bool is_terminal_ = false;
  bool is_open_ended_ = false;
};

}  // namespace hotrail::trie
