#include "kernels/lwes/event_index.h"

#include <utility>

namespace hotrail::lwes {
namespace {

constexpr int kTrailerAttributes = 3;

// Some listeners append the receipt attributes without including them in the attribute count.
bool IsTrailer(const uint8_t* cursor, const uint8_t* end) {
  return end - cursor == 49 && std::memcmp(cursor, "\013ReceiptTime\007", 13) == 0 &&
         std::memcmp(cursor + 21, "\010SenderIP\006", 10) == 0 &&
         std::memcmp(cursor + 35, "\012SenderPort\001", 12) == 0;
}

}  // namespace

// Fast path: indexes attributes while each has the key and type that last followed `previous_key`, and leaves any
// other, including an error, to Read(). Each size is predicted, so the CPU can locate the next attribute without
// waiting for a load.
inline const uint8_t* EventIndex::ReadPredicted(const uint8_t* cursor, const uint8_t* end, int count, int& position,
                                                uint32_t& previous_key) {
  Symbol* const symbols = &symbols_[0];
  Attribute* const attributes = attributes_.get();
  const uint8_t* const readable_end = readable_end_;
  const uint64_t event_sequence = event_sequence_;
  for (; position < count && readable_end - cursor >= AttributePrefix::kReadBytes; position++) {
    const uint32_t key = symbols[previous_key].successor;
    Symbol& symbol = symbols[key];
    if (!symbol.prefix.Matches(cursor) || symbol.last_event_sequence == event_sequence) break;
    const int size = symbol.prefix.GetAttributeSize(cursor);
    if (size > end - cursor) break;
    symbol.last_event_sequence = event_sequence;
    symbol.position = position;
    attributes[position] = {cursor + symbol.prefix.size(), key, symbol.prefix.type()};
    cursor += size;
    previous_key = key;
  }
  return cursor;
}

int EventIndex::Read(const uint8_t* const start, const uint8_t* const end, const uint8_t* const readable_end) {
  count_ = 0;
  error_offset_ = 0;
  if (start == end || *start + 3 > end - start) return kTruncated;
  const uint64_t event_sequence = ++event_sequence_;
  name_ = symbols_.Intern({start + 1, *start}, readable_end);
  const uint8_t* const first = start + *start + 3;
  readable_end_ = readable_end;
  int count = ReadUint16(first - 2);
  int position = 0;
  const uint8_t* cursor = first;
  const auto fail = [&](int failure) {
    error_offset_ = cursor - start;
    return failure;
  };
  Attribute* const attributes = attributes_.get();
  for (uint32_t previous_key = name_;; position++) {
    // Prediction resumes after a miss, which a long key, an array, or a key that several event types share causes.
    cursor = ReadPredicted(cursor, end, count, position, previous_key);
    if (position == count) {
      if (cursor == end) break;
      if (!IsTrailer(cursor, end)) return fail(kTrailingBytes);
      count += kTrailerAttributes;
    }
    if (cursor == end || *cursor + 2 > end - cursor) return fail(kTruncated);
    const uint8_t* const value = cursor + *cursor + 2;
    const uint8_t type = value[-1];
    const int remaining = static_cast<int>(end - value);
    const int size = GetValueSize(value, remaining, type);
    if (size < 0 || size > remaining) return fail(size < 0 ? size : int{kTruncated});
    const uint32_t key = symbols_.Intern({cursor + 1, *cursor}, readable_end);
    Symbol& symbol = symbols_[key];
    if (symbol.last_event_sequence == event_sequence) return fail(kDuplicateKey);
    symbol.last_event_sequence = event_sequence;
    symbol.position = position;
    if (symbol.prefix.type() != type) symbol.prefix.Assign(cursor);
    symbols_[std::exchange(previous_key, key)].successor = key;
    attributes[position] = {value, key, type};
    cursor = value + size;
  }
  count_ = count;
  is_latin1_ = end - first >= 7 && std::memcmp(first, "\003enc\002\0\0", 7) == 0;
  return count;
}

void EventIndex::AddReceipt(const uint8_t* header) {
  const uint8_t address_type = header[record::kAddressTypeOffset];
  if (address_type == 0) return;
  SetAttribute({header + record::kTimeOffset, kReceiptTime, kInt64});
  SetAttribute({header + record::kAddressOffset, kSenderIp, address_type == kIpv6 ? kIpv6 : kIpAddr});
  SetAttribute({header + record::kPortOffset, kSenderPort, kUint16});
}

void EventIndex::SetAttribute(const Attribute& attribute) {
  Symbol& symbol = symbols_[attribute.key];
  if (symbol.last_event_sequence != event_sequence_) {
    symbol.last_event_sequence = event_sequence_;
    symbol.position = count_++;
  }
  attributes_[symbol.position] = attribute;
}

}  // namespace hotrail::lwes
