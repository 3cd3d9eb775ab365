#include "kernels/lwes/values.h"

namespace hotrail::lwes {

int GetArraySize(const uint8_t* cursor, int remaining, uint8_t type) {
  if (type <= kArray || type > kNullableArray + kDouble) return kUnknownType;
  if (remaining < 2) return kTruncated;
  const int count = ReadUint16(cursor);
  int size = 2;
  int present_count = count;
  if (type > kNullableArray) {
    if (remaining < 4) return kTruncated;
    if (ReadUint16(cursor + 2) != count) return kCountMismatch;
    size = 4 + (count + 7) / 8;
    if (size > remaining) return kTruncated;
    present_count = 0;
    for (int element = 0; element < count; element++) present_count += IsPresent(cursor + 4, element);
  }
  if (const int element_size = kFixedSizes[GetElementType(type)]) return size + present_count * element_size;
  for (; present_count > 0; present_count--) {
    if (size + 2 > remaining) return kTruncated;
    size += 2 + ReadUint16(cursor + size);
  }
  return size;
}

}  // namespace hotrail::lwes
