#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/lwes/attribute_prefix.h"
#include "kernels/lwes/values.h"

namespace hotrail::lwes {

// An event name or a key.
struct alignas(64) Symbol {
  uint64_t head[2];              // The first 16 bytes, which decide most comparisons.
  uint64_t last_event_sequence;  // The last event with this key; `position` is the key's index in it.
  uint32_t position;
  uint32_t size;
  uint32_t text_offset;  // In pool_. The JSON form follows the text.
  uint32_t json_size;
  uint32_t hash;
  uint32_t id;             // Its own index; for invalid UTF-8, that of the normalized text.
  uint32_t successor = 0;  // The key that followed it last time: the prediction.
  AttributePrefix prefix = {};
};

// The receipt keys always have the first symbols.
enum ReceiptSymbol : uint32_t { kReceiptTime, kSenderIp, kSenderPort };

// Interns event names and keys, so that each distinct text is hashed, decoded and JSON-escaped once.
class SymbolTable {
 public:
  SymbolTable();

  // `readable_end` is the end of the buffer that contains `text`.
  uint32_t Intern(Text text, const uint8_t* readable_end) {
    uint64_t head[2];
    LoadHead(text, readable_end, head);
    uint64_t hash = Mix(head[0] ^ seed_[0], head[1] ^ seed_[1]) + text.size;
    if (text.size > sizeof head) hash = HashTail(text, hash);
    for (size_t slot = hash & mask_; slots_[slot] != kEmpty; slot = (slot + 1) & mask_) {
      const Symbol& symbol = symbols_[slots_[slot]];
      if (symbol.head[0] == head[0] && symbol.head[1] == head[1] && symbol.size == text.size &&
          (text.size <= sizeof head || std::memcmp(&pool_[symbol.text_offset], text.data, text.size) == 0)) {
        return symbol.id;
      }
    }
    return Insert(text, head, static_cast<uint32_t>(hash));
  }

  uint32_t Intern(std::string_view text) {
    const auto* data = reinterpret_cast<const uint8_t*>(text.data());
    return Intern({data, text.size()}, data + text.size());
  }

  Symbol& operator[](uint32_t id) { return symbols_[id]; }
  const Symbol& operator[](uint32_t id) const { return symbols_[id]; }
  std::string_view text(uint32_t id) const { return {&pool_[symbols_[id].text_offset], symbols_[id].size}; }
  // At least kWriteSlack bytes are readable from the start of the result.
  std::string_view json(uint32_t id) const {
    const Symbol& symbol = symbols_[id];
    return {&pool_[symbol.text_offset + symbol.size], symbol.json_size};
  }

  // Symbol ids are valid until the epoch changes.
  uint32_t epoch() const { return epoch_; }
  bool is_full() const { return symbols_.size() > pinned_count_ + kMaxSymbols; }
  void Clear();
  // Excludes the existing symbols from the limit that `is_full()` checks.
  void PinSymbols() { pinned_count_ = symbols_.size(); }

 private:
  static constexpr size_t kMaxSymbols = 16384;
  static constexpr uint32_t kEmpty = UINT32_MAX;

  static uint64_t Mix(uint64_t a, uint64_t b) {
#ifdef __SIZEOF_INT128__
    const auto product = static_cast<__uint128_t>(a) * b;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
#else
    return std::rotl(a * 0x9E3779B97F4A7C15, 32) * (b | 1) >> 16;
#endif
  }

  static void LoadHead(Text text, const uint8_t* readable_end, uint64_t (&head)[2]) {
    static constexpr uint64_t kWindow[4] = {UINT64_MAX, UINT64_MAX, 0, 0};
    const size_t size = std::min(text.size, sizeof head);
    if (static_cast<size_t>(readable_end - text.data) >= sizeof head) {
      uint64_t mask[2];
      std::memcpy(mask, reinterpret_cast<const char*>(kWindow) + sizeof head - size, sizeof mask);
      std::memcpy(head, text.data, sizeof head);
      head[0] &= mask[0];
      head[1] &= mask[1];
    } else {
      uint64_t low = 0, high = 0;
      for (size_t offset = 0; offset < size; offset++)
        (offset < 8 ? low : high) |= uint64_t{text.data[offset]} << (8 * (offset & 7));
      head[0] = low;
      head[1] = high;
    }
  }

  uint64_t HashTail(Text text, uint64_t hash) const;
  uint32_t Insert(Text text, const uint64_t (&head)[2], uint32_t hash);
  void InsertSlot(uint32_t index);

  uint64_t seed_[2];  // Random, to prevent hash flooding.
  std::vector<Symbol> symbols_;
  std::vector<uint32_t> slots_;
  size_t mask_ = 0;
  std::string pool_;
  size_t pinned_count_ = 0;
  uint32_t epoch_ = 0;
};

}  // namespace hotrail::lwes
