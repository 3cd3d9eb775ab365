// The input is one frame. A second pass corrects its length field, so that mutations reach the envelope parser.
#include "kernels/frames.h"

#include <algorithm>
#include <cstring>

#include "fuzz/support.h"

namespace hotrail::fuzz {
namespace {

constexpr size_t kLengthOffset = 4;
constexpr int32_t kUntouched = INT32_MIN;

void Split(std::span<const uint8_t> frame) {
  static std::vector<uint8_t> cache(frames::kNameSlotCount * frames::kNameSlotBytes);
  std::vector<int32_t> slots(frame.size() / frames::kEnvelopeHeaderBytes + 1, kUntouched);
  const int32_t count = frames::Split(frame, cache, slots);
  const auto written_count = std::count_if(slots.begin(), slots.end(), [](int32_t slot) { return slot != kUntouched; });
  Assert(written_count == (count < 0 ? 0 : count + 1),
         "a valid frame writes one slot per name, and an invalid one none");
  for (int32_t index = 0; index < written_count; index++) {
    Assert(static_cast<size_t>(slots[index] < 0 ? ~slots[index] : slots[index]) <= frames::kNameSlotCount,
           "slots are in the cache");
  }
}

}  // namespace
}  // namespace hotrail::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hotrail::fuzz;
  Split({data, size});
  const uint32_t length = size;
  if (size < kLengthOffset + sizeof length) return 0;
  std::vector<uint8_t> patched(data, data + size);
  std::memcpy(&patched[kLengthOffset], &length, sizeof length);
  Split(patched);
  return 0;
}
