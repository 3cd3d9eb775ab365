#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// Validates frames and caches their names. src/engine/kernels/frames.ts defines the layout and the contract, and
// src/engine/pure/frames/kernel.ts is the TypeScript implementation.
namespace hotrail::frames {

inline constexpr int32_t kNotAFrame = -1;
inline constexpr int32_t kUnsupportedVersion = -2;
inline constexpr int32_t kInvalidLength = -3;

inline constexpr size_t kNameSlotCount = 8192;
inline constexpr size_t kNameSlotBytes = 128;
inline constexpr size_t kEnvelopeHeaderBytes = 30;

// `cache` must have kNameSlotCount slots, and `slots` one element more than the maximum envelope count of `frame`.
int32_t Split(std::span<const uint8_t> frame, std::span<uint8_t> cache, std::span<int32_t> slots);

}  // namespace hotrail::frames
