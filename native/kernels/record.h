#pragma once

#include <cstddef>
#include <cstdint>

// The record layout, which src/engine/kernels/record.ts defines.
namespace hotrail::record {

inline constexpr size_t kHeaderBytes = 32;
inline constexpr size_t kPortOffset = 2;
inline constexpr size_t kTimeOffset = 4;
inline constexpr size_t kMicrosOffset = 12;
inline constexpr size_t kAddressTypeOffset = 14;
inline constexpr size_t kAddressOffset = 16;

inline constexpr size_t kMaxDatagramBytes = 65535;
inline constexpr size_t kBatchBytes = 128 * 1024;

// Returns the size of the record at `cursor`, or 0 if it extends past `end`.
inline size_t GetLength(const uint8_t* cursor, const uint8_t* end) {
  const size_t left = end - cursor;
  if (left < kHeaderBytes) return 0;
  const size_t length = kHeaderBytes + (cursor[0] << 8 | cursor[1]);
  return length <= left ? length : 0;
}

}  // namespace hotrail::record
