#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/lwes/event_index.h"

namespace hotrail::lwes {

// A compiled pattern. src/engine/kernels/dfa.ts defines the table format.
class Dfa {
 public:
  // Throws std::invalid_argument if any transition is out of bounds.
  Dfa(std::span<const uint8_t> classes, size_t class_count, std::span<const uint16_t> next,
      std::span<const uint8_t> accepting);

  bool MatchesText(std::string_view utf8) const;
  // An array matches when any element does.
  bool MatchesValue(const Attribute& attribute, bool is_latin1) const;
  // An arbitrary total order, used to deduplicate equal tables.
  bool operator<(const Dfa& other) const;

 private:
  bool MatchesScalar(const uint8_t* cursor, uint8_t type, bool is_latin1) const;

  std::vector<uint8_t> classes_;
  size_t class_count_;
  std::vector<uint16_t> next_;
  std::vector<uint8_t> accepting_;
};

}  // namespace hotrail::lwes
