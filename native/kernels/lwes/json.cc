#include "kernels/lwes/json.h"

#include <bit>
#include <stdexcept>

#include "kernels/errors.h"
#include "kernels/lwes/numbers.h"
#include "kernels/lwes/text.h"

namespace hotrail::lwes {
namespace {

template <size_t kSize>
char* Write(char* out, const char (&literal)[kSize]) {
  std::memcpy(out, literal, kSize - 1);
  return out + kSize - 1;
}

char* WriteSymbol(char* out, std::string_view json) {
  // A constant-size copy compiles to two instructions, which is cheaper than a call to memcpy.
  std::memcpy(out, json.data(), kWriteSlack);
  if (json.size() > kWriteSlack) std::memcpy(out, json.data(), json.size());
  return out + json.size();
}

char* WriteBase64(char* out, const uint8_t* bytes, size_t size) {
  constexpr char kAlphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  *out++ = '"';
  for (size_t offset = 0; offset < size; offset += 3) {
    const uint32_t group = bytes[offset] << 16 | (offset + 1 < size ? bytes[offset + 1] << 8 : 0) |
                           (offset + 2 < size ? bytes[offset + 2] : 0);
    for (size_t part = 0; part < 4; part++)
      *out++ = offset + part <= size ? kAlphabet[group >> (18 - 6 * part) & 63] : '=';
  }
  *out++ = '"';
  return out;
}

char* WriteJavaAddress(char* out, const uint8_t* cursor, uint8_t type) {
  const uint8_t v4[] = {cursor[3], cursor[2], cursor[1], cursor[0]};
  out = Write(out, "{\"inetAddressAsBytes\":");
  return Write(type == kIpv6 ? WriteBase64(out, cursor, 16) : WriteBase64(out, v4, 4), "}");
}

char* WriteBigint(char* out, const uint8_t* cursor, uint8_t type) {
  return Write(WriteScalarText(out, cursor, type), "E0");
}

char* WriteWidenedFloat(char* out, const uint8_t* cursor) {
  const uint64_t bits = std::bit_cast<uint64_t>(double{std::bit_cast<float>(ReadUint32(cursor))});
  uint8_t bytes[8];
  for (size_t index = 0; index < 8; index++) bytes[index] = static_cast<uint8_t>(bits >> (56 - 8 * index));
  return WriteScalarText(out, bytes, kDouble);
}

char* WriteScalar(char* out, const uint8_t* cursor, uint8_t type, const EventIndex& index, Format format,
                  bool widens_floats) {
  constexpr int64_t kMaxSafe = (int64_t{1} << 53) - 1;
  const bool is_java_format = format == Format::kJava;
  bool is_quoted = false;
  switch (type) {
    case kString:
    case kLongString:
      return WriteQuoted(out, ReadText(cursor, type), index.is_latin1(), index.readable_end());
    case kIpAddr:
    case kIpv6:
      if (is_java_format) return WriteJavaAddress(out, cursor, type);
      is_quoted = true;
      break;
    case kByte:
      if (!is_java_format) return WriteUnsigned(out, *cursor);
      break;
    case kInt64:
      if (format == Format::kBigint) return WriteBigint(out, cursor, type);
      is_quoted = !is_java_format && ReadUint64(cursor) + kMaxSafe > 2 * kMaxSafe;
      break;
    case kUint64:
      if (format == Format::kBigint) return WriteBigint(out, cursor, type);
      is_quoted = !is_java_format && ReadUint64(cursor) > kMaxSafe;
      break;
    case kFloat:
      is_quoted = (ReadUint16(cursor) & 0x7F80) == 0x7F80;
      if (widens_floats && !is_quoted) return WriteWidenedFloat(out, cursor);
      break;
    case kDouble:
      is_quoted = (ReadUint16(cursor) & 0x7FF0) == 0x7FF0;
      break;
  }
  return is_quoted ? Write(WriteScalarText(Write(out, "\""), cursor, type), "\"") : WriteScalarText(out, cursor, type);
}

// Writes `bracket`, replacing the trailing comma if there is one.
char* CloseList(char* out, char bracket) {
  if (out[-1] == ',') out--;
  *out = bracket;
  return out + 1;
}

char* WriteArray(char* out, const uint8_t* cursor, uint8_t type, const EventIndex& index, Format format,
                 bool widens_floats) {
  if (format == Format::kJava && type == kArray + kByte) return WriteBase64(out, cursor + 2, ReadUint16(cursor));
  *out++ = '[';
  VisitElements(cursor, type, [&](const uint8_t* element) {
    out = Write(
        element ? WriteScalar(out, element, GetElementType(type), index, format, widens_floats) : Write(out, "null"),
        ",");
    return false;
  });
  return CloseList(out, ']');
}

}  // namespace

char* WriteJson(char* out, const EventIndex& index, std::span<const Attribute> attributes, Format format,
                bool widens_floats) {
  const SymbolTable& symbols = index.symbols();
  out = Write(WriteSymbol(Write(out, "{\"name\":"), symbols.json(index.name())), ",\"attrs\":{");
  for (const auto& [value, key, type] : attributes) {
    out = Write(WriteSymbol(out, symbols.json(key)), ":");
    out = type < kArray ? WriteScalar(out, value, type, index, format, widens_floats)
                        : WriteArray(out, value, type, index, format, widens_floats);
    *out++ = ',';
  }
  return Write(CloseList(out, '}'), "}");
}

ptrdiff_t WriteRecordJson(std::span<const uint8_t> bytes, std::span<uint8_t> target, EventIndex& index, Format format) {
  const uint8_t *const start = bytes.data(), *const end = start + bytes.size();
  const size_t length = record::GetLength(start, end);
  if (length == 0) return kTruncated;
  if (target.size() < GetMaxJsonBytes(length)) {
    throw std::length_error(DescribeBelowMin("target.length - offset", target.size(), GetMaxJsonBytes(length)));
  }
  if (index.symbols().is_full()) index.symbols().Clear();
  const int result = index.Read(start + record::kHeaderBytes, start + length, end);
  if (result < 0) return result;
  index.AddReceipt(start);
  char* const out = reinterpret_cast<char*>(target.data());
  return WriteJson(out, index, index.attributes(), format, true) - out;
}

}  // namespace hotrail::lwes
