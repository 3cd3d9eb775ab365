#include "kernels/json.h"

#include "binding/addon.h"
#include "binding/arguments.h"

namespace hotrail::binding {
namespace {

Napi::Value Scan(const Napi::CallbackInfo& info) {
  const auto bytes = GetElements<uint8_t>(info[0], "bytes");
  if (bytes.size() > INT32_MAX) ThrowAboveMax(info.Env(), "bytes.length", bytes.size(), INT32_MAX);
  const uint32_t start = ReadBoundedUint32(info[1], "start", bytes.size());
  const uint32_t max_depth = ReadBoundedUint32(info[2], "maxDepth", json::kMaxDepth);
  const auto names = GetElements<uint8_t>(info[3], "names");
  const auto result = GetElements<int32_t>(info[4], "result");
  if (result.empty()) ThrowBelowMin(info.Env(), "result.length", 0, 1);
  return Napi::Number::New(info.Env(), json::Scan(bytes, start, max_depth, names, result));
}

}  // namespace

Napi::Object ExportJson(Napi::Env env) {
  auto exports = Napi::Object::New(env);
  exports["scan"] = Napi::Function::New<Scan>(env, "scan");
  return exports;
}

}  // namespace hotrail::binding
