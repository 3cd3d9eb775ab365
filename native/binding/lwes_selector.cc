#include "binding/lwes_selector.h"

#include "binding/arguments.h"
#include "kernels/lwes/selector.h"

namespace hotrail::binding {
namespace {

template <typename Visit>
void ForEach(const Napi::Value& value, Visit visit) {
  const auto array = value.As<Napi::Array>();
  for (uint32_t index = 0, length = array.Length(); index < length; index++) visit(array.Get(index));
}

std::string ReadString(const Napi::Value& value) { return value.As<Napi::String>(); }

std::optional<lwes::Dfa> ReadDfa(const Napi::Value& value) {
  if (value.IsUndefined()) return std::nullopt;
  const auto dfa = value.As<Napi::Object>();
  // A getter could detach an array, so every property is read before any array's memory.
  const Napi::Value classes = dfa["classes"], next = dfa["next"], accepting = dfa["accepting"];
  const uint32_t class_count = ReadBoundedUint32(dfa["classCount"], "classCount", 256);
  return lwes::Dfa(GetElements<uint8_t>(classes, "classes"), class_count, GetElements<uint16_t>(next, "next"),
                   GetElements<uint8_t>(accepting, "accepting"));
}

class SelectorWrap : public Napi::ObjectWrap<SelectorWrap> {
 public:
  using ObjectWrap::ObjectWrap;

  // (id, [name, keys][], filters, format)
  void Add(const Napi::CallbackInfo& info) {
    lwes::SelectionSpec spec;
    ForEach(info[1], [&](const Napi::Value& entry) {
      const auto pair = entry.As<Napi::Object>();
      auto& keys = spec.requests[ReadString(pair[0u])];
      ForEach(pair[1u], [&](const Napi::Value& key) { keys.push_back(ReadString(key)); });
    });
    ForEach(info[2], [&](const Napi::Value& entry) {
      const auto filter = entry.As<Napi::Object>();
      spec.filters.push_back({ReadDfa(filter["name"]), ReadString(filter["attribute"]), ReadDfa(filter["value"])});
    });
    spec.format =
        static_cast<lwes::Format>(ReadBoundedUint32(info[3], "format", static_cast<size_t>(lwes::Format::kLines)));
    selector_.Add(ReadId(info), std::move(spec));
  }

  void Remove(const Napi::CallbackInfo& info) { selector_.Remove(ReadId(info)); }

  // (batch, length, report, updates)
  Napi::Value Run(const Napi::CallbackInfo& info) {
    const auto batch = GetElements<uint8_t>(info[0], "batch");
    const size_t length = ReadBoundedUint32(info[1], "length", batch.size());
    const auto report = GetElements<int32_t>(info[2], "report"), updates = GetElements<int32_t>(info[3], "updates");
    if (HasOverlap(batch, report)) throw Napi::TypeError::New(info.Env(), "report must not overlap batch");
    return Napi::Number::New(info.Env(), selector_.Run(batch.first(length), report, updates));
  }

  // (id, count)
  Napi::Value MeasureEvents(const Napi::CallbackInfo& info) {
    return Napi::Number::New(
        info.Env(), selector_.GetQueue(ReadId(info)).MeasureEvents(ReadBoundedUint32(info[1], "count", INT32_MAX)));
  }

  // (id, count, target, offset)
  Napi::Value TakeEvents(const Napi::CallbackInfo& info) {
    lwes::EventQueue& queue = selector_.GetQueue(ReadId(info));
    const auto target = GetElements<uint8_t>(info[2], "target");
    queue.TakeEvents(ReadBoundedUint32(info[1], "count", INT32_MAX),
                     target.subspan(ReadBoundedUint32(info[3], "offset", target.size())));
    return Napi::Number::New(info.Env(), queue.byte_length());
  }

 private:
  static int32_t ReadId(const Napi::CallbackInfo& info) { return ReadBoundedUint32(info[0], "id", INT32_MAX); }

  lwes::Selector selector_;
};

}  // namespace

Napi::Function DefineSelector(Napi::Env env) {
  return SelectorWrap::DefineClass(env, "Selector",
                                   {
                                       SelectorWrap::InstanceMethod<&SelectorWrap::Add>("add"),
                                       SelectorWrap::InstanceMethod<&SelectorWrap::Remove>("remove"),
                                       SelectorWrap::InstanceMethod<&SelectorWrap::Run>("run"),
                                       SelectorWrap::InstanceMethod<&SelectorWrap::MeasureEvents>("measureEvents"),
                                       SelectorWrap::InstanceMethod<&SelectorWrap::TakeEvents>("takeEvents"),
                                   });
}

}  // namespace hotrail::binding
