// The input is JSON text. It is scanned once for fixed names, and once with itself as a malformed list of names.
#include "kernels/json.h"

#include <array>

#include "fuzz/support.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using hotrail::fuzz::Assert;
  using namespace hotrail::json;
  constexpr uint8_t kNames[] = {1, 'a', 3, 'k', 'e', 'y'};
  std::array<int32_t, 5> result, other_result;
  const int32_t end = Scan({data, size}, 0, kMaxDepth, kNames, result);
  Assert(Scan({data, size}, 0, kMaxDepth, {data, size}, other_result) == end, "names do not affect validation");
  if (end == kInvalid) return 0;
  Assert(end > 0 && static_cast<size_t>(end) <= size, "a value ends within the input");
  const std::vector<uint8_t> value(data, data + end);
  Assert(Scan(value, 0, kMaxDepth, kNames, other_result) == end && other_result == result,
         "the bytes after a value do not affect its result");
  for (const size_t index : {1, 3}) {
    if (result[index + 1] == 0) continue;
    Assert(Scan(value, result[index], kMaxDepth, {}, other_result) == result[index + 1], "a field is a valid value");
  }
  return 0;
}
