#pragma once

#include <napi.h>

namespace hotrail::binding {

Napi::Function DefineSelector(Napi::Env env);

}  // namespace hotrail::binding
