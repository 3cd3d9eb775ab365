#include "kernels/udp/receiver.h"

#include <algorithm>
#include <chrono>

namespace hotrail::udp {
namespace {

using Clock = std::chrono::steady_clock;

// Under load, the thread sleeps this long between reads, because a wakeup per datagram costs more than processing it.
constexpr std::chrono::microseconds kLinger{190};
// A datagram that arrives within this time after a burst is treated as the start of another burst.
constexpr std::chrono::milliseconds kMaxBurstGap{2};
constexpr size_t kBurstDatagrams = 8;
// If one drain reaches either limit, the thread skips the sleep, which could overflow a default socket buffer.
constexpr size_t kOverloadDatagrams = 128;
constexpr size_t kOverloadBytes = 128 * 1024;
// Extended linger multiplies kLinger by the ratio of the socket buffer size to kDefaultBufferBytes, up to this factor.
constexpr size_t kMaxLingerFactor = 5;
constexpr size_t kDefaultBufferBytes = 416 * 1024;
// Enough reads to empty any socket buffer, while bounding Stop() under continuous traffic.
constexpr int kMaxFinalReads = 1000;

}  // namespace

void Receiver::Start(std::function<void()> wake) {
  thread_ = std::thread([this, wake = std::move(wake)] { Run(wake); });
}

void Receiver::Stop() {
  if (!socket_) return;
  is_stopping_ = true;
  socket_->Interrupt();
  if (thread_.joinable()) thread_.join();
  for (int read = 0; read < kMaxFinalReads; read++) {
    const auto datagrams = socket_->Receive();
    if (datagrams.empty()) break;
    ring_.Push(datagrams);
  }
  final_drops_ = socket_->drops();
  socket_.reset();
}

Receiver::DrainResult Receiver::Drain(size_t max_count) {
  DrainResult result;
  std::span<const Datagram> datagrams;
  do {
    datagrams = socket_->Receive();
    if (!datagrams.empty()) result.must_wake |= ring_.Push(datagrams);
    result.count += datagrams.size();
    for (const Datagram& datagram : datagrams) result.bytes += datagram.bytes.size();
  } while (datagrams.size() == InboundSocket::kMaxPerReceive && result.count < max_count);
  return result;
}

// Between drains the thread blocks in Wait(), sleeps for the linger time, or does both. Isolated datagrams need only
// Wait(), and steady load only the sleep. Bursts need both: a sleep directly after a burst would collect nothing, and a
// read directly after Wait() would return only the start of the next burst.
void Receiver::Run(const std::function<void()>& wake) {
  socket_->ConfigureThread();
  const size_t max_linger_factor =
      std::clamp<size_t>(socket_->buffer_bytes() / kDefaultBufferBytes, 1, kMaxLingerFactor);
  Clock::time_point last_arrival, last_burst;
  bool is_bursty = false;
  while (!is_stopping_) {
    const size_t linger_factor = has_extended_linger_ ? max_linger_factor : 1;
    const auto [count, bytes, must_wake] = Drain(linger_factor * kOverloadDatagrams);
    if (must_wake) wake();

    const Clock::time_point now = Clock::now();
    const bool is_under_load = count > 1 || (count == 1 && now - last_arrival < linger_factor * kLinger);
    if (count > 0) last_arrival = now;
    if (count > 0) last_burst = count >= kBurstDatagrams ? now : Clock::time_point();
    if (count >= linger_factor * kOverloadDatagrams || bytes >= linger_factor * kOverloadBytes) continue;
    if (is_bursty || !is_under_load) {
      socket_->Wait();
      const Clock::duration gap = Clock::now() - last_burst;
      is_bursty = gap > linger_factor * kLinger && gap < kMaxBurstGap;
      if (gap >= kMaxBurstGap) continue;
    }
    std::this_thread::sleep_for(linger_factor * kLinger);
  }
}

}  // namespace hotrail::udp
