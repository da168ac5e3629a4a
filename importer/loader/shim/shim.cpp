// What the loader needs of libtorch and tch does not offer: its graphs, its operator registry and its interpreter.

#include <dlfcn.h>
#include <fcntl.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/runtime/interpreter.h>
#include <unistd.h>

#include "arguments.h"
#include "describe.h"

namespace {

FILE* channel;

void send(const Text& reply, const std::vector<c10::Storage>& storages = {}) {
  auto count = [](uint64_t value) { fwrite(&value, sizeof value, 1, channel); };
  auto part = [&](const void* data, size_t size) {
    count(size);
    if (size > 0) fwrite(data, 1, size, channel);
  };
  part(reply.data(), reply.size());
  count(storages.size());
  for (const auto& storage : storages) part(storage.data(), storage.nbytes());
  fflush(channel);
}

void send_failure(std::string_view message) { send(json::tagged("Failed", json::string(message))); }

void send_values(const char* tag, const std::vector<IValue>& values) {
  ValueWriter writer;
  Text items = writer.literals(values);
  send(json::tagged(tag, json::object({{"heap", writer.heap()}, {"items", items}})), writer.storages);
}

// The nodes that a traced call reports. `unjit::report(index, is_result, values...)` runs on either side of each.
std::vector<jit::Node*> traced;

void report(jit::Stack& stack) {
  auto values = jit::pop(stack, jit::pop(stack).toInt());
  jit::Node* node = traced.at(values[0].toInt());
  bool is_result = values[1].toBool();
  values.erase(values.begin(), values.begin() + 2);
  if (is_result) return send_values("Results", values);
  ModuleWriter writer;
  send(json::tagged("Operator", json::object({{"schema", json::string(c10::toString(node->schema()))},
                                              {"inputs", writer.variables(node->inputs())},
                                              {"outputs", writer.variables(node->outputs())},
                                              {"location", writer.location(node)}})));
  send_values("Arguments", values);
}

void add_reports(jit::Block* block) {
  auto is_tensor = [](jit::Value* value) { return value->type()->isSubtypeOf(*c10::TensorType::get()); };
  for (jit::Node* node : std::vector<jit::Node*>(block->nodes().begin(), block->nodes().end())) {
    for (jit::Block* inner : node->blocks()) add_reports(inner);
    if (ModuleWriter::is_syntax(node) || std::ranges::none_of(node->outputs(), is_tensor)) continue;
    jit::Graph& graph = *node->owningGraph();
    for (bool is_result : {false, true}) {
      jit::WithInsertPoint place(is_result ? node->next() : node);
      std::vector<jit::Value*> inputs{graph.insertConstant(int64_t(traced.size())), graph.insertConstant(is_result)};
      for (jit::Value* value : is_result ? node->outputs() : node->inputs()) inputs.push_back(value);
      graph.insertNode(graph.create(jit::Symbol::fromQualString("unjit::report"), inputs, 0));
    }
    traced.push_back(node);
  }
}

void call(jit::Module module, RequestReader& request, bool is_traced) {
  c10::NoGradGuard inference;
  jit::GraphOptimizerEnabledGuard as_written(false);
  module.eval();
  std::string_view name = request.bytes();
  for (size_t dot; (dot = name.find('.')) != name.npos; name.remove_prefix(dot + 1)) {
    module = module.attr(std::string(name.substr(0, dot))).toModule();
  }
  bool with_hooks = name == "__call__";
  jit::Method method = module.get_method(with_hooks ? "forward" : std::string(name));
  const c10::FunctionSchema& schema = method.function().getSchema();
  jit::Stack stack(request.integer());
  TORCH_CHECK(stack.size() < schema.arguments().size(), "too many arguments for ", schema);
  for (size_t i = 0; i < stack.size(); ++i) stack[i] = request.value(schema.arguments()[i + 1].type());
  if (!is_traced) return send_values("Returned", {with_hooks ? module(stack) : method(stack)});

  stack.insert(stack.begin(), module._ivalue());
  schema.checkAndNormalizeInputs(stack);
  auto graph = method.graph()->copy();
  jit::Inline(*graph);
  traced.clear();
  add_reports(graph->block());
  jit::InterpreterState(jit::Code(graph, method.name())).run(stack);
  send_values("Returned", stack);
}

}  // namespace

extern "C" {

const char* unjit_library_path() {
  Dl_info info;
  return dladdr(reinterpret_cast<void*>(&jit::registerOperator), &info) ? info.dli_fname : nullptr;
}

void unjit_start() {
  channel = fdopen(dup(STDOUT_FILENO), "w");
  int nowhere = open("/dev/null", O_WRONLY);
  dup2(nowhere, STDOUT_FILENO);
  dup2(nowhere, STDERR_FILENO);
  for (const char* name : {"aten::save", "aten::from_file"}) {
    auto overloads = jit::getAllOperatorsFor(jit::Symbol::fromQualString(name));
    for (const auto& overload : overloads) jit::deregisterOperator(overload->schema());
  }
  jit::registerOperator({"unjit::report(...) -> ()", jit::Operation(report), c10::AliasAnalysisKind::CONSERVATIVE});
  send(R"("Started")");
}

bool unjit_declare(const char* text) try {
  c10::FunctionSchema schema = jit::parseSchema(text);
  if (jit::findOperatorFor(schema.operator_name())) return true;
  auto refuse = [name = schema.name()](jit::Stack&) { TORCH_CHECK(false, name, " is not a part of libtorch"); };
  jit::registerOperator({std::string(text), jit::Operation(refuse), c10::AliasAnalysisKind::FROM_SCHEMA});
  return true;
} catch (const std::exception&) {
  return false;
}

void unjit_report(const char* failure, size_t length) {
  failure ? send_failure({failure, length}) : send(R"("Opened")");
}

void unjit_serve(jit::Module* module, const char* bytes, size_t length) try {
  RequestReader request{{bytes, length}};
  char verb = request.tag();
  if (verb != 'D') return call(*module, request, verb == 'S');
  ModuleWriter writer;
  Text description = writer.module(*module);
  send(json::tagged("Module", description), writer.storages);
} catch (const c10::Error& error) {
  send_failure(error.what_without_backtrace());
} catch (const std::exception& error) {
  send_failure(error.what());
}
}
