#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "kernels/lwes/values.h"

namespace hotrail::lwes {

// Writers may overwrite this many bytes past the end that they return.
inline constexpr size_t kWriteSlack = 32;

bool IsAscii(Text text);

// Converts `text` to valid UTF-8. ISO-8859-1 is transcoded, and invalid UTF-8 becomes U+FFFD as WHATWG specifies.
void ConvertToUtf8(Text text, bool is_latin1, std::string& out);

// Converts `text` likewise and writes it as a JSON string of at most 6 * text.size + 2 bytes. `readable_end` is the end
// of the buffer that contains `text`, which allows a vector load of a short tail.
char* WriteQuoted(char* out, Text text, bool is_latin1, const uint8_t* readable_end);

}  // namespace hotrail::lwes
