#include <memory>

#include "binding/addon.h"
#include "binding/arguments.h"
#include "binding/lwes_selector.h"
#include "kernels/lwes/event_index.h"
#include "kernels/lwes/json.h"
#include "kernels/lwes/text.h"

namespace hotrail::binding {
namespace {

// Indexes into the table that src/engine/kernels/lwes.ts defines.
enum TableField : size_t { kEpoch, kName, kErrorOffset, kKeyChanges, kAttributes };
constexpr int32_t kOneByteText = 1 << 30;

// C++ owns the table's memory, so detaching its ArrayBuffer cannot leave a dangling pointer.
struct Indexer {
  lwes::EventIndex index;
  // Separate from `index`, whose symbols JavaScript caches.
  lwes::EventIndex json_index;
  int32_t table[kAttributes + 2 * lwes::kMaxAttributes] = {};

  template <bool kFlagOneByteText>
  void FillTable(const uint8_t* start) {
    table[kEpoch] = index.symbols().epoch();
    table[kName] = index.name();
    int32_t* field = table + kAttributes;
    uint32_t differences = 0;
    for (const auto& [value, key, type] : index.attributes()) {
      const bool is_one_byte = kFlagOneByteText && type == lwes::kString &&
                               (index.is_latin1() || lwes::IsAscii(lwes::ReadText(value, type)));
      differences |= *field ^ key;
      *field++ = key;
      *field++ = (value - 1 - start) | (is_one_byte ? kOneByteText : 0);
    }
    table[kKeyChanges] = static_cast<uint32_t>(table[kKeyChanges]) + (differences != 0);
  }
};

// Called once per event, so it uses Node-API directly: the node-addon-api wrappers would double the call overhead.
template <bool kFlagOneByteText>
napi_value IndexEvent(napi_env env, napi_callback_info info) try {
  napi_value arguments[3];
  size_t count = 3;
  void* data;
  napi_get_cb_info(env, info, &count, arguments, nullptr, &data);
  const auto bytes = GetElements<uint8_t>({env, arguments[0]}, "bytes");
  size_t start = 0;
  size_t end = bytes.size();
  if (count > 1) {
    end = ReadBoundedUint32({env, arguments[2]}, "end", end);
    start = ReadBoundedUint32({env, arguments[1]}, "start", end);
  }
  if (end - start > record::kMaxDatagramBytes)
    ThrowAboveMax(env, "end - start", end - start, record::kMaxDatagramBytes);

  Indexer& indexer = *static_cast<Indexer*>(data);
  if (indexer.index.symbols().is_full()) indexer.index.symbols().Clear();
  const int result = indexer.index.Read(bytes.data() + start, bytes.data() + end, bytes.data() + bytes.size());
  if (result < 0) {
    indexer.table[kErrorOffset] = indexer.index.error_offset();
  } else {
    indexer.FillTable<kFlagOneByteText>(bytes.data() + start);
  }
  napi_value number = nullptr;
  napi_create_int32(env, result, &number);
  return number;
} catch (const Napi::Error& error) {
  error.ThrowAsJavaScriptException();
  return nullptr;
}

// (record, target, offset, marksBigints)
napi_value WriteJson(napi_env env, napi_callback_info info) try {
  napi_value arguments[4];
  size_t count = 4;
  void* data;
  napi_get_cb_info(env, info, &count, arguments, nullptr, &data);
  const auto bytes = GetElements<uint8_t>({env, arguments[0]}, "record");
  const auto target = GetElements<uint8_t>({env, arguments[1]}, "target");
  const size_t offset = ReadBoundedUint32({env, arguments[2]}, "offset", target.size());
  const auto format = Napi::Boolean(env, arguments[3]).Value() ? lwes::Format::kBigint : lwes::Format::kPlain;
  if (HasOverlap(bytes, target)) throw Napi::TypeError::New(env, "target must not overlap record");
  const ptrdiff_t size =
      lwes::WriteRecordJson(bytes, target.subspan(offset), static_cast<Indexer*>(data)->json_index, format);
  return Napi::Number::New(env, size < 0 ? size : static_cast<ptrdiff_t>(offset) + size);
} catch (const Napi::Error& error) {
  error.ThrowAsJavaScriptException();
  return nullptr;
} catch (const std::exception& error) {
  Napi::RangeError::New(env, error.what()).ThrowAsJavaScriptException();
  return nullptr;
}

}  // namespace

Napi::Object ExportLwes(Napi::Env env) {
  const auto indexer = std::make_shared<Indexer>();
  const auto create_function = [&](const char* name, napi_callback callback) {
    napi_value value;
    if (napi_create_function(env, name, NAPI_AUTO_LENGTH, callback, indexer.get(), &value) != napi_ok) {
      throw Napi::Error::New(env);
    }
    Napi::Object(env, value).AddFinalizer([indexer](Napi::Env, Indexer*) {}, indexer.get());
    return value;
  };
  Napi::Object exports = Napi::Object::New(env);
  exports["table"] = Napi::ArrayBuffer::New(env, indexer->table, sizeof indexer->table, [indexer](Napi::Env, void*) {});
  exports["validate"] = create_function("validate", IndexEvent<false>);
  exports["index"] = create_function("index", IndexEvent<true>);
  exports["writeJson"] = create_function("writeJson", WriteJson);
  exports["Selector"] = DefineSelector(env);
  return exports;
}

}  // namespace hotrail::binding
