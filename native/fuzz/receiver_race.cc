// A ThreadSanitizer test: the receiver thread fills the ring while the main thread reads it, reads the counters and
// stops the receiver.
#include <cstring>
#include <thread>

#include "fuzz/support.h"
#include "kernels/udp/receiver.h"

namespace hotrail::fuzz {
namespace {

constexpr int kRoundCount = 40;
constexpr uint32_t kDatagramCount = 4000;

void Send(uint16_t port) {
  const auto socket = udp::OutboundSocket::Open({"127.0.0.1", port, ""}, 0);
  for (uint32_t sequence = 1; sequence <= kDatagramCount; sequence++) {
    uint8_t datagram[400] = {};
    std::memcpy(datagram, &sequence, sizeof sequence);
    std::vector<uint8_t> batch;
    AppendRecord(batch, datagram, sizeof datagram, 0);
    while (socket->Send(batch) == 0) std::this_thread::yield();
  }
}

// In odd rounds the receiver stops while datagrams are still arriving.
void RunRound(int round) {
  auto socket = udp::InboundSocket::Open({"127.0.0.1", 0, ""}, udp::BindMode::kExclusive, 64 * 1024);
  const uint16_t port = socket->port();
  udp::Receiver receiver(std::move(socket), 2 * record::kBatchBytes);
  std::atomic<bool> is_notified = false, is_sent = false;
  receiver.Start([&] { is_notified = true; });
  std::thread sender([&] {
    Send(port);
    is_sent = true;
  });

  std::vector<uint8_t> batch(record::kBatchBytes);
  uint64_t delivered = 0;
  uint32_t last = 0;
  const auto drain = [&] {
    for (bool has_more = true; has_more;) {
      const auto popped = receiver.ring().Pop(std::span<uint8_t, record::kBatchBytes>(batch));
      has_more = popped.has_more;
      for (const uint8_t *cursor = batch.data(), *end = cursor + popped.length; cursor < end;
           cursor += record::GetLength(cursor, end)) {
        uint32_t sequence;
        std::memcpy(&sequence, cursor + record::kHeaderBytes, sizeof sequence);
        Assert(sequence > last, "datagrams keep their order");
        last = sequence;
        delivered++;
      }
    }
  };
  const bool stops_early = round % 2 == 1;
  while (!is_sent &&
         !(stops_early && receiver.ring().counts().received + receiver.kernel_drops() > kDatagramCount / 2)) {
    if (is_notified.exchange(false)) drain();
    receiver.set_extended_linger(delivered % 2 == 0);
    std::this_thread::sleep_for(std::chrono::microseconds(round * 100));
  }
  receiver.Stop();
  sender.join();
  drain();
  const uint64_t accounted = delivered + receiver.ring().counts().overflows + receiver.kernel_drops();
  Assert(stops_early ? accounted <= kDatagramCount : accounted == kDatagramCount, "sent = delivered + counted");
}

}  // namespace
}  // namespace hotrail::fuzz

int main() {
  for (int round = 0; round < hotrail::fuzz::kRoundCount; round++) hotrail::fuzz::RunRound(round);
}
