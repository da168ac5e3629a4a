// Tests the C API on the model that test_c_api.py saves: api MODEL SCRATCH_FILE
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unjit.h>

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define OK(call) REQUIRE((call) == UNJIT_OK)
#define FAILS(call, status, words) REQUIRE((call) == (status) && strstr(unjit_last_error(), words))
#define INVALID(call, words) FAILS(call, UNJIT_ERROR_INVALID, words)
#define VALUES(...) ((const unjit_value *[]){__VA_ARGS__})
#define COUNTED(...) VALUES(__VA_ARGS__), sizeof VALUES(__VA_ARGS__) / sizeof(unjit_value *)
#define INTS(...) ((const int64_t[]){__VA_ARGS__})
// The value that a function gives through its last parameter, kept until the test ends.
#define GIVEN(function, ...) given(function(__VA_ARGS__, &latest), __LINE__)
#define CALL(instance, method, ...) GIVEN(unjit_call, instance, method, COUNTED(__VA_ARGS__))
#define OPERATOR(name, ...) operator(name, COUNTED(__VA_ARGS__))

static const char *model_path, *scratch_path;
static unjit_model *model;
static unjit_value *kept[256], *latest, *unused;
static size_t kept_count;

static void require(bool holds, const char *condition, int line) {
  if (holds) return;
  fprintf(stderr, "api.c:%d: %s does not hold; the last error is: %s\n", line, condition, unjit_last_error());
  exit(1);
}

static unjit_value *given(unjit_status status, int line) {
  require(status == UNJIT_OK && kept_count < sizeof kept / sizeof *kept, "UNJIT_OK", line);
  return kept[kept_count++] = latest;
}

static void free_kept(void) {
  while (kept_count > 0) {
    OK(unjit_free(kept[--kept_count]));
    kept[kept_count] = NULL;
  }
}

static unjit_value *integer(int64_t number) { return GIVEN(unjit_value_new_int, number); }
static unjit_value *real(double number) { return GIVEN(unjit_value_new_float, number); }
static unjit_value *string(const char *text) { return GIVEN(unjit_value_new_string, text, strlen(text)); }
static unjit_value *item(const unjit_value *container, size_t index) {
  return GIVEN(unjit_value_item, container, index);
}

static unjit_value *operator(const char *name, const unjit_value *const *arguments, size_t count) {
  return GIVEN(unjit_operator, name, arguments, NULL, count);
}

static unjit_value *borrowed(const float *elements, int64_t length) {
  return GIVEN(unjit_tensor_borrow, elements, UNJIT_DTYPE_FLOAT32, 1, &length, NULL);
}

static unjit_value *wrapped(float *elements, int64_t length) {
  return GIVEN(unjit_tensor_wrap, elements, UNJIT_DTYPE_FLOAT32, 1, &length, NULL, "cpu", NULL, NULL);
}

static int64_t int_of(const unjit_value *value) {
  int64_t number;
  OK(unjit_value_int(value, &number));
  return number;
}

static unjit_kind kind_of(const unjit_value *value) {
  unjit_kind kind;
  OK(unjit_value_kind(value, &kind));
  return kind;
}

static bool is_text(const unjit_value *value, const char *wanted) {
  const char *text;
  OK(unjit_value_string(value, &text, NULL));
  return strcmp(text, wanted) == 0;
}

static bool holds(const unjit_value *tensor, double first, double second) {
  double elements[2];
  OK(unjit_tensor_read(tensor, UNJIT_DTYPE_FLOAT64, elements, 2));
  return elements[0] == first && elements[1] == second;
}

static unjit_instance *new_instance(void) {
  unjit_instance *instance;
  OK(unjit_instance_new(model, &instance));
  return instance;
}

static int64_t calls_of(const unjit_instance *instance) {
  return int_of(GIVEN(unjit_instance_attribute, instance, "calls"));
}

static const float ONE_TWO[] = {1, 2};

static void a_model_describes_itself(void) {
  REQUIRE(is_text(item(GIVEN(unjit_model_children, model, ""), 0), "inner"));
  REQUIRE(is_text(item(GIVEN(unjit_model_methods, model, "inner"), 0), "forward"));
  REQUIRE(is_text(item(GIVEN(unjit_model_attributes, model, "inner"), 0), "offset"));
  REQUIRE(is_text(GIVEN(unjit_model_signature, model, "forward"), "(x: Tensor, gain: float = 1.0) -> Tensor"));
  INVALID(unjit_model_methods(model, "outer", &unused), "no submodule \"outer\"");

  const char *bytes;
  size_t length;
  REQUIRE(is_text(item(GIVEN(unjit_model_extra_files, model), 0), "notes"));
  OK(unjit_model_extra_file(model, "notes", &bytes, &length));
  REQUIRE(length == 3 && memcmp(bytes, "a\0b", 3) == 0);
  INVALID(unjit_model_extra_file(model, "other", &bytes, &length), "no extra file");
  OK(unjit_value_length(GIVEN(unjit_model_warnings, model), &length));
  REQUIRE(length == 0);
}

static void a_saved_model_loads_from_bytes_with_options(void) {
  OK(unjit_model_save(model, scratch_path));
  FILE *file = fopen(scratch_path, "rb");
  char *bytes = malloc(1 << 20);
  size_t length = fread(bytes, 1, 1 << 20, file);
  fclose(file);

  unjit_options *options;
  unjit_model *again;
  unjit_instance *instance;
  OK(unjit_options_new(&options));
  OK(unjit_options_set_threads(options, 1));
  OK(unjit_options_add_input(options, "pair", "2"));
  FAILS(unjit_model_load_bytes(bytes, length / 2, options, &again), UNJIT_ERROR_FILE, "");
  REQUIRE(again == NULL);
  OK(unjit_model_load_bytes(bytes, length, options, &again));
  free(bytes);
  OK(unjit_instance_new(again, &instance));
  OK(unjit_free(again));
  REQUIRE(holds(CALL(instance, "forward", borrowed(ONE_TWO, 2)), 11, 22));
  INVALID(unjit_call(instance, "forward", COUNTED(borrowed(ONE_TWO, 1)), &unused), "input `pair`");

  OK(unjit_options_set_device(options, "tpu"));
  INVALID(unjit_model_load(model_path, options, &again), "no device named");
  FAILS(unjit_model_load("missing.pt", NULL, &again), UNJIT_ERROR_FILE, "missing.pt");
  OK(unjit_free(options));
  OK(unjit_free(instance));
}

static void instances_keep_their_own_state(void) {
  unjit_instance *first = new_instance(), *second;
  const char *names[] = {NULL, "gain"};
  REQUIRE(
      holds(GIVEN(unjit_call_with, first, "forward", VALUES(borrowed(ONE_TWO, 2), real(2)), names, 2, NULL), 12, 24));
  REQUIRE(holds(CALL(first, "inner.forward", borrowed(ONE_TWO, 2)), 11, 22));
  OK(unjit_instance_clone(first, &second));
  CALL(first, "forward", borrowed(ONE_TWO, 2));
  REQUIRE(calls_of(first) == 2 && calls_of(second) == 1);

  size_t length;
  OK(unjit_instance_save_state(first, NULL, 0, &length));
  char *state = malloc(length);
  OK(unjit_instance_save_state(first, state, length, &length));
  OK(unjit_instance_load_state(second, state, length));
  free(state);
  OK(unjit_instance_reset(first));
  OK(unjit_instance_set_device(second, "cpu"));
  REQUIRE(calls_of(first) == 0 && calls_of(second) == 2);

  FAILS(unjit_call(first, "forward", COUNTED(borrowed(ONE_TWO, 2), real(-1)), &unused), UNJIT_ERROR_RAISED, "negative");
  const char *backwards[] = {"gain", NULL};
  INVALID(unjit_call_with(first, "forward", VALUES(real(2), real(2)), backwards, 2, NULL, &unused), "follows a named");
  OK(unjit_free(first));
  OK(unjit_free(second));
}

static void every_kind_of_value_goes_in_and_comes_out(void) {
  unjit_instance *instance = new_instance();
  const char *size_names[] = {"rows", "columns"}, *member[] = {"DARK"}, *attribute[] = {"label"};
  unjit_value *all =
      CALL(instance, "echo", given(unjit_value_new_none(&latest), __LINE__), GIVEN(unjit_value_new_bool, true),
           GIVEN(unjit_value_new_complex, 1, -2), given(unjit_value_new_device(&latest), __LINE__),
           GIVEN(unjit_value_new_ints, INTS(4, 5), 2),
           GIVEN(unjit_value_new_dict, VALUES(string("é")), VALUES(real(0.5)), 1),
           GIVEN(unjit_value_new_record, UNJIT_KIND_NAMED_TUPLE, "Size", size_names, COUNTED(integer(3), integer(7))),
           GIVEN(unjit_value_new_record, UNJIT_KIND_ENUM, "Shade", member, COUNTED(integer(2))),
           GIVEN(unjit_value_new_record, UNJIT_KIND_OBJECT, "Tag", attribute, COUNTED(string("new"))),
           GIVEN(unjit_value_new_tuple, COUNTED(integer(1), string(""))));
  const unjit_kind kinds[] = {UNJIT_KIND_NONE,   UNJIT_KIND_BOOL, UNJIT_KIND_COMPLEX,     UNJIT_KIND_DEVICE,
                              UNJIT_KIND_LIST,   UNJIT_KIND_DICT, UNJIT_KIND_NAMED_TUPLE, UNJIT_KIND_ENUM,
                              UNJIT_KIND_OBJECT, UNJIT_KIND_TUPLE};
  for (size_t index = 0; index < sizeof kinds / sizeof *kinds; index++)
    REQUIRE(kind_of(item(all, index)) == kinds[index]);

  bool flag;
  double first, second;
  OK(unjit_value_bool(item(all, 1), &flag));
  OK(unjit_value_complex(item(all, 2), &first, &second));
  REQUIRE(flag && first == 1 && second == -2 && int_of(item(item(all, 4), 1)) == 5);
  OK(unjit_value_float(GIVEN(unjit_value_find, item(all, 5), "é"), &first));
  REQUIRE(first == 0.5 && int_of(GIVEN(unjit_value_find, item(all, 6), "columns")) == 7);
  REQUIRE(is_text(GIVEN(unjit_value_key, item(all, 7), 0), "DARK"));
  REQUIRE(is_text(GIVEN(unjit_value_class_name, item(all, 8)), "Tag") && is_text(item(item(all, 8), 0), "new"));

  INVALID(unjit_value_float(integer(1), &first), "expected a float, not an int");
  INVALID(unjit_value_item(all, 10, &unused), "no item 10");
  INVALID(unjit_value_key(all, 0, &unused), "no key 0");
  INVALID(unjit_value_find(item(all, 5), "e", &unused), "no key \"e\"");
  OK(unjit_free(instance));
}

static void count_release(void *count) { ++*(int *)count; }

static void tensors_use_the_callers_memory(void) {
  unjit_instance *instance = new_instance();
  float elements[] = {1, 2, 3, 4, 5, 6};
  REQUIRE(holds(CALL(instance, "negate", borrowed(elements, 2)), -1, -2) && elements[0] == 1);
  CALL(instance, "negate", wrapped(elements, 2));
  REQUIRE(elements[0] == -1 && elements[1] == -2);
  INVALID(unjit_operator("zero_", VALUES(borrowed(elements, 2)), NULL, 1, &unused), "read-only");
  unjit_value *attribute = GIVEN(unjit_instance_attribute, instance, "inner.offset");
  INVALID(unjit_operator("zero_", VALUES(attribute), NULL, 1, &unused), "read-only");

  int releases = 0;
  unjit_value *column_major;
  unjit_tensor_info info;
  OK(unjit_tensor_wrap(elements, UNJIT_DTYPE_FLOAT32, 2, INTS(3, 2), INTS(1, 3), "cpu", count_release, &releases,
                       &column_major));
  unjit_value *row = OPERATOR("select", column_major, integer(0), integer(2));
  OK(unjit_free(column_major));
  OK(unjit_tensor_describe(GIVEN(unjit_tensor_to_device, row, "cpu"), &info));
  REQUIRE(info.data == &elements[2] && info.rank == 1 && info.sizes[0] == 2 && info.strides[0] == 3);
  REQUIRE(info.dtype == UNJIT_DTYPE_FLOAT32 && info.gpu == -1 && info.writable);
  REQUIRE(holds(OPERATOR("mul_", row, integer(10)), 30, 60) && elements[5] == 60 && releases == 0);
  free_kept();
  REQUIRE(releases == 1);
  OK(unjit_free(instance));
}

static void a_tensor_goes_through_dlpack_and_back(void) {
  struct DLManagedTensorVersioned *managed;
  OK(unjit_tensor_to_dlpack(OPERATOR("neg", borrowed(ONE_TWO, 2)), &managed));
  free_kept();
  REQUIRE(holds(GIVEN(unjit_tensor_from_dlpack, managed), -1, -2));
}

static void operators_take_names_and_seeds(void) {
  const char *names[] = {NULL, NULL, "alpha"};
  unjit_value *pair = borrowed(ONE_TWO, 2), *sizes = GIVEN(unjit_value_new_ints, INTS(2), 1);
  REQUIRE(holds(GIVEN(unjit_operator, "aten::sub", VALUES(pair, pair, integer(3)), names, 3), -2, -4));
  REQUIRE(holds(item(OPERATOR("sort", pair, integer(0), GIVEN(unjit_value_new_bool, true)), 1), 1, 0));
  INVALID(unjit_operator("nothing", NULL, NULL, 0, &unused), "no operator");

  double drawn[2];
  size_t threads;
  OK(unjit_operators_seed(5));
  OK(unjit_tensor_read(OPERATOR("rand", sizes), UNJIT_DTYPE_FLOAT64, drawn, 2));
  OK(unjit_operators_set_threads(3));
  OK(unjit_operators_threads(&threads));
  OK(unjit_operators_seed(5));
  REQUIRE(threads == 3 && holds(OPERATOR("rand", sizes), drawn[0], drawn[1]));
  INVALID(unjit_operators_set_threads(0), "1 thread or more");
}

static void an_instance_can_be_changed(void) {
  unjit_instance *instance = new_instance(), *other = new_instance();
  unjit_tensor_info info;
  bool is_training;
  OK(unjit_instance_set_attribute(instance, "inner.offset", borrowed(ONE_TWO, 2)));
  INVALID(unjit_instance_set_attribute(instance, "calls", string("many")), "expected int");
  OK(unjit_instance_set_threads(instance, 1));
  REQUIRE(holds(CALL(instance, "forward", borrowed(ONE_TWO, 2)), 2, 4));
  REQUIRE(holds(CALL(other, "forward", borrowed(ONE_TWO, 2)), 11, 22));
  OK(unjit_instance_set_training(instance, true));
  OK(unjit_value_bool(GIVEN(unjit_instance_attribute, instance, "inner.training"), &is_training));
  OK(unjit_instance_set_dtype(instance, UNJIT_DTYPE_FLOAT64));
  OK(unjit_tensor_describe(CALL(instance, "forward", borrowed(ONE_TWO, 2)), &info));
  REQUIRE(is_training && info.dtype == UNJIT_DTYPE_FLOAT64);

  unjit_model *snapshot;
  OK(unjit_instance_snapshot(instance, &snapshot));
  OK(unjit_free(other));
  OK(unjit_instance_new(snapshot, &other));
  REQUIRE(calls_of(other) == 2 && is_text(item(GIVEN(unjit_model_parameters, snapshot, "inner"), 0), "offset"));
  OK(unjit_free(instance) | unjit_free(other) | unjit_free(snapshot));
}

static void a_gradient_passes_through_calls_and_operators(void) {
  unjit_instance *instance = new_instance();
  unjit_value *x = borrowed(ONE_TWO, 2), *other = borrowed(ONE_TWO, 2);
  OK(unjit_tensor_set_requires_grad(x, true) | unjit_tensor_set_requires_grad(other, true));
  unjit_value *y = OPERATOR("mul", CALL(instance, "forward", x, real(3)), x);
  REQUIRE(kind_of(GIVEN(unjit_tensor_grad, x)) == UNJIT_KIND_NONE);
  INVALID(unjit_backward(y, NULL, true), "needs weights");

  unjit_value *outputs = GIVEN(unjit_value_new_list, COUNTED(OPERATOR("sum", y)));
  unjit_value *found = GIVEN(unjit_gradients, outputs, NULL, GIVEN(unjit_value_new_list, COUNTED(x, other)), true);
  REQUIRE(holds(item(found, 0), 16, 32) && kind_of(item(found, 1)) == UNJIT_KIND_NONE);
  OK(unjit_backward(y, borrowed(ONE_TWO, 2), false));
  REQUIRE(holds(GIVEN(unjit_tensor_grad, x), 16, 64));
  INVALID(unjit_backward(y, borrowed(ONE_TWO, 2), false), "retain_graph");

  unjit_value *row = OPERATOR("select", OPERATOR("neg", x), integer(0), integer(0));
  FAILS(unjit_operator("zero_", VALUES(row), NULL, 1, &unused), UNJIT_ERROR_UNSUPPORTED, "on a view");
  OK(unjit_free(instance));
}

static bool has_run_out(void *patience) { return --*(int *)patience < 0; }

static void limits_end_a_call(void) {
  unjit_instance *instance = new_instance();
  unjit_limits *timed, *stopped, *capped;
  int patience = 2;
  const unjit_value *const *arguments = VALUES(borrowed(ONE_TWO, 2));
  OK(unjit_limits_new(&timed) | unjit_limits_new(&stopped) | unjit_limits_new(&capped));
  OK(unjit_limits_set_timeout(timed, 0.01));
  OK(unjit_limits_set_stop(stopped, has_run_out, &patience));
  OK(unjit_limits_set_max_memory(capped, 1000));
  FAILS(unjit_call_with(instance, "endless", arguments, NULL, 1, timed, &unused), UNJIT_ERROR_INTERRUPTED, "deadline");
  FAILS(unjit_call_with(instance, "endless", arguments, NULL, 1, stopped, &unused), UNJIT_ERROR_INTERRUPTED,
        "interrupted");
  FAILS(unjit_call_with(instance, "endless", arguments, NULL, 1, capped, &unused), UNJIT_ERROR_OUT_OF_MEMORY, "");
  INVALID(unjit_limits_set_timeout(timed, NAN), "not a timeout");
  OK(unjit_free(timed) | unjit_free(stopped) | unjit_free(capped) | unjit_free(instance));
}

static void wrong_pointers_and_sizes_are_errors(void) {
  unjit_instance *instance = new_instance();
  unjit_value *result = integer(1), *nested = integer(1);
  INVALID(unjit_call(NULL, "forward", NULL, 0, &result), "`instance` is NULL");
  REQUIRE(result == NULL);
  INVALID(unjit_call((const unjit_instance *)model, "forward", NULL, 0, &result), "is not a unjit_instance");
  INVALID(unjit_call(instance, NULL, NULL, 0, &result), "`method` is NULL");
  INVALID(unjit_call(instance, "\xff", NULL, 0, &result), "not UTF-8");
  INVALID(unjit_call(instance, "forward", NULL, 1, &result), "`arguments` is NULL");
  INVALID(unjit_call(instance, "forward", VALUES((const unjit_value *)model), 1, &result), "is not a unjit_value");
  INVALID(unjit_call(instance, "forward", VALUES(nested), SIZE_MAX, &result), "cannot have");
  INVALID(unjit_call(instance, "forward", COUNTED(borrowed(ONE_TWO, 2)), NULL), "place for a result");
  REQUIRE(calls_of(instance) == 0);
  INVALID(unjit_free("not a handle"), "not one of unjit's");
  OK(unjit_free(NULL));

  const unjit_dtype floats = UNJIT_DTYPE_FLOAT32;
  INVALID(unjit_tensor_borrow(NULL, floats, 1, INTS(2), NULL, &result), "NULL for its elements");
  INVALID(unjit_tensor_borrow(ONE_TWO, 99, 1, INTS(2), NULL, &result), "not a dtype");
  INVALID(unjit_tensor_borrow(ONE_TWO, floats, 1, INTS(-2), NULL, &result), "negative");
  INVALID(unjit_tensor_borrow(ONE_TWO, floats, 1, INTS(2), INTS(-1), &result), "negative");
  INVALID(unjit_tensor_borrow(ONE_TWO, floats, 3, INTS(1LL << 32, 1LL << 32, 2), NULL, &result), "overflow");
  INVALID(unjit_tensor_borrow(ONE_TWO, floats, 1, INTS(3), INTS(INT64_MAX), &result), "overflow");
  FAILS(unjit_tensor_borrow(ONE_TWO, floats, 2, INTS(INT64_MAX, 9), INTS(0, 0), &result), UNJIT_ERROR_OUT_OF_MEMORY,
        "too large");
  INVALID(unjit_tensor_borrow(ONE_TWO, floats, 1000, INTS(2), NULL, &result), "at most 64");
  INVALID(unjit_tensor_borrow((const char *)ONE_TWO + 1, floats, 1, INTS(1), NULL, &result), "not aligned");
  INVALID(unjit_tensor_read(borrowed(ONE_TWO, 2), floats, &result, 1), "the buffer holds 1");
  INVALID(unjit_device_check("tpu"), "no device named");
  OK(unjit_tensor_read(borrowed(NULL, 0), floats, NULL, 0));

  for (int depth = 0; depth < 200; depth++) nested = GIVEN(unjit_value_new_list, COUNTED(nested));
  INVALID(unjit_value_new_list(COUNTED(nested), &result), "200 deep");
  OK(unjit_free(instance));
}

static void *call_many_times(void *instance) {
  unjit_value *pair, *result;
  REQUIRE(strcmp(unjit_last_error(), "") == 0);
  OK(unjit_tensor_borrow(ONE_TWO, UNJIT_DTYPE_FLOAT32, 1, INTS(2), NULL, &pair));
  for (int round = 0; round < 25; round++) {
    OK(unjit_call(instance, "forward", COUNTED(pair), &result));
    REQUIRE(holds(result, 11, 22));
    OK(unjit_free(result));
  }
  OK(unjit_free(pair));
  return NULL;
}

static void threads_share_an_instance_and_not_their_errors(void) {
  unjit_instance *instance = new_instance();
  pthread_t threads[4];
  for (int index = 0; index < 4; index++) pthread_create(&threads[index], NULL, call_many_times, instance);
  for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
  REQUIRE(calls_of(instance) == 100);
  OK(unjit_free(instance));
}

int main(int count, char **arguments) {
  void (*tests[])(void) = {
      a_model_describes_itself,
      a_saved_model_loads_from_bytes_with_options,
      instances_keep_their_own_state,
      every_kind_of_value_goes_in_and_comes_out,
      tensors_use_the_callers_memory,
      a_tensor_goes_through_dlpack_and_back,
      operators_take_names_and_seeds,
      an_instance_can_be_changed,
      a_gradient_passes_through_calls_and_operators,
      limits_end_a_call,
      wrong_pointers_and_sizes_are_errors,
      threads_share_an_instance_and_not_their_errors,
  };
  REQUIRE(count == 3);
  model_path = arguments[1];
  scratch_path = arguments[2];
  OK(unjit_model_load(model_path, NULL, &model));
  for (size_t index = 0; index < sizeof tests / sizeof *tests; index++) {
    tests[index]();
    free_kept();
  }
  OK(unjit_free(model));
  printf("unjit %s\n", unjit_version());
}
