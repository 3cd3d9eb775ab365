#include "kernels/lwes/text.h"

#include <algorithm>

#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace hotrail::lwes {
namespace {

constexpr size_t kVectorBytes = 16;

bool IsVerbatim(uint8_t byte) { return byte >= 0x20 && byte < 0x80 && byte != '"' && byte != '\\'; }

// Counts the leading bytes, of the 16 at `cursor`, that need no JSON escape or conversion. SSE2 and NEON are baseline
// features of their architectures, so there is no runtime detection.
size_t CountVerbatimBytes(const uint8_t* cursor) {
#if defined(__SSE2__) || defined(_M_X64)
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(cursor));
  // The comparison is signed, so it also selects bytes of 0x80 and above.
  const __m128i special =
      _mm_or_si128(_mm_cmplt_epi8(bytes, _mm_set1_epi8(' ')),
                   _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')), _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'))));
  return std::countr_zero(static_cast<uint32_t>(_mm_movemask_epi8(special)) | 1u << kVectorBytes);
#elif defined(__aarch64__)
  const int8x16_t bytes = vreinterpretq_s8_u8(vld1q_u8(cursor));
  const uint8x16_t special = vorrq_u8(vcltq_s8(bytes, vdupq_n_s8(' ')),
                                      vorrq_u8(vceqq_s8(bytes, vdupq_n_s8('"')), vceqq_s8(bytes, vdupq_n_s8('\\'))));
  const uint64_t nibbles = vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(special), 4)), 0);
  return std::countr_zero(nibbles) / 4;
#else
  return std::find_if_not(cursor, cursor + kVectorBytes, IsVerbatim) - cursor;
#endif
}

// Converts the non-ASCII character at `cursor` to UTF-8, writing at most 4 bytes, and advances `cursor` and `out`.
inline void ConvertCharacter(const uint8_t*& cursor, const uint8_t* end, bool is_latin1, char*& out) {
  const uint8_t lead = *cursor++;
  if (is_latin1) {
    *out++ = static_cast<char>(0xC0 | lead >> 6);
    *out++ = static_cast<char>(0x80 | (lead & 0x3F));
    return;
  }
  const int length = lead < 0xC2 || lead > 0xF4 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  out[0] = static_cast<char>(lead);
  int byte_count = 1;
  for (; byte_count < length && cursor < end && *cursor >= low && *cursor <= high; low = 0x80, high = 0xBF) {
    out[byte_count++] = static_cast<char>(*cursor++);
  }
  if (byte_count != length) {
    std::memcpy(out, "\xEF\xBF\xBD", 3);
    byte_count = 3;
  }
  out += byte_count;
}

char* WriteEscape(char* out, uint8_t byte) {
  constexpr char kShortForms[0x20] = {0, 0, 0, 0, 0, 0, 0, 0, 'b', 't', 'n', 0, 'f', 'r'};
  *out++ = '\\';
  *out = byte < 0x20 ? kShortForms[byte] : static_cast<char>(byte);
  if (*out) return out + 1;
  std::memcpy(out, "u00", 3);
  out[3] = static_cast<char>('0' + (byte >> 4));
  out[4] = "0123456789ABCDEF"[byte & 15];
  return out + 5;
}

}  // namespace

bool IsAscii(Text text) {
  uint64_t bits = 0;
  if (text.size < sizeof bits) {
    for (size_t offset = 0; offset < text.size; offset++) bits |= text.data[offset];
  } else {
    uint64_t word;
    for (size_t offset = 0; offset + sizeof word < text.size; offset += sizeof word) {
      std::memcpy(&word, text.data + offset, sizeof word);
      bits |= word;
    }
    std::memcpy(&word, text.data + text.size - sizeof word, sizeof word);
    bits |= word;
  }
  return (bits & 0x8080808080808080) == 0;
}

void ConvertToUtf8(Text text, bool is_latin1, std::string& out) {
  out.resize(3 * text.size + 1);
  char* target = out.data();
  for (const uint8_t *cursor = text.data, *end = cursor + text.size; cursor < end;) {
    if (*cursor < 0x80) {
      *target++ = static_cast<char>(*cursor++);
    } else {
      ConvertCharacter(cursor, end, is_latin1, target);
    }
  }
  out.resize(target - out.data());
}

char* WriteQuoted(char* out, Text text, bool is_latin1, const uint8_t* readable_end) {
  const uint8_t* cursor = text.data;
  const uint8_t* const end = cursor + text.size;
  *out++ = '"';
  while (cursor < end) {
    if (*cursor >= 0x80) {
      ConvertCharacter(cursor, end, is_latin1, out);
    } else if (!IsVerbatim(*cursor)) {
      out = WriteEscape(out, *cursor++);
    } else if (static_cast<size_t>(readable_end - cursor) < kVectorBytes) {
      *out++ = static_cast<char>(*cursor++);
    } else {
      std::memcpy(out, cursor, kVectorBytes);
      size_t run_length = CountVerbatimBytes(cursor);
      // With a constant stride, the next load does not depend on the result of this comparison.
      while (run_length == kVectorBytes && static_cast<size_t>(end - cursor) >= 2 * kVectorBytes) {
        cursor += kVectorBytes;
        out += kVectorBytes;
        std::memcpy(out, cursor, kVectorBytes);
        run_length = CountVerbatimBytes(cursor);
      }
      run_length = std::min<size_t>(run_length, end - cursor);
      cursor += run_length;
      out += run_length;
    }
  }
  *out++ = '"';
  return out;
}

}  // namespace hotrail::lwes
