#pragma once

#include <cstddef>
#include <cstdint>

namespace hotrail::lwes {

// The buffer size for the text of any scalar, including the bytes that a writer may overwrite past its end.
inline constexpr size_t kScalarTextBytes = 64;

char* WriteUnsigned(char* out, uint64_t value);

// Writes a non-string scalar in Java's format, which is also the text that filters match against.
char* WriteScalarText(char* out, const uint8_t* cursor, uint8_t type);

}  // namespace hotrail::lwes
