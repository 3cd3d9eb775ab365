#include "kernels/trie/trie.h"

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

#include "binding/addon.h"
#include "binding/arguments.h"
#include "kernels/trie/text_hash.h"

namespace hotrail::binding {
namespace {

using trie::PaddedUtf16;
using trie::Trie;

constexpr size_t kMaxTextLength = 1 << 24;
// A trie's size is reported to the garbage collector in steps of this many bytes, so that unreachable tries are freed
// promptly.
constexpr int64_t kReportStepBytes = 1 << 16;

// Converting an argument or a return value costs about as much as a match, so integers are passed in shared memory.
struct ResultBuffer {
  int32_t trie_index;
  int32_t result;
  int32_t hash;
  int32_t matches[1021];
};

struct Entry {
  std::unique_ptr<Trie> trie;
  int64_t reported_bytes = 0;
};

struct State {
  ResultBuffer result_buffer{};
  std::vector<Entry> entries;
  std::vector<size_t> free_indexes;
  std::vector<char16_t> text = std::vector<char16_t>(2048);

  Entry& GetSelectedEntry() {
    const auto index = static_cast<uint32_t>(result_buffer.trie_index);
    if (index >= entries.size() || !entries[index].trie) {
      throw std::invalid_argument("No trie has index " + std::to_string(index));
    }
    return entries[index];
  }

  PaddedUtf16 ReadText(napi_env env, napi_value value) {
    size_t length = 0;
    const size_t capacity = text.size() - trie::kScanBlock;
    if (napi_get_value_string_utf16(env, value, text.data(), capacity, &length) != napi_ok) {
      throw std::invalid_argument("The pattern or address must be a string");
    }
    // Truncated text longer than kMaxTextLength needs no retry: every trie rejects it.
    if (length + 1 < capacity || length > kMaxTextLength) return {text.data(), length};
    text.resize(text.size() * 2);
    return ReadText(env, value);
  }
};

void ReportExternalMemory(napi_env env, Entry& entry, int64_t bytes) {
  int64_t total;
  napi_adjust_external_memory(env, bytes - std::exchange(entry.reported_bytes, bytes), &total);
}

void ReportGrowth(napi_env env, Entry& entry) {
  const auto bytes = static_cast<int64_t>(entry.trie->bytes());
  if (std::abs(bytes - entry.reported_bytes) >= kReportStepBytes) ReportExternalMemory(env, entry, bytes);
}

template <int32_t (Trie::*kMethod)(PaddedUtf16)>
int32_t CallPatternMethod(napi_env env, State& state, napi_value pattern) {
  Entry& entry = state.GetSelectedEntry();
  const int32_t id = (*entry.trie.*kMethod)(state.ReadText(env, pattern));
  ReportGrowth(env, entry);
  return id;
}

int32_t Match(napi_env env, State& state, napi_value address) {
  Trie& trie = *state.GetSelectedEntry().trie;
  const PaddedUtf16 text = state.ReadText(env, address);
  const int32_t hash = trie::HashText(text);
  const int32_t count = trie.Match(text);
  state.result_buffer.hash = hash;
  if (count > 0 && count <= std::ssize(state.result_buffer.matches))
    std::ranges::copy(trie.matches(), state.result_buffer.matches);
  return count;
}

int32_t Hash(napi_env env, State& state, napi_value text) {
  return state.result_buffer.hash = trie::HashText(state.ReadText(env, text));
}

int32_t CopyMatches(napi_env env, State& state, napi_value array) {
  const auto target = GetElements<int32_t>({env, array}, "target");
  const auto matches = state.GetSelectedEntry().trie->matches();
  if (matches.size() > target.size()) ThrowBelowMin(env, "target.length", target.size(), matches.size());
  std::ranges::copy(matches, target.begin());
  return matches.size();
}

int32_t Clear(napi_env env, State& state, napi_value) {
  state.GetSelectedEntry().trie->Clear();
  ReportGrowth(env, state.GetSelectedEntry());
  return 0;
}

int32_t CountNodes(napi_env, State& state, napi_value) { return state.GetSelectedEntry().trie->node_count(); }
int32_t CountSymbols(napi_env, State& state, napi_value) { return state.GetSelectedEntry().trie->symbol_count(); }

// Uses Node-API directly, because Napi::CallbackInfo fetches data that these calls do not need.
template <int32_t (*kOperation)(napi_env, State&, napi_value)>
napi_value Call(napi_env env, napi_callback_info info) {
  size_t count = 1;
  napi_value argument;
  void* data;
  if (napi_get_cb_info(env, info, &count, &argument, nullptr, &data) != napi_ok) return nullptr;
  auto& state = *static_cast<State*>(data);
  try {
    state.result_buffer.result = kOperation(env, state, argument);
  } catch (const std::exception& error) {
    napi_throw_error(env, nullptr, error.what());
  }
  return nullptr;
}

trie::Options ReadOptions(const Napi::Object& options) {
  const auto text = [&](const char* name) { return options.Get(name).As<Napi::String>().Utf8Value(); };
  const auto flag = [&](const char* name) { return options.Get(name).As<Napi::Boolean>().Value(); };
  const auto limit = [&](const char* name) { return ReadBoundedUint32(options.Get(name), name, kMaxTextLength); };
  return {text("separator"),          text("one"),       text("many"),
          flag("oneMatchesEmpty"),    flag("terminals"), limit("maxAddressBytes"),
          limit("maxAddressSegments")};
}

// Returns the handle that keeps the trie alive, and stores the trie's index in result_buffer.result.
Napi::Value Create(const Napi::CallbackInfo& info, const std::shared_ptr<State>& state) {
  auto trie = std::make_unique<Trie>(ReadOptions(info[0].As<Napi::Object>()));
  if (state->free_indexes.empty()) {
    state->entries.emplace_back();
    state->free_indexes.push_back(state->entries.size() - 1);
  }
  const size_t index = state->free_indexes.back();
  auto handle = Napi::External<Trie>::New(info.Env(), trie.get(), [state, index](Napi::Env env, Trie*) {
    ReportExternalMemory(env, state->entries[index], 0);
    state->entries[index].trie.reset();
    state->free_indexes.push_back(index);
  });
  state->free_indexes.pop_back();
  Entry& entry = state->entries[index];
  entry.trie = std::move(trie);
  ReportExternalMemory(info.Env(), entry, entry.trie->bytes());
  state->result_buffer.result = index;
  return handle;
}

}  // namespace

Napi::Object ExportTrie(Napi::Env env) {
  const auto state = std::make_shared<State>();
  // The functions hold a raw pointer, so `state` must live until the environment is destroyed.
  env.AddCleanupHook([state] {});

  auto exports = Napi::Object::New(env);
  const auto define = [&](const char* name, napi_callback callback) {
    napi_value function;
    NAPI_THROW_IF_FAILED_VOID(env, napi_create_function(env, name, NAPI_AUTO_LENGTH, callback, state.get(), &function));
    exports[name] = Napi::Value(env, function);
  };
  define("add", Call<CallPatternMethod<&Trie::Add>>);
  define("find", Call<CallPatternMethod<&Trie::Find>>);
  define("remove", Call<CallPatternMethod<&Trie::Remove>>);
  define("match", Call<Match>);
  define("hash", Call<Hash>);
  define("copyMatches", Call<CopyMatches>);
  define("clear", Call<Clear>);
  define("countNodes", Call<CountNodes>);
  define("countSymbols", Call<CountSymbols>);
  exports["create"] = Napi::Function::New(env, [state](const Napi::CallbackInfo& info) { return Create(info, state); });
  // C++ owns the memory, so detaching the ArrayBuffer cannot leave a dangling pointer.
  exports["resultBuffer"] =
      Napi::ArrayBuffer::New(env, &state->result_buffer, sizeof(ResultBuffer), [state](Napi::Env, void*) {});
  return exports;
}

}  // namespace hotrail::binding
