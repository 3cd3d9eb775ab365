#include "kernels/lwes/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string_view>

#include "kernels/lwes/values.h"

namespace hotrail::lwes {
namespace {

constexpr uint64_t kZeros = 0x3030303030303030;
constexpr uint64_t kEightDigits = 100'000'000;

char* Write(char* out, std::string_view text) { return std::copy(text.begin(), text.end(), out); }

// Returns the 8 decimal digits of `value`, one per byte with the most significant in the lowest byte. Branch-free.
uint64_t PackDigits(uint64_t value) {
  const uint64_t quads = value / 10000 | (value % 10000) << 32;
  const uint64_t high_pairs = (quads * 10486 >> 20) & 0x7F0000007F;
  const uint64_t pairs = high_pairs | (quads - 100 * high_pairs) << 16;
  const uint64_t tens = (pairs * 103 >> 10) & 0x000F000F000F000F;
  return tens | (pairs - 10 * tens) << 8;
}

char* WriteDigits(char* out, uint64_t digits, int count) {
  digits |= kZeros;
  std::memcpy(out, &digits, sizeof digits);
  return out + count;
}

char* WriteSigned(char* out, int64_t value) {
  *out = '-';
  return WriteUnsigned(out + (value < 0), value < 0 ? 0 - static_cast<uint64_t>(value) : value);
}

template <typename Float>
char* WriteFloat(char* out, Float value) {
  if (std::isnan(value)) return Write(out, "NaN");
  if (std::signbit(value)) *out++ = '-';
  value = std::abs(value);
  if (std::isinf(value)) return Write(out, "Infinity");
  if (value == 0) return Write(out, "0.0");
  char* const limit = out + kScalarTextBytes - 8;

  if (value >= 1e-3 && value < 1e7) {
    if constexpr (std::is_same_v<Float, double>) {
      // Fast path for doubles with at most 8 decimals: a form of up to 15 digits that round-trips is the shortest one.
      const auto scaled = static_cast<int64_t>(value * kEightDigits + 0.5);
      if (static_cast<double>(scaled) / kEightDigits == value) {
        out = WriteUnsigned(out, scaled / kEightDigits);
        *out++ = '.';
        const uint64_t decimals = PackDigits(scaled % kEightDigits);
        return WriteDigits(out, decimals, 8 - std::countl_zero(decimals | 1) / 8);
      }
    }
    char* const end = std::to_chars(out, limit, value, std::chars_format::fixed).ptr;
    return value == std::floor(value) ? Write(end, ".0") : end;
  }

  char* const end = std::to_chars(out, limit, value, std::chars_format::scientific).ptr;
  char* cursor = std::find(out, end, 'e');
  int exponent = 0;
  std::from_chars(cursor + (cursor[1] == '+' ? 2 : 1), end, exponent);
  if (cursor == out + 1) cursor = Write(cursor, ".0");
  *cursor++ = 'E';
  return WriteSigned(cursor, exponent);
}

}  // namespace

char* WriteUnsigned(char* out, uint64_t value) {
  if (value >= kEightDigits) {
    return WriteDigits(WriteUnsigned(out, value / kEightDigits), PackDigits(value % kEightDigits), 8);
  }
  const uint64_t digits = PackDigits(value);
  const int leading_zeros = std::countr_zero(digits | uint64_t{1} << 56) / 8;
  return WriteDigits(out, digits >> (8 * leading_zeros), 8 - leading_zeros);
}

char* WriteScalarText(char* out, const uint8_t* cursor, uint8_t type) {
  switch (type) {
    case kUint16:
      return WriteUnsigned(out, ReadUint16(cursor));
    case kInt16:
      return WriteSigned(out, static_cast<int16_t>(ReadUint16(cursor)));
    case kUint32:
      return WriteUnsigned(out, ReadUint32(cursor));
    case kInt32:
      return WriteSigned(out, static_cast<int32_t>(ReadUint32(cursor)));
    case kInt64:
      return WriteSigned(out, static_cast<int64_t>(ReadUint64(cursor)));
    case kUint64:
      return WriteUnsigned(out, ReadUint64(cursor));
    case kBoolean:
      return *cursor ? Write(out, "true") : Write(out, "false");
    case kByte:
      return WriteSigned(out, static_cast<int8_t>(*cursor));
    case kFloat:
      return WriteFloat(out, std::bit_cast<float>(ReadUint32(cursor)));
    case kDouble:
      return WriteFloat(out, std::bit_cast<double>(ReadUint64(cursor)));
    case kIpAddr:
      for (int octet = 3; octet >= 0; octet--) {
        out = WriteUnsigned(out, cursor[octet]);
        *out++ = '.';
      }
      return out - 1;
    default:
      for (int group = 0; group < 8; group++) {
        out = std::to_chars(out, out + 4, ReadUint16(cursor + 2 * group), 16).ptr;
        *out++ = ':';
      }
      return out - 1;
  }
}

}  // namespace hotrail::lwes
