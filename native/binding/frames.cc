#include "kernels/frames.h"

#include "binding/addon.h"
#include "binding/arguments.h"

namespace hotrail::binding {
namespace {

Napi::Value Split(const Napi::CallbackInfo& info) {
  const auto frame = GetElements<uint8_t>(info[0], "frame");
  const auto cache = GetElements<uint8_t>(info[1], "cache");
  const auto slots = GetElements<int32_t>(info[2], "slots");
  constexpr size_t kCacheBytes = frames::kNameSlotCount * frames::kNameSlotBytes;
  if (cache.size() < kCacheBytes) ThrowBelowMin(info.Env(), "cache.length", cache.size(), kCacheBytes);
  const size_t min_slot_count = frame.size() / frames::kEnvelopeHeaderBytes + 1;
  if (slots.size() < min_slot_count) ThrowBelowMin(info.Env(), "slots.length", slots.size(), min_slot_count);
  return Napi::Number::New(info.Env(), frames::Split(frame, cache, slots));
}

}  // namespace

Napi::Object ExportFrames(Napi::Env env) {
  auto exports = Napi::Object::New(env);
  exports["split"] = Napi::Function::New<Split>(env, "split");
  return exports;
}

}  // namespace hotrail::binding
