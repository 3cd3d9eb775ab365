#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// Validates a JSON value and locates its top-level fields. src/engine/kernels/json.ts has the contract.
namespace hotrail::json {

inline constexpr int32_t kInvalid = -1;
// Bounds the recursion.
inline constexpr uint32_t kMaxDepth = 1024;

// Requires start <= bytes.size() <= INT32_MAX, max_depth <= kMaxDepth, and at least one element in `result`.
int32_t Scan(std::span<const uint8_t> bytes, size_t start, uint32_t max_depth, std::span<const uint8_t> names,
             std::span<int32_t> result);

}  // namespace hotrail::json
