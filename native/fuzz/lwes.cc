// The input is one datagram. It is indexed alone, then selected in every format in a batch with two valid events.
#include <algorithm>
#include <string>

#include "fuzz/support.h"
#include "kernels/lwes/selector.h"

namespace hotrail::fuzz {
namespace {

using lwes::Format;

constexpr uint8_t kValidEvent[] = {1, 'E', 0, 1, 1, 'v', lwes::kBoolean, 1};
constexpr int kSelectionCount = 5;

// Accepts texts with an even number of odd bytes, so that every byte is read and both results occur.
lwes::Dfa CreateParityDfa() {
  uint8_t classes[256];
  for (int byte = 0; byte < 256; byte++) classes[byte] = byte & 1;
  const uint16_t next[] = {0, 0, 1, 2, 2, 1};
  const uint8_t accepting[] = {0, 1, 0};
  return lwes::Dfa(classes, 2, next, accepting);
}

// Shared by all inputs, so that its symbol table fills and is reset as in a long-running server.
lwes::Selector& GetSharedSelector() {
  static lwes::Selector selector;
  static const bool is_ready = [] {
    selector.Add(0, {{{"", {}}}, {}, Format::kRecords});
    selector.Add(1, {{{"", {}}}, {}, Format::kJava});
    selector.Add(2, {{{"", {}}}, {}, Format::kBigint});
    selector.Add(3, {{{"", {"v", "enc", "SenderIP"}}, {"Odd", {}}}, {}, Format::kLines});
    selector.Add(
        4,
        {{{"", {}}}, {{std::nullopt, "v", CreateParityDfa()}, {CreateParityDfa(), "v", std::nullopt}}, Format::kPlain});
    return true;
  }();
  Assert(is_ready, "the selector is ready");
  return selector;
}

// Event content must not terminate a JSON string or unbalance the brackets.
void CheckJson(const std::vector<uint8_t>& json, size_t event_count) {
  int depth = 0;
  size_t value_count = 0;
  bool is_quoted = false;
  for (size_t offset = 0; offset < json.size(); offset++) {
    const uint8_t byte = json[offset];
    Assert(byte >= 0x20 || (byte == '\n' && depth == 0), "control characters are escaped");
    if (is_quoted && byte == '\\') offset++;
    if (byte == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    if (byte == '{' || byte == '[') depth++;
    if ((byte == '}' || byte == ']') && --depth == 0) value_count++;
  }
  Assert(!is_quoted && depth == 0 && value_count == event_count, "the JSON is one value for each event");
}

// Predictions from earlier events, including an identical one, must not change the result of Read().
void CheckAgainstNewIndex(lwes::EventIndex& index, const uint8_t* data, size_t size) {
  static lwes::EventIndex new_index;
  new_index.symbols().Clear();
  const int expected = new_index.Read(data, data + size, data + size);
  std::vector<uint8_t> padded(data, data + size);
  padded.insert(padded.end(), data, data + size);
  const uint8_t* const start = padded.data();
  for (int pass = 0; pass < 2; pass++) {
    Assert(index.Read(start, start + size, start + padded.size()) == expected,
           "the attribute count or DecodeFailure is the same");
    Assert(index.error_offset() == new_index.error_offset(), "error_offset is the same");
    for (int position = 0; position < expected; position++) {
      const lwes::Attribute &attribute = index.attributes()[position],
                            &expected_attribute = new_index.attributes()[position];
      Assert(attribute.value - start == expected_attribute.value - data && attribute.type == expected_attribute.type &&
                 index.symbols().text(attribute.key) == new_index.symbols().text(expected_attribute.key) &&
                 index.FindAttribute(attribute.key) == &attribute,
             "each attribute is the same");
    }
  }
}

void CheckRecordJson(const uint8_t* data, size_t size, uint8_t address_type, bool is_valid) {
  static lwes::EventIndex index;
  std::vector<uint8_t> appended;
  AppendRecord(appended, data, size, address_type);
  const std::vector<uint8_t> record = appended;
  std::vector<uint8_t> json(lwes::GetMaxJsonBytes(record.size()));
  const ptrdiff_t json_size = lwes::WriteRecordJson(record, json, index, size % 5 ? Format::kPlain : Format::kBigint);
  Assert((json_size > 0) == is_valid, "only a valid record is serialized");
  json.resize(is_valid ? json_size : 0);
  CheckJson(json, is_valid);
}

void Run(const uint8_t* data, size_t size) {
  static lwes::EventIndex index;
  if (index.symbols().is_full()) index.symbols().Clear();
  CheckAgainstNewIndex(index, data, size);
  const size_t valid_count = index.Read(data, data + size, data + size) >= 0 ? 3 : 2;

  std::vector<uint8_t> records;
  constexpr uint8_t kAddressTypes[] = {0, lwes::kIpAddr, lwes::kIpv6, 255};
  if (size % 3 == 0) AppendRecord(records, kValidEvent, sizeof kValidEvent, 0);
  AppendRecord(records, kValidEvent, sizeof kValidEvent, lwes::kIpAddr);
  AppendRecord(records, data, size, kAddressTypes[size % 4]);
  if (size % 3 != 0) AppendRecord(records, kValidEvent, sizeof kValidEvent, 0);
  CheckRecordJson(data, size, kAddressTypes[size % 4], valid_count == 3);
  // A copy has no spare capacity, so a read past its end is caught.
  const std::vector<uint8_t> batch = records;

  lwes::Selector& selector = GetSharedSelector();
  static std::vector<int32_t> report(lwes::kReportLength), updates(3 * kSelectionCount);
  selector.Run(batch, report, updates);
  Assert(static_cast<size_t>(report[lwes::kValid]) == valid_count,
         "validation gives the same result alone and in a batch");
  // Interpreted as a batch, the input has arbitrary record lengths.
  selector.Run({data, size}, report, updates);
  for (int id = 0; id < kSelectionCount; id++) {
    lwes::EventQueue& queue = selector.GetQueue(id);
    const size_t event_count = queue.count();
    Assert(id == 4 || event_count == valid_count + report[lwes::kValid],
           "an unfiltered selection has every valid event");
    // Taking the events in two parts also covers reads that stop in the middle of a block.
    for (const size_t count : {event_count / 2, event_count - event_count / 2}) {
      std::vector<uint8_t> output(queue.MeasureEvents(count));
      queue.TakeEvents(count, output);
      if (id > 0) CheckJson(output, count);
    }
    Assert(queue.count() == 0 && queue.byte_length() == 0, "the queue is empty after all events are taken");
  }
}

}  // namespace
}  // namespace hotrail::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size <= hotrail::record::kMaxDatagramBytes) hotrail::fuzz::Run(data, size);
  return 0;
}
