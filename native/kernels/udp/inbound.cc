#include <system_error>

#include "kernels/udp/socket.h"

#ifdef __linux__

#include <linux/sock_diag.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <chrono>

#include "kernels/lwes/values.h"
#include "kernels/udp/posix.h"

namespace hotrail::udp {
namespace {

void WriteBigEndian(uint8_t* target, uint64_t value, int size) {
  for (int byte = size - 1; byte >= 0; byte--, value >>= 8) target[byte] = static_cast<uint8_t>(value);
}

class LinuxInbound final : public InboundSocket {
 public:
  LinuxInbound(const Endpoint& endpoint, BindMode mode, int buffer_bytes)
      : local_(ParseAddress(endpoint)),
        socket_(OpenSocket(local_)),
        interrupt_(CheckSyscall(eventfd(0, EFD_CLOEXEC), "eventfd")) {
    const bool multicast = mode == BindMode::kMulticast;
    socket_.SetOption(SOL_SOCKET, SO_RCVBUF, buffer_bytes);
    if (mode == BindMode::kReusePort) socket_.SetOption(SOL_SOCKET, SO_REUSEPORT, 1);
    if (multicast) socket_.SetOption(SOL_SOCKET, SO_REUSEADDR, 1);
    // Binding to a group excludes other groups and unicast. MULTICAST_ALL = 0 excludes other sockets' memberships.
    socket_.SetOption(IPPROTO_IP, IP_MULTICAST_ALL, 0);
    if (!local_.is_v4()) {
      socket_.SetOptionIfSupported(IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0);
      socket_.SetOption(IPPROTO_IPV6, IPV6_V6ONLY, int{!IN6_IS_ADDR_UNSPECIFIED(&local_.v6.sin6_addr)});
    }
    if (multicast && local_.is_v4()) {
      socket_.SetOption(IPPROTO_IP, IP_ADD_MEMBERSHIP, ip_mreq{local_.v4.sin_addr, ParseInterfaceAddress(endpoint)});
    } else if (multicast) {
      socket_.SetOption(IPPROTO_IPV6, IPV6_JOIN_GROUP, ipv6_mreq{local_.v6.sin6_addr, local_.v6.sin6_scope_id});
      BindToJoinedInterface();
    }
    CheckSyscall(bind(socket_.get(), &local_.any, local_.size()), "bind");
    socklen_t size = sizeof local_;
    CheckSyscall(getsockname(socket_.get(), &local_.any, &size), "getsockname");

    for (size_t index = 0; index < kMaxPerReceive; index++) {
      slots_[index] = {&staging_[index * kSlotBytes], record::kMaxDatagramBytes};
      messages_[index].msg_hdr.msg_name = &senders_[index];
      messages_[index].msg_hdr.msg_namelen = sizeof(Address);
      messages_[index].msg_hdr.msg_iov = &slots_[index];
      messages_[index].msg_hdr.msg_iovlen = 1;
    }
  }

  uint16_t port() const override { return local_.port(); }

  uint64_t drops() const override { return ReadMemoryInfo(SK_MEMINFO_DROPS); }
  size_t buffer_bytes() const override { return ReadMemoryInfo(SK_MEMINFO_RCVBUF); }

  // Unprivileged scheduler hints, so failures are ignored. Since Linux 6.12, a short time slice lets this thread
  // preempt a busy one immediately. Otherwise it waits several milliseconds, which overflows a default socket buffer.
  void ConfigureThread() override {
    prctl(PR_SET_NAME, "hotrail-udp");
    prctl(PR_SET_TIMERSLACK, 1000);
    if (sched_getscheduler(0) != SCHED_OTHER) return;
    struct {
      uint32_t size, policy;
      uint64_t flags;
      int32_t nice;
      uint32_t priority;
      uint64_t runtime, deadline, period;
    } attributes{sizeof attributes, SCHED_OTHER, 0, getpriority(PRIO_PROCESS, 0), 0, 200'000, 0, 0};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
  }

  void Wait() override {
    pollfd descriptors[] = {{socket_.get(), POLLIN, 0}, {interrupt_.get(), POLLIN, 0}};
    poll(descriptors, 2, -1);
  }

  void Interrupt() override { eventfd_write(interrupt_.get(), 1); }

  // A connected socket matches only its peer, which here is itself. After a failure it receives until it is closed.
  void LeavePortGroup() override { connect(socket_.get(), &local_.any, local_.size()); }

  std::span<const Datagram> Receive() override {
    // Read errors on an unconnected socket are transient, and the socket continues to receive.
    const int count = recvmmsg(socket_.get(), messages_, kMaxPerReceive, 0, nullptr);
    if (count <= 0) return {};
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    const uint64_t micros = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
    uint8_t header_template[record::kHeaderBytes] = {};
    WriteBigEndian(header_template + record::kTimeOffset, micros / 1000, 8);
    WriteBigEndian(header_template + record::kMicrosOffset, micros % 1000, 2);

    for (int index = 0; index < count; index++) {
      uint8_t* const header = datagrams_[index].header;
      const Address& sender = senders_[index];
      std::memcpy(header, header_template, sizeof header_template);
      WriteBigEndian(header, messages_[index].msg_len, 2);
      WriteBigEndian(header + record::kPortOffset, sender.port(), 2);
      if (const uint8_t* const octets = sender.ipv4_octets()) {
        header[record::kAddressTypeOffset] = lwes::kIpAddr;
        std::reverse_copy(octets, octets + 4, header + record::kAddressOffset);
      } else {
        header[record::kAddressTypeOffset] = lwes::kIpv6;
        std::memcpy(header + record::kAddressOffset, &sender.v6.sin6_addr, 16);
      }
      datagrams_[index].bytes = {&staging_[index * kSlotBytes], messages_[index].msg_len};
    }
    return {datagrams_, static_cast<size_t>(count)};
  }

 private:
  // Linux matches an IPv6 membership by group alone, so the socket would receive the group from every interface on
  // which any socket has joined it. The routing table may have chosen the interface, so each one is queried.
  void BindToJoinedInterface() const {
    const std::unique_ptr<struct if_nameindex[], void (*)(struct if_nameindex*)> interfaces(if_nameindex(),
                                                                                            if_freenameindex);
    // A sandbox may forbid listing interfaces, which must not prevent receiving.
    if (!interfaces) return;
    for (const auto* entry = interfaces.get(); entry->if_index != 0; entry++) {
      group_filter filter{};
      filter.gf_interface = entry->if_index;
      std::memcpy(&filter.gf_group, &local_.v6, sizeof local_.v6);
      socklen_t size = sizeof filter;
      const bool is_member = getsockopt(socket_.get(), IPPROTO_IPV6, MCAST_MSFILTER, &filter, &size) == 0;
      if (is_member) return socket_.SetOptionIfSupported(SOL_SOCKET, SO_BINDTOIFINDEX, entry->if_index);
    }
  }

  uint32_t ReadMemoryInfo(int field) const {
    uint32_t info[SK_MEMINFO_VARS] = {};
    socklen_t size = sizeof info;
    getsockopt(socket_.get(), SOL_SOCKET, SO_MEMINFO, info, &size);
    return info[field];
  }

  // Not a power of two, or every slot would compete for the same cache sets.
  static constexpr size_t kSlotBytes = 65536 + 448;

  Address local_;
  const FileDescriptor socket_;
  const FileDescriptor interrupt_;
  // Left uninitialised, so that only the pages in use take memory.
  const std::unique_ptr<uint8_t[]> staging_{new uint8_t[kMaxPerReceive * kSlotBytes]};
  mmsghdr messages_[kMaxPerReceive] = {};
  iovec slots_[kMaxPerReceive];
  Address senders_[kMaxPerReceive];
  Datagram datagrams_[kMaxPerReceive];
};

}  // namespace

std::unique_ptr<InboundSocket> InboundSocket::Open(const Endpoint& endpoint, BindMode mode, int buffer_bytes) {
  return std::make_unique<LinuxInbound>(endpoint, mode, buffer_bytes);
}

}  // namespace hotrail::udp

#else

namespace hotrail::udp {

std::unique_ptr<InboundSocket> InboundSocket::Open(const Endpoint&, BindMode, int) {
  throw std::system_error(std::make_error_code(std::errc::not_supported));
}

}  // namespace hotrail::udp

#endif
