#include "binding/addon.h"

static Napi::Object Init(Napi::Env env, Napi::Object exports) {
  exports["trie"] = hotrail::binding::ExportTrie(env);
  exports["lwes"] = hotrail::binding::ExportLwes(env);
  exports["udp"] = hotrail::binding::ExportUdp(env);
  exports["frames"] = hotrail::binding::ExportFrames(env);
  exports["json"] = hotrail::binding::ExportJson(env);
  return exports;
}

NODE_API_MODULE(hotrail, Init)
