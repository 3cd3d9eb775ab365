#include "kernels/json.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

namespace hotrail::json {
namespace {

// The number of digits of 2^53.
constexpr ptrdiff_t kSafeDigitCount = 16;

using Cursor = const uint8_t*;

bool IsDigit(uint8_t byte) { return byte >= '0' && byte <= '9'; }
bool IsHexDigit(uint8_t byte) { return IsDigit(byte) || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'f'); }

// Each Skip method returns the position after what it has validated, or nullptr if that is invalid.
struct Scanner {
  const Cursor begin;
  const Cursor end;
  const std::span<const uint8_t> names;
  const std::span<int32_t> result;
  bool needs_parsing = false;
  bool has_escape = false;

  uint8_t Peek(Cursor cursor) const { return cursor < end ? *cursor : 0; }

  Cursor SkipWhitespace(Cursor cursor) {
    for (; cursor < end && *cursor <= ' '; cursor++) {
      if (*cursor == '\n' || *cursor == '\r') {
        needs_parsing = true;
      } else if (*cursor != ' ' && *cursor != '\t') {
        break;
      }
    }
    return cursor;
  }

  // Stops at a quote, a backslash, a control character or the end. Tests eight bytes at a time.
  Cursor SkipPlainText(Cursor cursor) const {
    constexpr uint64_t kOnes = 0x0101010101010101;
    for (uint64_t word; std::endian::native == std::endian::little && end - cursor >= 8; cursor += 8) {
      std::memcpy(&word, cursor, 8);
      const uint64_t borrows = ((word ^ kOnes * '"') - kOnes) | ((word ^ kOnes * '\\') - kOnes) | (word - kOnes * ' ');
      if (const uint64_t matches = borrows & ~word & kOnes * 0x80) return cursor + std::countr_zero(matches) / 8;
    }
    while (cursor < end && *cursor >= ' ' && *cursor != '"' && *cursor != '\\') cursor++;
    return cursor;
  }

  Cursor SkipString(Cursor cursor) {
    for (cursor = SkipPlainText(cursor + 1); Peek(cursor) == '\\'; cursor = SkipPlainText(cursor)) {
      has_escape = true;
      const uint8_t code = Peek(cursor + 1);
      if (code == 'u' && end - cursor >= 6 && std::all_of(cursor + 2, cursor + 6, IsHexDigit)) {
        cursor += 6;
      } else if (std::ranges::count(std::string_view("\"\\/bfnrt"), code) > 0) {
        cursor += 2;
      } else {
        return nullptr;
      }
    }
    return Peek(cursor) == '"' ? cursor + 1 : nullptr;
  }

  Cursor SkipDigits(Cursor cursor) const {
    if (!IsDigit(Peek(cursor))) return nullptr;
    while (IsDigit(Peek(cursor))) cursor++;
    return cursor;
  }

  Cursor SkipNumber(Cursor cursor) {
    const Cursor integer = Peek(cursor) == '-' ? cursor + 1 : cursor;
    cursor = Peek(integer) == '0' ? integer + 1 : SkipDigits(integer);
    if (!cursor) return nullptr;
    ptrdiff_t digit_count = cursor - integer;
    if (Peek(cursor) == '.' && !(cursor = SkipDigits(cursor + 1))) return nullptr;
    if ((Peek(cursor) | 0x20) == 'e') {
      const uint8_t sign = Peek(cursor + 1);
      const Cursor digits = cursor + (sign == '+' || sign == '-' ? 2 : 1);
      if (!(cursor = SkipDigits(digits))) return nullptr;
      if (sign != '-') digit_count += cursor - digits > 1 ? kSafeDigitCount : *digits - '0';
    }
    if (digit_count > kSafeDigitCount || (digit_count == kSafeDigitCount && *integer == '9')) needs_parsing = true;
    return cursor;
  }

  Cursor SkipLiteral(Cursor cursor, std::string_view literal) const {
    const bool matches = end - cursor >= std::ssize(literal) && std::equal(literal.begin(), literal.end(), cursor);
    return matches ? cursor + literal.size() : nullptr;
  }

  void RecordField(std::span<const uint8_t> name, Cursor value, Cursor value_end) {
    size_t index = 1;
    for (size_t offset = 0; offset < names.size() && index + 1 < result.size(); offset += 1 + names[offset]) {
      if (names[offset] == name.size() && offset + name.size() < names.size() &&
          std::equal(name.begin(), name.end(), names.data() + offset + 1)) {
        result[index] = value - begin;
        result[index + 1] = value_end - begin;
      }
      index += 2;
    }
  }

  Cursor SkipMember(Cursor name, uint32_t remaining_depth, bool records_field) {
    has_escape = false;
    const Cursor name_end = Peek(name) == '"' ? SkipString(name) : nullptr;
    if (!name_end) return nullptr;
    if (records_field && has_escape) needs_parsing = true;
    const Cursor colon = SkipWhitespace(name_end);
    if (Peek(colon) != ':') return nullptr;
    const Cursor value = SkipWhitespace(colon + 1);
    const Cursor value_end = SkipValue(value, remaining_depth, false);
    if (records_field && value_end) RecordField({name + 1, name_end - 1}, value, value_end);
    return value_end;
  }

  Cursor SkipContainer(Cursor cursor, uint32_t remaining_depth, bool records_fields) {
    if (remaining_depth-- == 0) return nullptr;
    const bool is_object = *cursor == '{';
    const uint8_t closer = is_object ? '}' : ']';
    cursor = SkipWhitespace(cursor + 1);
    if (Peek(cursor) == closer) return cursor + 1;
    for (;; cursor = SkipWhitespace(cursor + 1)) {
      cursor =
          is_object ? SkipMember(cursor, remaining_depth, records_fields) : SkipValue(cursor, remaining_depth, false);
      if (!cursor) return nullptr;
      cursor = SkipWhitespace(cursor);
      if (Peek(cursor) != ',') return Peek(cursor) == closer ? cursor + 1 : nullptr;
    }
  }

  Cursor SkipValue(Cursor cursor, uint32_t remaining_depth, bool records_fields) {
    const uint8_t byte = Peek(cursor);
    if (byte == '"') return SkipString(cursor);
    if (byte == '{' || byte == '[') return SkipContainer(cursor, remaining_depth, records_fields);
    if (byte <= '9') return SkipNumber(cursor);
    return SkipLiteral(cursor, byte == 't' ? "true" : byte == 'f' ? "false" : "null");
  }
};

}  // namespace

int32_t Scan(std::span<const uint8_t> bytes, size_t start, uint32_t max_depth, std::span<const uint8_t> names,
             std::span<int32_t> result) {
  std::ranges::fill(result, 0);
  Scanner scanner{bytes.data(), bytes.data() + bytes.size(), names, result};
  const Cursor value_end = scanner.SkipValue(scanner.begin + start, max_depth, !names.empty());
  result[0] = scanner.needs_parsing;
  return value_end ? value_end - scanner.begin : kInvalid;
}

}  // namespace hotrail::json
