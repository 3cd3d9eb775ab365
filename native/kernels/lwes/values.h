#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Locates and decodes LWES values. Only `GetValueSize` accepts unvalidated bytes.
namespace hotrail::lwes {

static_assert(std::endian::native == std::endian::little, "keys and digits are handled as little-endian words");

enum Type : uint8_t {
  kUint16 = 1,
  kInt16,
  kUint32,
  kInt32,
  kString,
  kIpAddr,
  kInt64,
  kUint64,
  kBoolean,
  kByte,
  kFloat,
  kDouble,
  kLongString,
  kIpv6,  // Not a wire type: marks an IPv6 sender in a record header.
};

inline constexpr uint8_t kArray = 128;
inline constexpr uint8_t kNullableArray = 140;

enum DecodeFailure : int {
  kTruncated = -1,
  kUnknownType = -2,
  kDuplicateKey = -3,
  kTrailingBytes = -4,
  kCountMismatch = -5
};

inline constexpr uint8_t kFixedSizes[256] = {0, 2, 2, 4, 4, 0, 4, 8, 8, 1, 1, 4, 8};

inline uint8_t GetElementType(uint8_t type) { return type - (type > kNullableArray ? kNullableArray : kArray); }

inline uint16_t ReadUint16(const uint8_t* cursor) { return cursor[0] << 8 | cursor[1]; }
inline uint32_t ReadUint32(const uint8_t* cursor) {
  return uint32_t{cursor[0]} << 24 | cursor[1] << 16 | cursor[2] << 8 | cursor[3];
}
inline uint64_t ReadUint64(const uint8_t* cursor) {
  return uint64_t{ReadUint32(cursor)} << 32 | ReadUint32(cursor + 4);
}

inline bool IsPresent(const uint8_t* bitmap, size_t element) { return bitmap[element >> 3] >> (element & 7) & 1; }

// Returns the size of an array, which may exceed `remaining`, or a DecodeFailure.
int GetArraySize(const uint8_t* cursor, int remaining, uint8_t type);

// Returns the size of a value of any type, which may exceed `remaining`, or a DecodeFailure.
inline int GetValueSize(const uint8_t* cursor, int remaining, uint8_t type) {
  if (type == kString) return remaining < 2 ? int{kTruncated} : 2 + ReadUint16(cursor);
  if (const int size = kFixedSizes[type]) return size;
  if (type != kLongString) return GetArraySize(cursor, remaining, type);
  return remaining < 4 || ReadUint16(cursor) != 0 ? int{kTruncated} : 4 + ReadUint16(cursor + 2);
}

struct Text {
  const uint8_t* data;
  size_t size;
};

// An event is smaller than 64 KiB, so only the low 2 bytes of a long string's length can be nonzero.
inline Text ReadText(const uint8_t* cursor, uint8_t type) {
  const uint8_t* data = cursor + (type == kString ? 2 : 4);
  return {data, ReadUint16(data - 2)};
}

// Calls `visit` with each element of an array, or nullptr for a null one, until it returns true.
template <typename Visit>
bool VisitElements(const uint8_t* start, uint8_t type, Visit visit) {
  const size_t count = ReadUint16(start);
  const bool is_nullable = type > kNullableArray;
  const size_t size = kFixedSizes[GetElementType(type)];
  const uint8_t* cursor = is_nullable ? start + 4 + (count + 7) / 8 : start + 2;
  for (size_t element = 0; element < count; element++) {
    const bool is_present = !is_nullable || IsPresent(start + 4, element);
    if (visit(is_present ? cursor : nullptr)) return true;
    if (is_present) cursor += size ? size : 2 + ReadUint16(cursor);
  }
  return false;
}

}  // namespace hotrail::lwes
