#include <stdexcept>
#include <system_error>

#include "kernels/udp/socket.h"

#ifdef __linux__

#include <linux/sockios.h>
#include <linux/udp.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "kernels/udp/posix.h"

namespace hotrail::udp {
namespace {

// The maximum number of segments per message that Linux accepts.
constexpr size_t kMaxPerSend = 64;
constexpr size_t kMaxMessageBytes = 65'507;
// The send buffer holds many more datagrams when they are coalesced. Behind a traffic shaper they would overflow the
// interface queue, which drops silently, before the send buffer applied backpressure. Coalescing therefore stops above
// this backlog.
constexpr int kMaxBacklogBytes = 16 * 1024;

// Fills `datagrams` from the first kMaxPerSend records of `batch`, and returns the filled part.
std::span<iovec> GatherDatagrams(std::span<const uint8_t> batch, std::span<iovec, kMaxPerSend> datagrams) {
  size_t count = 0;
  for (; !batch.empty() && count < kMaxPerSend; count++) {
    const size_t length = record::GetLength(batch.data(), batch.data() + batch.size());
    if (length == 0) throw std::invalid_argument("batch ends with a truncated record");
    datagrams[count] = {const_cast<uint8_t*>(batch.data()) + record::kHeaderBytes, length - record::kHeaderBytes};
    batch = batch.subspan(length);
  }
  return datagrams.first(count);
}

// Returns how many leading datagrams fit in one segmented message: those of the first one's size, optionally followed
// by one shorter datagram.
size_t CountSegments(std::span<const iovec> datagrams) {
  const size_t size = datagrams[0].iov_len;
  if (size == 0) return 1;
  const size_t max_count = std::min(datagrams.size(), kMaxMessageBytes / size);
  size_t count = 1;
  while (count < max_count && datagrams[count].iov_len == size) count++;
  return count + (count < max_count && datagrams[count].iov_len < size && datagrams[count].iov_len > 0);
}

struct SegmentOption {
  alignas(cmsghdr) char bytes[CMSG_SPACE(sizeof(uint16_t))];

  void AttachTo(msghdr& message) {
    message.msg_control = bytes;
    message.msg_controllen = sizeof bytes;
    cmsghdr* const option = CMSG_FIRSTHDR(&message);
    option->cmsg_level = IPPROTO_UDP;
    option->cmsg_type = UDP_SEGMENT;
    option->cmsg_len = CMSG_LEN(sizeof(uint16_t));
    const uint16_t size = message.msg_iov->iov_len;
    std::memcpy(CMSG_DATA(option), &size, sizeof size);
  }
};

// Traversing the network stack dominates the cost of a datagram, so consecutive datagrams of equal size are coalesced
// into one message (UDP_SEGMENT). This is limited to loopback, because the queue of a physical link drops and reorders
// such messages more often. The socket stays unconnected: connecting would save about 8%, but would pin the source
// address across route changes.
class LinuxOutbound final : public OutboundSocket {
 public:
  LinuxOutbound(const Endpoint& endpoint, int ttl) : target_(ParseAddress(endpoint)), socket_(OpenSocket(target_)) {
    if (target_.is_v4()) {
      socket_.SetOption(IPPROTO_IP, IP_MULTICAST_TTL, ttl);
      socket_.SetOption(IPPROTO_IP, IP_MULTICAST_IF, ParseInterfaceAddress(endpoint));
    } else {
      socket_.SetOption(IPPROTO_IPV6, IPV6_MULTICAST_HOPS, ttl);
      socket_.SetOption(IPPROTO_IPV6, IPV6_MULTICAST_IF, target_.v6.sin6_scope_id);
    }
    // Before Linux 4.18 the option on a message would be ignored, and its datagrams would arrive as one.
    const int off = 0;
    if (!target_.is_loopback() || setsockopt(socket_.get(), IPPROTO_UDP, UDP_SEGMENT, &off, sizeof off) < 0)
      max_segment_bytes_ = 0;
  }

  size_t Send(std::span<const uint8_t> batch) override {
    size_t sent_bytes = 0;
    while (sent_bytes < batch.size()) {
      const int sent =
          sendmmsg(socket_.get(), messages_, BuildMessages(GatherDatagrams(batch.subspan(sent_bytes), datagrams_)), 0);
      if (sent < 0 && (errno == EAGAIN || errno == ENOBUFS || errno == EINTR)) break;
      if (sent < 0 && messages_[0].msg_hdr.msg_iovlen > 1 && (errno == EINVAL || errno == EMSGSIZE || errno == EIO)) {
        // The route does not support this segment size, or segmentation at all. Nothing was sent.
        max_segment_bytes_ = datagrams_[0].iov_len / 2;
        continue;
      }
      const msghdr& message = messages_[CheckSyscall(sent, "send") - 1].msg_hdr;
      const iovec& last = message.msg_iov[message.msg_iovlen - 1];
      sent_bytes = static_cast<const uint8_t*>(last.iov_base) + last.iov_len - batch.data();
    }
    return sent_bytes;
  }

 private:
  bool IsCongested() const {
    int backlog = 0;
    return ioctl(socket_.get(), SIOCOUTQ, &backlog) < 0 || backlog > kMaxBacklogBytes;
  }

  // Fills messages_, and returns the message count.
  size_t BuildMessages(std::span<iovec> datagrams) {
    const bool can_coalesce = datagrams.size() > 1 && !IsCongested();
    size_t count = 0;
    for (; !datagrams.empty(); count++) {
      const size_t segment_count =
          can_coalesce && datagrams[0].iov_len <= max_segment_bytes_ ? CountSegments(datagrams) : 1;
      msghdr& message = messages_[count].msg_hdr = {};
      message.msg_name = &target_;
      message.msg_namelen = target_.size();
      message.msg_iov = datagrams.data();
      message.msg_iovlen = segment_count;
      if (segment_count > 1) options_[count].AttachTo(message);
      datagrams = datagrams.subspan(segment_count);
    }
    return count;
  }

  Address target_;
  const FileDescriptor socket_;
  size_t max_segment_bytes_ = kMaxMessageBytes / 2;
  iovec datagrams_[kMaxPerSend];
  mmsghdr messages_[kMaxPerSend];
  SegmentOption options_[kMaxPerSend] = {};
};

}  // namespace

std::unique_ptr<OutboundSocket> OutboundSocket::Open(const Endpoint& endpoint, int ttl) {
  return std::make_unique<LinuxOutbound>(endpoint, ttl);
}

}  // namespace hotrail::udp

#else

namespace hotrail::udp {

std::unique_ptr<OutboundSocket> OutboundSocket::Open(const Endpoint&, int) {
  throw std::system_error(std::make_error_code(std::errc::not_supported));
}

}  // namespace hotrail::udp

#endif
