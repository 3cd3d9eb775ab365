#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "kernels/lwes/symbols.h"
#include "kernels/record.h"

namespace hotrail::lwes {

// An attribute occupies at least 3 bytes, and AddReceipt() adds up to 3 attributes.
inline constexpr size_t kMaxAttributes = record::kMaxDatagramBytes / 3 + 3;

struct Attribute {
  const uint8_t* value;
  uint32_t key;
  uint8_t type;
};

// Validates one event at a time, and records the location of each attribute.
class EventIndex {
 public:
  // Returns the attribute count, or a DecodeFailure. `readable_end` is the end of the buffer that contains the event.
  int Read(const uint8_t* start, const uint8_t* end, const uint8_t* readable_end);

  // Adds the receipt attributes in the record header to the most recently read event.
  void AddReceipt(const uint8_t* header);

  const Attribute* FindAttribute(uint32_t key) const {
    const Symbol& symbol = symbols_[key];
    return symbol.last_event_sequence == event_sequence_ ? &attributes_[symbol.position] : nullptr;
  }

  SymbolTable& symbols() { return symbols_; }
  const SymbolTable& symbols() const { return symbols_; }
  uint32_t name() const { return name_; }
  bool is_latin1() const { return is_latin1_; }
  size_t error_offset() const { return error_offset_; }
  const uint8_t* readable_end() const { return readable_end_; }
  std::span<const Attribute> attributes() const { return {attributes_.get(), count_}; }

 private:
  const uint8_t* ReadPredicted(const uint8_t* cursor, const uint8_t* end, int count, int& position,
                               uint32_t& previous_key);
  void SetAttribute(const Attribute& attribute);

  SymbolTable symbols_;
  std::unique_ptr<Attribute[]> attributes_{new Attribute[kMaxAttributes]};
  size_t count_ = 0;
  uint64_t event_sequence_ = 0;
  uint32_t name_ = 0;
  bool is_latin1_ = false;
  size_t error_offset_ = 0;
  const uint8_t* readable_end_ = nullptr;
};

}  // namespace hotrail::lwes
