// The input is options and a list of operations. The trie must agree with tries that contain one pattern each.
#include "kernels/trie/trie.h"

#include <map>
#include <set>
#include <string>

#include "fuzz/support.h"
#include "kernels/trie/text_hash.h"

namespace hotrail::fuzz {
namespace {

using trie::Trie;

constexpr size_t kMaxOperations = 48;

// Text with exactly the padding that the kernel may read.
class PaddedText {
 public:
  explicit PaddedText(const std::u16string& text) : units_(text.size() + trie::kScanBlock, u'.') {
    std::copy(text.begin(), text.end(), units_.begin());
  }
  operator trie::PaddedUtf16() const { return {units_.data(), units_.size() - trie::kScanBlock}; }

 private:
  std::vector<char16_t> units_;
};

// Maps bytes of 0x80 and above to code units of each UTF-8 length, and to both halves of a surrogate pair.
std::u16string ConvertToUtf16(const std::string& bytes) {
  constexpr char16_t kNonAsciiUnits[] = {0xE9, 0x20AC, 0xD83D, 0xDE80};
  std::u16string text;
  for (const uint8_t byte : bytes) text += byte < 0x80 ? char16_t{byte} : kNonAsciiUnits[byte & 3];
  return text;
}

trie::Options ConsumeOptions(FuzzedDataProvider& input) {
  const bool router = input.ConsumeBool();
  const uint32_t bytes = input.PickValueInArray({1024, 70, 5}), segments = input.PickValueInArray({64, 3, 1024});
  if (router) return {".", "?", "*", true, true, bytes, segments};
  return {input.PickValueInArray({"/", "::", "\xC3\xA9"}), "+", "##", input.ConsumeBool(), false, bytes, segments};
}

void CheckMatch(Trie& all, Trie& single, const std::map<int32_t, std::u16string>& patterns,
                const std::u16string& address) {
  const std::u16string longer = address + std::u16string(trie::kScanBlock, u'x');
  Assert(trie::HashText(PaddedText(address)) == trie::HashText({longer.data(), address.size()}),
         "padding is not hashed");
  const int32_t count = all.Match(PaddedText(address));
  if (count == trie::kRejected) return;
  const std::set<int32_t> found(all.matches().begin(), all.matches().end());
  Assert(found.size() == static_cast<size_t>(count), "each pattern is found once");
  int32_t expected = 0;
  for (const auto& [id, pattern] : patterns) {
    single.Add(PaddedText(pattern));
    const bool matches = single.Match(PaddedText(address)) == 1;
    single.Remove(PaddedText(pattern));
    Assert(matches == found.contains(id), "a pattern's result does not depend on the other patterns");
    expected += matches;
  }
  Assert(count == expected, "only stored patterns are found");
}

void Run(FuzzedDataProvider& input) {
  const trie::Options options = ConsumeOptions(input);
  Trie all(options), single(options);
  const size_t nodes_when_empty = all.node_count();
  std::map<int32_t, std::u16string> patterns;
  for (size_t step = 0; step < kMaxOperations && input.remaining_bytes() > 0; step++) {
    const int operation = input.ConsumeIntegralInRange(0, 4);
    const std::u16string text = ConvertToUtf16(input.ConsumeRandomLengthString(300));
    if (operation <= 1) {
      if (const int32_t id = all.Add(PaddedText(text)); id != trie::kRejected) patterns[id] = text;
    } else if (operation == 2 && !patterns.empty()) {
      const auto chosen = std::next(patterns.begin(), text.size() % patterns.size());
      Assert(all.Remove(PaddedText(chosen->second)) == chosen->first, "a pattern keeps its id");
      patterns.erase(chosen);
    } else if (operation == 3) {
      patterns.erase(all.Remove(PaddedText(text)));
    } else {
      CheckMatch(all, single, patterns, text);
    }
  }
  for (const auto& [id, pattern] : patterns) Assert(all.Remove(PaddedText(pattern)) == id, "a pattern keeps its id");
  Assert(all.node_count() == nodes_when_empty && all.symbol_count() == 0, "removal frees everything");
}

}  // namespace
}  // namespace hotrail::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  hotrail::fuzz::Run(input);
  return 0;
}
