#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "kernels/udp/ring.h"
#include "kernels/udp/socket.h"

namespace hotrail::udp {

// A dedicated thread that drains a socket into a ring, so that datagrams are not dropped while the event loop is
// blocked.
class Receiver {
 public:
  Receiver(std::unique_ptr<InboundSocket> socket, size_t ring_bytes) : socket_(std::move(socket)), ring_(ring_bytes) {}
  ~Receiver() { Stop(); }

  // `wake` is called on the receiver thread when records arrive after the reader has emptied the ring.
  void Start(std::function<void()> wake);
  // Drains the socket into the ring and closes it. `wake` is never called afterwards.
  void Stop();

  void LeavePortGroup() {
    if (socket_) socket_->LeavePortGroup();
  }

  // Allows a longer linger time under load, for larger batches, if the socket buffer is large enough.
  void set_extended_linger(bool is_enabled) { has_extended_linger_ = is_enabled; }

  Ring& ring() { return ring_; }
  uint64_t kernel_drops() const { return socket_ ? socket_->drops() : final_drops_; }

 private:
  struct DrainResult {
    size_t count = 0;
    size_t bytes = 0;
    bool must_wake = false;
  };

  // Moves received datagrams to the ring until the socket is empty or at least `max_count` have been moved.
  DrainResult Drain(size_t max_count);
  void Run(const std::function<void()>& wake);

  std::unique_ptr<InboundSocket> socket_;
  Ring ring_;
  std::thread thread_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_extended_linger_ = false;
  uint64_t final_drops_ = 0;
};

}  // namespace hotrail::udp
