#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "kernels/udp/ring.h"

// The interface to all system calls of the UDP kernel. Only Linux is implemented; elsewhere kSupported is false, and
// the engine uses node:dgram.
namespace hotrail::udp {

#ifdef __linux__
inline constexpr bool kSupported = true;
#else
inline constexpr bool kSupported = false;
#endif

struct Endpoint {
  std::string ip;
  uint16_t port;
  std::string interface_name;  // An address for IPv4, a name for IPv6, or empty.
};

enum class BindMode {
  kExclusive,
  kReusePort,  // The kernel distributes senders among the sockets that bind the port in this mode.
  kMulticast,  // Every socket that joins the group receives each datagram.
};

// The factories and Send throw std::system_error.
class InboundSocket {
 public:
  static constexpr size_t kMaxPerReceive = 64;

  static std::unique_ptr<InboundSocket> Open(const Endpoint& endpoint, BindMode mode, int buffer_bytes);
  virtual ~InboundSocket() = default;

  virtual uint16_t port() const = 0;
  virtual uint64_t drops() const = 0;
  // The receive buffer size that the system granted, which may be far below the requested size.
  virtual size_t buffer_bytes() const = 0;
  // Configures the calling thread for low wakeup latency.
  virtual void ConfigureThread() = 0;
  // Blocks until a datagram arrives or Interrupt has been called.
  virtual void Wait() = 0;
  virtual void Interrupt() = 0;
  // Makes the kernel pass new datagrams to the other sockets on the port. Queued datagrams remain readable.
  virtual void LeavePortGroup() = 0;
  // Returns the available datagrams without blocking. The next call overwrites them.
  virtual std::span<const Datagram> Receive() = 0;
};

class OutboundSocket {
 public:
  static std::unique_ptr<OutboundSocket> Open(const Endpoint& endpoint, int ttl);
  virtual ~OutboundSocket() = default;

  // Sends the datagram of each record until the send buffer is full. Returns the number of bytes of `batch` consumed.
  virtual size_t Send(std::span<const uint8_t> batch) = 0;
};

}  // namespace hotrail::udp
