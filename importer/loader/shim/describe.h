// Writes a module with its code as unjit's `TorchModule`.
#pragma once

#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/ir/constants.h>

#include "values.h"

namespace jit = torch::jit;

struct ModuleWriter : ValueWriter {
  Text module(const jit::Module& top) {
    literal(top._ivalue());
    // A cell comes after those that it holds.
    Text root = json::integer(cell_count() - 1);
    // Writing a class finds functions, and writing a function finds classes.
    std::vector<Text> written_classes;
    while (written_classes.size() < classes.size() || !pending.empty()) {
      if (pending.empty()) {
        written_classes.push_back(class_of(classes[written_classes.size()]));
      } else {
        jit::Function* next = pending.back();
        pending.pop_back();
        write_function(*next);
      }
    }
    return json::object({{"classes", json::array(written_classes)}, {"functions", json::object(functions)},
                         {"heap", heap()}, {"root", root}, {"restores", "[]"}});
  }

  Text variables(at::ArrayRef<jit::Value*> values) {
    return json::array(values, [&](jit::Value* value) {
      return json::object({{"name", json::string(value->debugName())}, {"ty", type(value->type())}});
    });
  }

  // The node's place in the saved code. The importer finds the Python source from it.
  static Text location(const jit::Node* node) {
    const auto& source = node->sourceRange().source();
    return json::object({{"file", json::string(source ? source->filename().value_or("") : "")},
                         {"line", json::integer(node->sourceRange().start())}, {"code", json::string("")}});
  }

  // Whether the node is part of the language, whatever schema libtorch may have for it.
  static bool is_syntax(const jit::Node* node) {
    static const std::unordered_set<jit::Symbol> kinds = {
        jit::prim::TupleUnpack, jit::prim::TupleIndex, jit::prim::tolist, jit::prim::unchecked_cast,
        jit::prim::Uninitialized, jit::prim::ModuleContainerIndex, jit::prim::EnumName, jit::prim::EnumValue};
    return kinds.contains(node->kind()) || !node->maybeSchema();
  }

 private:
  std::vector<std::pair<std::string, Text>> functions;
  std::vector<jit::Function*> pending;
  std::unordered_set<jit::Function*> seen;
  size_t forks = 0;

  Text function_name(jit::Function* function) {
    if (seen.insert(function).second) pending.push_back(function);
    return json::string(function->qualname().qualifiedName());
  }

  Text class_of(c10::ClassTypePtr ty) {
    std::vector<Text> fields;
    enum Role { Plain, Parameter, Buffer, Final };
    auto add_field = [&](const std::string& name, const c10::TypePtr& field, Role role) {
      fields.push_back(json::object({{"name", json::string(name)}, {"type", type(field)},
                                     {"is_weight", json::boolean(role == Parameter || role == Buffer)},
                                     {"is_buffer", json::boolean(role == Buffer)},
                                     {"is_final", json::boolean(role == Final)}}));
    };
    for (size_t i = 0; i < ty->numAttributes(); ++i) {
      Role role = !ty->is_module() ? Plain : ty->is_parameter(i) ? Parameter : ty->is_buffer(i) ? Buffer : Plain;
      add_field(ty->getAttributeName(i), ty->getAttribute(i), role);
    }
    for (size_t i = 0; i < ty->numConstants(); ++i) add_field(ty->getConstantName(i), ty->getConstant(i).type(), Final);

    std::vector<std::pair<std::string, Text>> methods;
    for (const auto& group : {ty->methods(), ty->getForwardHooks(), ty->getForwardPreHooks()}) {
      for (jit::Function* method : group) {
        if (method->name() != "__getstate__") methods.emplace_back(method->name(), function_name(method));
      }
    }
    auto short_name = [](jit::Function* hook) { return json::string(hook->name()); };
    return json::object({{"name", json::string(ty->annotation_str())}, {"is_module", json::boolean(ty->is_module())},
                         {"fields", json::array(fields)}, {"methods", json::object(methods)},
                         {"pre_hooks", json::array(ty->getForwardPreHooks(), short_name)},
                         {"hooks", json::array(ty->getForwardHooks(), short_name)}});
  }

  void add_function(const std::string& name, const Text& parameters, jit::Graph& graph) {
    Text body = block(graph.block());
    functions.emplace_back(name, json::object({{"parameters", parameters}, {"body", body}}));
  }

  void write_function(jit::Function& function) {
    auto parameters = json::array(function.getSchema().arguments(), [&](const c10::Argument& argument) {
      const auto& fallback = argument.default_value();
      return json::object({{"name", json::string(argument.name())}, {"type", type(argument.type())},
                           {"default", fallback ? literal(*fallback) : "null"}});
    });
    add_function(function.qualname().qualifiedName(), parameters, *jit::toGraphFunction(function).graph());
  }

  Text forked_function(jit::Graph& graph) {
    std::string name = "__unjit__.fork_" + std::to_string(forks++);
    auto parameter = [&](jit::Value* input) {
      return json::object({{"name", json::string(input->debugName())}, {"type", type(input->type())}});
    };
    add_function(name, json::array(graph.inputs(), parameter), graph);
    return json::string(name);
  }

  static Text names(at::ArrayRef<jit::Value*> values) {
    return json::array(values, [](jit::Value* value) { return json::string(value->debugName()); });
  }

  Text block(jit::Block* source) {
    Level level;
    std::vector<Text> nodes;
    for (jit::Node* node : source->nodes()) {
      // A call names its function, so the constant that stands for one is dropped.
      if (node->kind() == jit::prim::Constant && node->output()->type()->cast<c10::FunctionType>()) continue;
      auto inputs = node->inputs();
      if (node->kind() == jit::prim::CallFunction) inputs = inputs.slice(1);
      if (node->kind() == jit::prim::tolist) inputs = inputs.slice(0, 1);
      nodes.push_back(json::object({{"kind", kind(node)}, {"inputs", names(inputs)},
                                    {"outputs", variables(node->outputs())},
                                    {"blocks", json::array(node->blocks(), [&](auto* inner) { return block(inner); })},
                                    {"location", location(node)}}));
    }
    return json::object(
        {{"inputs", variables(source->inputs())}, {"nodes", json::array(nodes)}, {"outputs", names(source->outputs())}});
  }

  Text kind(jit::Node* node) {
    auto named = [&](const char* tag) { return json::tagged(tag, json::string(node->s(jit::attr::name))); };
    switch (node->kind()) {
      case jit::prim::Constant: return json::tagged("Constant", literal(jit::toIValue(node->output()).value()));
      case jit::prim::If: return R"("If")";
      case jit::prim::Loop: return R"("Loop")";
      case jit::prim::CreateObject: return R"("CreateObject")";
      case jit::prim::GetAttr: return named("GetAttr");
      case jit::prim::SetAttr: return named("SetAttr");
      case jit::prim::CallMethod: return named("CallMethod");
      case jit::prim::CallFunction:
        return json::tagged("CallFunction",
                            function_name(node->input(0)->type()->expect<c10::FunctionType>()->function()));
      case jit::prim::fork: case jit::prim::awaitable:
        return json::tagged("CallFunction", forked_function(*node->g(jit::attr::Subgraph)));
      case jit::prim::isinstance:
        return json::tagged("IsInstance", json::array(node->tys(jit::attr::types), [&](auto& ty) { return type(ty); }));
      case jit::prim::unchecked_unwrap_optional: return R"({"Builtin":"prim::unchecked_cast"})";
      default:
        if (is_syntax(node)) return json::tagged("Builtin", json::string(node->kind().toQualString()));
        return json::tagged("Operator", json::string(c10::toString(node->schema())));
    }
  }
};
