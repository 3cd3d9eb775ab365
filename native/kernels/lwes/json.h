#pragma once

#include <span>

#include "kernels/lwes/event_index.h"

namespace hotrail::lwes {

enum class Format { kRecords, kJava, kPlain, kBigint, kLines };

// The worst case is a nullable array, where one input bit expands to the 5 bytes `null,`.
constexpr size_t GetMaxJsonBytes(size_t event_bytes) { return 40 * event_bytes + 512; }

// Serializes the event in `index` with only `attributes`. With `widens_floats`, a float has the digits of the equal
// double. Returns the end of the output.
char* WriteJson(char* out, const EventIndex& index, std::span<const Attribute> attributes, Format format,
                bool widens_floats = false);

// Serializes the record at the start of `bytes` with all attributes and widened floats. Returns the size of the output,
// or a DecodeFailure. Throws std::length_error if `target` is smaller than GetMaxJsonBytes() of the record.
ptrdiff_t WriteRecordJson(std::span<const uint8_t> bytes, std::span<uint8_t> target, EventIndex& index, Format format);

}  // namespace hotrail::lwes
