// Loading a TorchScript module, and calling it.
#pragma once

#include <istream>

#include "bridge.hpp"
#include "settings.hpp"

namespace unjit::libtorch {
namespace detail {

// What a module, its copies and its submodules share.
struct Loaded {
  Loaded(Handle<unjit_instance> instance, Device device, int threads)
      : instance(std::move(instance)), device(device), threads(threads) {}

  // libtorch's settings hold for the whole process, so they may have changed since the last call.
  void follow_settings() {
    const int wanted = get_num_threads();
    if (threads.exchange(wanted) != wanted)
      check(unjit_instance_set_threads(instance.get(), static_cast<size_t>(wanted)));
    const uint64_t count = seed_count;
    if (seeds_taken.exchange(count) != count) check(unjit_instance_seed(instance.get(), next_seed++));
  }

  Handle<unjit_instance> instance;
  Device device;
  std::atomic<int> threads;
  std::atomic<uint64_t> seeds_taken{0};
};

inline std::vector<std::string> texts_of(const Value& list) {
  std::vector<std::string> texts(length_of(list));
  for (size_t index = 0; index < texts.size(); ++index) texts[index] = text_of(item_of(list, index));
  return texts;
}

inline bool contains(const std::vector<std::string>& names, const std::string& wanted) {
  for (const std::string& name : names) {
    if (name == wanted) return true;
  }
  return false;
}

}  // namespace detail

namespace jit {

using libtorch::IValue;
using ExtraFilesMap = std::unordered_map<std::string, std::string>;
using Kwargs = std::unordered_map<std::string, IValue>;
using Stack = std::vector<IValue>;

// What the model's own `raise` or `assert` throws.
struct JITException : Error {
  using Error::Error;
};

template <class T>
struct Named {
  std::string name;
  T value;
};

class Method {
 public:
  // `module` is a dotted name with a dot after it, or empty.
  Method(std::shared_ptr<detail::Loaded> loaded, const std::string& module, const std::string& name)
      : loaded_(std::move(loaded)), name_(name), dotted_name_(module + name) {}

  const std::string& name() const { return name_; }

  IValue operator()(const Stack& positional, const Kwargs& by_name = {}) const {
    std::vector<detail::Argument> arguments = detail::Bridge::to_handles(positional);
    std::vector<const char*> names(positional.size());
    for (const auto& [name, value] : by_name) {
      arguments.push_back(detail::Bridge::to_handle(value));
      names.push_back(name.c_str());
    }
    loaded_->follow_settings();
    try {
      detail::Value result =
          detail::Value::from(unjit_call_with, loaded_->instance.get(), dotted_name_.c_str(),
                              detail::handles_of(arguments).data(), names.data(), names.size(), nullptr);
      return detail::Bridge::from_handle(std::move(result), loaded_->device);
    } catch (const Error& error) {
      if (error.status() == UNJIT_ERROR_RAISED) throw JITException(error.what(), error.status());
      throw;
    }
  }

 private:
  std::shared_ptr<detail::Loaded> loaded_;
  std::string name_, dotted_name_;
};

// A copy is another name for the same module. clone() makes one with state of its own.
class Module {
 public:
  // It holds no model until one is assigned to it.
  Module() = default;
  explicit Module(std::shared_ptr<detail::Loaded> loaded, std::string prefix = "")
      : loaded_(std::move(loaded)), prefix_(std::move(prefix)) {}

  IValue forward(const Stack& inputs, const Kwargs& by_name = {}) const { return method("forward")(inputs, by_name); }
  IValue operator()(const Stack& inputs) const { return method("__call__")(inputs); }
  template <class... Arguments>
  IValue run_method(const std::string& name, const Arguments&... arguments) const {
    return method(name)(Stack{IValue(arguments)...});
  }

  optional<Method> find_method(const std::string& name) const {
    return detail::contains(names(unjit_model_methods), name) ? optional<Method>(method(name)) : nullopt;
  }
  Method get_method(const std::string& name) const {
    TORCH_CHECK(find_method(name), "Method '", name, "' is not defined.");
    return method(name);
  }
  std::vector<Method> get_methods() const {
    std::vector<Method> methods;
    for (const std::string& name : names(unjit_model_methods)) methods.push_back(method(name));
    return methods;
  }

  bool hasattr(const std::string& name) const {
    return has_child(name) || detail::contains(names(unjit_model_attributes), name);
  }
  // Unless it is a submodule, this is a copy, whose tensors are read-only.
  IValue attr(const std::string& name) const {
    if (has_child(name)) return detail::Bridge::of_module(std::make_shared<Module>(child(name)));
    detail::Value copy = detail::Value::from(unjit_instance_attribute, instance(), (prefix_ + name).c_str());
    return detail::Bridge::from_handle(std::move(copy), loaded_->device);
  }
  IValue attr(const std::string& name, IValue otherwise) const { return hasattr(name) ? attr(name) : otherwise; }
  void setattr(const std::string& name, const IValue& value) const {
    detail::check(
        unjit_instance_set_attribute(instance(), (prefix_ + name).c_str(), detail::Bridge::to_handle(value).handle()));
  }

  std::vector<Named<Module>> named_children() const {
    std::vector<Named<Module>> children;
    for (const std::string& name : names(unjit_model_children)) children.push_back({name, child(name)});
    return children;
  }
  std::vector<Named<Module>> named_modules() const {
    std::vector<Named<Module>> modules{{"", *this}};
    for (const auto& [name, child] : named_children()) {
      for (const auto& [rest, module] : child.named_modules()) modules.push_back({dotted(name, rest), module});
    }
    return modules;
  }
  std::vector<Named<Tensor>> named_parameters(bool recurse = true) const {
    return weights(unjit_model_parameters, recurse);
  }
  std::vector<Named<Tensor>> named_buffers(bool recurse = true) const { return weights(unjit_model_buffers, recurse); }
  std::vector<Module> children() const { return unnamed(named_children()); }
  std::vector<Module> modules() const { return unnamed(named_modules()); }
  std::vector<Tensor> parameters(bool recurse = true) const { return unnamed(named_parameters(recurse)); }
  std::vector<Tensor> buffers(bool recurse = true) const { return unnamed(named_buffers(recurse)); }

  bool is_training() const { return attr("training", false).toBool(); }
  void eval() const { train(false); }
  void train(bool on = true) const {
    if (prefix_.empty()) return detail::check(unjit_instance_set_training(instance(), on));
    for (const Module& module : modules()) {
      if (module.is_training() != on) module.setattr("training", on);
    }
  }

  // A submodule takes its whole model with it.
  void to(Device device, bool /*non_blocking*/ = false) const {
    detail::check(unjit_instance_set_device(instance(), device.str().c_str()));
    loaded_->device = device;
  }
  void to(ScalarType dtype, bool /*non_blocking*/ = false) const {
    TORCH_CHECK(prefix_.empty(), "only the top module can change its dtype");
    detail::check(unjit_instance_set_dtype(instance(), static_cast<unjit_dtype>(dtype)));
  }
  void to(Device device, ScalarType dtype, bool /*non_blocking*/ = false) const {
    to(dtype);
    to(device);
  }

  Module clone() const {
    auto copy = detail::Handle<unjit_instance>::from(unjit_instance_clone, instance());
    return Module(std::make_shared<detail::Loaded>(std::move(copy), loaded_->device, loaded_->threads), prefix_);
  }
  Module deepcopy() const { return clone(); }

  // It writes a .unjit file, which PyTorch cannot read.
  void save(const std::string& path) const {
    const bool is_named_for_pytorch = path.size() >= 3 && path.compare(path.size() - 3, 3, ".pt") == 0;
    TORCH_CHECK(!is_named_for_pytorch, "unjit writes its own format, so name the file .unjit in place of ", path);
    TORCH_CHECK(prefix_.empty(), "only the top module can be saved");
    detail::check(
        unjit_model_save(detail::Handle<unjit_model>::from(unjit_instance_snapshot, instance()).get(), path.c_str()));
  }

 private:
  using Lister = unjit_status(const unjit_model*, const char*, unjit_value**);

  static std::string dotted(const std::string& first, const std::string& last) {
    return first.empty() || last.empty() ? first + last : first + "." + last;
  }

  template <class T>
  static std::vector<T> unnamed(const std::vector<Named<T>>& all) {
    std::vector<T> values;
    for (const Named<T>& named : all) values.push_back(named.value);
    return values;
  }

  const std::shared_ptr<detail::Loaded>& loaded() const {
    TORCH_CHECK(loaded_, "the module is empty; assign it the result of torch::jit::load");
    return loaded_;
  }
  unjit_instance* instance() const { return loaded()->instance.get(); }
  Method method(const std::string& name) const { return {loaded(), prefix_, name}; }
  Module child(const std::string& name) const { return Module(loaded_, prefix_ + name + "."); }
  bool has_child(const std::string& name) const { return detail::contains(names(unjit_model_children), name); }

  std::vector<std::string> names(Lister* list) const {
    const auto model = detail::Handle<unjit_model>::from(unjit_instance_model, instance());
    return detail::texts_of(detail::Value::from(list, model.get(), prefix_.substr(0, prefix_.rfind('.')).c_str()));
  }

  std::vector<Named<Tensor>> weights(Lister* list, bool recurse) const {
    std::vector<Named<Tensor>> all;
    for (const auto& [path, module] : recurse ? named_modules() : std::vector<Named<Module>>{{"", *this}}) {
      for (const std::string& name : module.names(list)) {
        const IValue weight = module.attr(name);
        if (weight.isTensor()) all.push_back({dotted(path, name), weight.toTensor()});
      }
    }
    return all;
  }

  std::shared_ptr<detail::Loaded> loaded_;
  // Its dotted name with a dot after it, or nothing for the top module.
  std::string prefix_;
};

// unjit does both to every model.
inline Module freeze(const Module& module, const optional<std::vector<std::string>>& /*preserved*/ = nullopt) {
  return module.clone();
}
inline Module optimize_for_inference(const Module& module) { return module.clone(); }

namespace script {
using jit::ExtraFilesMap;
using jit::Method;
using jit::Module;
}  // namespace script

}  // namespace jit

inline jit::Module IValue::toModule() const { return payload<jit::Module>(Tag::Module); }

namespace detail {

// `source` is what `load` takes before its options.
template <class Load, class... Source>
jit::Module load_module(Device device, jit::ExtraFilesMap& extra_files, Load* load, Source... source) {
  const int threads = get_num_threads();
  const auto options = Handle<unjit_options>::from(unjit_options_new);
  check(unjit_options_set_device(options.get(), device.str().c_str()));
  check(unjit_options_set_threads(options.get(), static_cast<size_t>(threads)));
  const auto model = Handle<unjit_model>::from(load, source..., options.get());
  for (auto& [name, contents] : extra_files) {
    const char* bytes;
    size_t length;
    if (unjit_model_extra_file(model.get(), name.c_str(), &bytes, &length) == UNJIT_OK) contents.assign(bytes, length);
  }
  return jit::Module(
      std::make_shared<Loaded>(Handle<unjit_instance>::from(unjit_instance_new, model.get()), device, threads));
}

}  // namespace detail

namespace jit {

// Loads a .pt or a .unjit file, and fills in those of `extra_files` that it has.
inline Module load(const std::string& path, optional<Device> device, ExtraFilesMap& extra_files) {
  return detail::load_module(device.value_or(kCPU), extra_files, unjit_model_load, path.c_str());
}

inline Module load(std::istream& file, optional<Device> device, ExtraFilesMap& extra_files) {
  std::ostringstream contents;
  contents << file.rdbuf();
  const std::string bytes = contents.str();
  return detail::load_module(device.value_or(kCPU), extra_files, unjit_model_load_bytes, bytes.data(), bytes.size());
}

inline Module load(const std::string& path, optional<Device> device = nullopt) {
  ExtraFilesMap none;
  return load(path, device, none);
}

inline Module load(std::istream& file, optional<Device> device = nullopt) {
  ExtraFilesMap none;
  return load(file, device, none);
}

}  // namespace jit
}  // namespace unjit::libtorch
