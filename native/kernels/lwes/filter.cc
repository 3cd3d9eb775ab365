#include "kernels/lwes/filter.h"

#include <stdexcept>
#include <tuple>

#include "kernels/lwes/numbers.h"
#include "kernels/lwes/text.h"

namespace hotrail::lwes {
namespace {

constexpr size_t kDead = 0;
constexpr size_t kStart = 1;

}  // namespace

Dfa::Dfa(std::span<const uint8_t> classes, size_t class_count, std::span<const uint16_t> next,
         std::span<const uint8_t> accepting)
    : classes_(classes.begin(), classes.end()),
      class_count_(class_count),
      next_(next.begin(), next.end()),
      accepting_(accepting.begin(), accepting.end()) {
  const size_t state_count = accepting_.size();
  if (classes_.size() != 256 || state_count <= kStart || next_.size() != state_count * class_count ||
      std::ranges::max(classes_) >= class_count || std::ranges::max(next_) >= state_count) {
    throw std::invalid_argument("Invalid DFA: classes, next and accepting do not describe " +
                                std::to_string(state_count) + " states of " + std::to_string(class_count) +
                                " byte classes");
  }
}

bool Dfa::operator<(const Dfa& other) const {
  return std::tie(classes_, accepting_, next_) < std::tie(other.classes_, other.accepting_, other.next_);
}

bool Dfa::MatchesText(std::string_view utf8) const {
  const uint8_t* const classes = classes_.data();
  const uint16_t* row = &next_[kStart * class_count_];
  size_t state = kStart;
  for (const char byte : utf8) {
    // Most transitions are self-loops, as in `.*`. A predicted branch lets them overlap instead of forming a chain of
    // dependent loads.
    const size_t next = row[classes[static_cast<uint8_t>(byte)]];
    if (next == state) continue;
    if (next == kDead) return false;
    state = next;
    row = &next_[state * class_count_];
  }
  return accepting_[state] == 1;
}

bool Dfa::MatchesScalar(const uint8_t* cursor, uint8_t type, bool is_latin1) const {
  if (type != kString && type != kLongString) {
    char text[kScalarTextBytes];
    return MatchesText({text, static_cast<size_t>(WriteScalarText(text, cursor, type) - text)});
  }
  const Text text = ReadText(cursor, type);
  if (IsAscii(text)) return MatchesText({reinterpret_cast<const char*>(text.data), text.size});
  std::string utf8;
  ConvertToUtf8(text, is_latin1, utf8);
  return MatchesText(utf8);
}

bool Dfa::MatchesValue(const Attribute& attribute, bool is_latin1) const {
  if (attribute.type < kArray) return MatchesScalar(attribute.value, attribute.type, is_latin1);
  return VisitElements(attribute.value, attribute.type, [&](const uint8_t* element) {
    return element && MatchesScalar(element, GetElementType(attribute.type), is_latin1);
  });
}

}  // namespace hotrail::lwes
