#pragma once

#include <napi.h>

// The Node-API bindings. Each kernel exports one object that owns its state, so worker threads share no state.
namespace hotrail::binding {

Napi::Object ExportTrie(Napi::Env env);
Napi::Object ExportLwes(Napi::Env env);
Napi::Object ExportUdp(Napi::Env env);
Napi::Object ExportFrames(Napi::Env env);
Napi::Object ExportJson(Napi::Env env);

}  // namespace hotrail::binding
