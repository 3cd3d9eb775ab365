#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__SSE2__) || defined(_M_X64)
#define HOTRAIL_TRIE_SSE2
#include <emmintrin.h>
#elif defined(__aarch64__)
#define HOTRAIL_TRIE_NEON
#include <arm_neon.h>
#endif

// SIMD operations on 16 characters, using only baseline x86-64 or arm64 instructions. Bit i of a result describes
// character i.
namespace hotrail::trie {

inline constexpr size_t kLaneCount = 16;

#if defined(HOTRAIL_TRIE_SSE2)

inline uint64_t FindByte(const char* text, char byte) {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text));
  return _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte)));
}

// Stores the ASCII code units as bytes, and returns a mask of the non-ASCII units.
inline uint64_t NarrowToBytes(const char16_t* units, char* bytes) {
  const __m128i low = _mm_loadu_si128(reinterpret_cast<const __m128i*>(units));
  const __m128i high = _mm_loadu_si128(reinterpret_cast<const __m128i*>(units + 8));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(bytes), _mm_packus_epi16(low, high));
  const __m128i to_sign = _mm_set1_epi16(0x7f80);
  return _mm_movemask_epi8(_mm_packs_epi16(_mm_adds_epu16(low, to_sign), _mm_adds_epu16(high, to_sign)));
}

#elif defined(HOTRAIL_TRIE_NEON)

inline uint64_t ToBitmask(uint8x16_t lanes) {
  const uint8x16_t bits = vandq_u8(lanes, vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)));
  return vaddv_u8(vget_low_u8(bits)) | uint64_t{vaddv_u8(vget_high_u8(bits))} << 8;
}

inline uint64_t FindByte(const char* text, char byte) {
  return ToBitmask(vceqq_u8(vld1q_u8(reinterpret_cast<const uint8_t*>(text)), vdupq_n_u8(byte)));
}

inline uint64_t NarrowToBytes(const char16_t* units, char* bytes) {
  const auto* from = reinterpret_cast<const uint16_t*>(units);
  const uint8x16_t narrow = vcombine_u8(vqmovn_u16(vld1q_u16(from)), vqmovn_u16(vld1q_u16(from + 8)));
  vst1q_u8(reinterpret_cast<uint8_t*>(bytes), narrow);
  return ToBitmask(vcgtq_u8(narrow, vdupq_n_u8(0x7f)));
}

#else

inline uint64_t FindByte(const char* text, char byte) {
  uint64_t match_mask = 0;
  for (size_t offset = 0; offset < kLaneCount; ++offset) match_mask |= uint64_t{text[offset] == byte} << offset;
  return match_mask;
}

inline uint64_t NarrowToBytes(const char16_t* units, char* bytes) {
  uint64_t non_ascii_mask = 0;
  for (size_t offset = 0; offset < kLaneCount; ++offset) {
    bytes[offset] = static_cast<char>(units[offset]);
    non_ascii_mask |= uint64_t{units[offset] > 0x7f} << offset;
  }
  return non_ascii_mask;
}

#endif

}  // namespace hotrail::trie
