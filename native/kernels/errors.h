#pragma once

#include <cstddef>
#include <string>

// Error messages that name a parameter, its value and the limit that it violates.
namespace hotrail {

inline std::string DescribeAboveMax(const char* name, size_t value, size_t max) {
  return std::string(name) + " is " + std::to_string(value) + "; the maximum is " + std::to_string(max);
}

inline std::string DescribeBelowMin(const char* name, size_t value, size_t min) {
  return std::string(name) + " is " + std::to_string(value) + "; the minimum is " + std::to_string(min);
}

}  // namespace hotrail
