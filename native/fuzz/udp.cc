// The input is a batch. It is sent over loopback, and the received datagrams pass through a small ring.
#include <algorithm>
#include <deque>
#include <system_error>

#include "fuzz/support.h"
#include "kernels/udp/socket.h"

namespace hotrail::fuzz {
namespace {

using Bytes = std::vector<uint8_t>;

class CheckedRing {
 public:
  void Push(const udp::Datagram& datagram) {
    const uint64_t overflows = ring_.counts().overflows;
    ring_.Push({&datagram, 1});
    if (ring_.counts().overflows == overflows) expected_.emplace_back(datagram.bytes.begin(), datagram.bytes.end());
  }

  bool Pop() {
    static Bytes batch(record::kBatchBytes);
    const auto [length, has_more] = ring_.Pop(std::span<uint8_t, record::kBatchBytes>(batch));
    for (const uint8_t *cursor = batch.data(), *end = cursor + length; cursor < end; expected_.pop_front()) {
      const size_t size = record::GetLength(cursor, end);
      Assert(size > 0 && !expected_.empty(), "Pop returns complete records, and none twice");
      Assert(Bytes(cursor + record::kHeaderBytes, cursor + size) == expected_.front(),
             "Pop returns datagrams unchanged and in order");
      cursor += size;
    }
    Assert(has_more == !expected_.empty(), "every datagram is returned or counted as an overflow");
    return has_more;
  }

 private:
  udp::Ring ring_{2 * record::kBatchBytes};
  std::deque<Bytes> expected_;
};

void Run(std::span<const uint8_t> batch) {
  static const auto inbound = udp::InboundSocket::Open({"127.0.0.1", 0, ""}, udp::BindMode::kExclusive, 1 << 20);
  static const auto outbound = udp::OutboundSocket::Open({"127.0.0.1", inbound->port(), ""}, 0);
  Bytes single_record;
  AppendRecord(single_record, batch.data(), std::min(batch.size(), record::kMaxDatagramBytes), 0);
  for (const auto records : {batch, std::span<const uint8_t>(single_record)}) {
    try {
      Assert(outbound->Send(records) <= records.size(), "Send consumes at most the batch");
    } catch (const std::exception&) {
      // A truncated record, or a datagram too large for UDP.
    }
  }
  CheckedRing ring;
  for (auto datagrams = inbound->Receive(); !datagrams.empty(); datagrams = inbound->Receive()) {
    for (const udp::Datagram& datagram : datagrams) {
      const uint8_t choice = datagram.bytes.empty() ? 0 : datagram.bytes[0];
      for (int copy = 0; copy <= (choice & 15); copy++) ring.Push(datagram);
      if (choice & 16) ring.Pop();
    }
  }
  while (ring.Pop()) {
  }
}

}  // namespace
}  // namespace hotrail::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hotrail::fuzz::Run({data, size});
  return 0;
}
