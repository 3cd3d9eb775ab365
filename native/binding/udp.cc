#include <system_error>

#include "binding/addon.h"
#include "binding/arguments.h"
#include "kernels/udp/receiver.h"

namespace hotrail::binding {
namespace {

// Converts a std::system_error to a JavaScript error with `errno` and `syscall`.
template <typename Call>
auto CallWithErrno(Napi::Env env, Call call) {
  try {
    return call();
  } catch (const std::system_error& failure) {
    const std::string_view what = failure.what();
    Napi::Error error = Napi::Error::New(env, failure.what());
    error.Set("errno", Napi::Number::New(env, -failure.code().value()));
    error.Set("syscall", std::string(what.substr(0, what.find(':'))));
    throw error;
  }
}

// The first three arguments of both constructors: ip, port, interface.
udp::Endpoint ReadEndpoint(const Napi::CallbackInfo& info) {
  return {info[0].As<Napi::String>(), static_cast<uint16_t>(ReadBoundedUint32(info[1], "port", UINT16_MAX)),
          info[2].As<Napi::String>()};
}

class ReceiverWrap : public Napi::ObjectWrap<ReceiverWrap> {
 public:
  // (ip, port, interface, bindMode, socketBufferBytes, ringBytes, onReadable)
  explicit ReceiverWrap(const Napi::CallbackInfo& info) : ObjectWrap(info) {
    const Napi::Env env = info.Env();
    const size_t ring_bytes = ReadBoundedUint32(info[5], "ringBytes", UINT32_MAX);
    if (!info[6].IsFunction()) throw Napi::TypeError::New(env, "onReadable must be a function");
    const auto mode = static_cast<udp::BindMode>(
        ReadBoundedUint32(info[3], "bindMode", static_cast<size_t>(udp::BindMode::kMulticast)));
    auto socket = CallWithErrno(env, [&] {
      return udp::InboundSocket::Open(ReadEndpoint(info), mode,
                                      ReadBoundedUint32(info[4], "socketBufferBytes", INT32_MAX));
    });
    port_ = socket->port();
    socket_buffer_bytes_ = socket->buffer_bytes();
    shared_ = std::make_shared<SharedState>(std::move(socket), ring_bytes);
    // The finalizer also runs when a worker is terminated, and must join the thread before the notifier is freed.
    shared_->notifier = Notifier::New(env, info[6].As<Napi::Function>(), "hotrail:udp", 0, 1, nullptr,
                                      [shared = shared_](Napi::Env, void*, std::nullptr_t*) {
                                        shared->receiver.Stop();
                                        shared->is_open = false;
                                      });
    try {
      CallWithErrno(env,
                    [&] { shared_->receiver.Start([notifier = shared_->notifier] { notifier.NonBlockingCall(); }); });
    } catch (...) {
      Stop(info);
      throw;
    }
  }

  Napi::Value GetPort(const Napi::CallbackInfo& info) { return Napi::Number::New(info.Env(), port_); }

  Napi::Value GetSocketBufferBytes(const Napi::CallbackInfo& info) {
    return Napi::Number::New(info.Env(), socket_buffer_bytes_);
  }

  // Returns 2 * the bytes read, plus 1 if more records are queued.
  Napi::Value Read(const Napi::CallbackInfo& info) {
    const auto batch = GetElements<uint8_t>(info[0], "batch");
    if (batch.size() < record::kBatchBytes)
      ThrowBelowMin(info.Env(), "batch.length", batch.size(), record::kBatchBytes);
    const auto [length, has_more] = shared_->receiver.ring().Pop(batch.first<record::kBatchBytes>());
    return Napi::Number::New(info.Env(), 2 * length + has_more);
  }

  // Writes three counts to a Float64Array: received datagrams, ring overflows and kernel drops.
  void ReadCounters(const Napi::CallbackInfo& info) {
    const auto values = GetElements<double>(info[0], "values");
    if (values.size() < 3) ThrowBelowMin(info.Env(), "values.length", values.size(), 3);
    const udp::Ring::Counts counts = shared_->receiver.ring().counts();
    values[0] = counts.received;
    values[1] = counts.overflows;
    values[2] = shared_->receiver.kernel_drops();
  }

  void SetExtendedLinger(const Napi::CallbackInfo& info) {
    shared_->receiver.set_extended_linger(info[0].As<Napi::Boolean>());
  }

  void LeavePortGroup(const Napi::CallbackInfo&) { shared_->receiver.LeavePortGroup(); }

  void Stop(const Napi::CallbackInfo&) {
    shared_->receiver.Stop();
    if (std::exchange(shared_->is_open, false)) shared_->notifier.Release();
  }

 private:
  // An exception that `onReadable` throws is left pending, for Node to report as uncaught.
  static void CallOnReadable(Napi::Env env, Napi::Function callback, std::nullptr_t*, void*) {
    if (env != nullptr) napi_call_function(env, callback, callback, 0, nullptr, nullptr);
  }

  using Notifier = Napi::TypedThreadSafeFunction<std::nullptr_t, void, CallOnReadable>;

  // Shared with the notifier's finalizer, which may run before or after this object's destructor.
  struct SharedState {
    SharedState(std::unique_ptr<udp::InboundSocket> socket, size_t ring_bytes)
        : receiver(std::move(socket), ring_bytes) {}

    udp::Receiver receiver;
    Notifier notifier;
    bool is_open = true;
  };

  std::shared_ptr<SharedState> shared_;
  uint16_t port_ = 0;
  size_t socket_buffer_bytes_ = 0;
};

class SenderWrap : public Napi::ObjectWrap<SenderWrap> {
 public:
  // (ip, port, interface, ttl)
  explicit SenderWrap(const Napi::CallbackInfo& info)
      : ObjectWrap(info), socket_(CallWithErrno(info.Env(), [&] {
          return udp::OutboundSocket::Open(ReadEndpoint(info), ReadBoundedUint32(info[3], "ttl", UINT8_MAX));
        })) {}

  // (batch, offset). Returns the offset of the first unsent record.
  Napi::Value Send(const Napi::CallbackInfo& info) {
    if (!socket_) throw Napi::Error::New(info.Env(), "The socket is closed");
    const auto batch = GetElements<uint8_t>(info[0], "batch");
    const size_t offset = ReadBoundedUint32(info[1], "offset", batch.size());
    return Napi::Number::New(info.Env(),
                             offset + CallWithErrno(info.Env(), [&] { return socket_->Send(batch.subspan(offset)); }));
  }

  void Close(const Napi::CallbackInfo&) { socket_.reset(); }

 private:
  std::unique_ptr<udp::OutboundSocket> socket_;
};

}  // namespace

Napi::Object ExportUdp(Napi::Env env) {
  Napi::Object exports = Napi::Object::New(env);
  exports["isSupported"] = udp::kSupported;
  exports["Receiver"] = ReceiverWrap::DefineClass(
      env, "Receiver",
      {
          ReceiverWrap::InstanceMethod<&ReceiverWrap::GetPort>("getPort"),
          ReceiverWrap::InstanceMethod<&ReceiverWrap::GetSocketBufferBytes>("getSocketBufferBytes"),
          ReceiverWrap::InstanceMethod<&ReceiverWrap::Read>("read"),
          ReceiverWrap::InstanceMethod<&ReceiverWrap::ReadCounters>("readCounters"),
          ReceiverWrap::InstanceMethod<&ReceiverWrap::SetExtendedLinger>("setExtendedLinger"),
          ReceiverWrap::InstanceMethod<&ReceiverWrap::LeavePortGroup>("leavePortGroup"),
          ReceiverWrap::InstanceMethod<&ReceiverWrap::Stop>("stop"),
      });
  exports["Sender"] = SenderWrap::DefineClass(env, "Sender",
                                              {
                                                  SenderWrap::InstanceMethod<&SenderWrap::Send>("send"),
                                                  SenderWrap::InstanceMethod<&SenderWrap::Close>("close"),
                                              });
  return exports;
}

}  // namespace hotrail::binding
