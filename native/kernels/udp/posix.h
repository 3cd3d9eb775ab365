#pragma once

#include <arpa/inet.h>
#include <net/if.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "kernels/udp/socket.h"

// POSIX helpers for the inbound and outbound sockets.
namespace hotrail::udp {

inline int CheckSyscall(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

class FileDescriptor {
 public:
  explicit FileDescriptor(int fd) : fd_(fd) {}
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor() { close(fd_); }

  int get() const { return fd_; }

  template <typename T>
  void SetOption(int level, int option, const T& value) const {
    CheckSyscall(setsockopt(fd_, level, option, &value, sizeof value), "setsockopt");
  }

  // For an option that Linux before 5.7 lacks, or reserves for privileged processes.
  template <typename T>
  void SetOptionIfSupported(int level, int option, const T& value) const {
    const int result = setsockopt(fd_, level, option, &value, sizeof value);
    if (errno != ENOPROTOOPT && errno != EPERM) CheckSyscall(result, "setsockopt");
  }

 private:
  const int fd_;
};

union Address {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;

  bool is_v4() const { return any.sa_family == AF_INET; }
  bool is_loopback() const {
    return is_v4() ? ntohl(v4.sin_addr.s_addr) >> 24 == 127 : IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr);
  }
  // The four octets of an IPv4 or IPv4-mapped address, in network order. Null for any other address.
  const uint8_t* ipv4_octets() const {
    if (is_v4()) return reinterpret_cast<const uint8_t*>(&v4.sin_addr);
    return IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr) ? v6.sin6_addr.s6_addr + 12 : nullptr;
  }
  socklen_t size() const { return is_v4() ? sizeof v4 : sizeof v6; }
  uint16_t port() const { return ntohs(is_v4() ? v4.sin_port : v6.sin6_port); }
};

inline in_addr ParseInterfaceAddress(const Endpoint& endpoint) {
  in_addr address{INADDR_ANY};
  if (!endpoint.interface_name.empty() && inet_pton(AF_INET, endpoint.interface_name.c_str(), &address) != 1) {
    throw std::system_error(EINVAL, std::generic_category(), "inet_pton");
  }
  return address;
}

inline Address ParseAddress(const Endpoint& endpoint) {
  Address address;
  std::memset(&address, 0, sizeof address);
  if (inet_pton(AF_INET, endpoint.ip.c_str(), &address.v4.sin_addr) == 1) {
    address.v4.sin_family = AF_INET;
    address.v4.sin_port = htons(endpoint.port);
    return address;
  }
  if (inet_pton(AF_INET6, endpoint.ip.c_str(), &address.v6.sin6_addr) != 1) {
    throw std::system_error(EINVAL, std::generic_category(), "inet_pton");
  }
  address.v6.sin6_family = AF_INET6;
  address.v6.sin6_port = htons(endpoint.port);
  if (!endpoint.interface_name.empty()) {
    address.v6.sin6_scope_id = if_nametoindex(endpoint.interface_name.c_str());
    if (address.v6.sin6_scope_id == 0) throw std::system_error(ENODEV, std::generic_category(), "if_nametoindex");
  }
  return address;
}

inline int OpenSocket(const Address& address) {
  return CheckSyscall(socket(address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket");
}

}  // namespace hotrail::udp
