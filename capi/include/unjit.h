// The C API of unjit, which runs PyTorch TorchScript models with no libtorch.
//
// These rules hold wherever a function does not say otherwise.
//
// Errors.  A function returns UNJIT_OK, or a code whose message unjit_last_error() has. It writes its result through
//          its last parameters. After an error, a handle there is NULL.
// Owners.  Each handle that you are given is yours to pass to unjit_free() once, in any order: a handle keeps alive
//          whatever it needs. A function only borrows its arguments, until it returns.
// Threads. Any thread may call any function, and threads may share a handle. Nothing may use options or limits while
//          one of their setters runs, or a tensor's elements while something writes to them.
// Text.    Names and messages are UTF-8, and end with a zero. A submodule, method or attribute has a dotted name, such
//          as "encoder.forward". The top module's name is "".
// Checks.  A null pointer, a handle of another type and sizes that overflow are errors. An array may be NULL if its
//          count is 0. A freed handle, or an array that is shorter than its count, cannot be detected.

#pragma once

// cbindgen made this file from capi/src/api. Change that, and see capi/cbindgen.toml.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct DLManagedTensorVersioned;

// A model with one stream's state. It shares the model's weights, so it is cheap to make.
//
// Calls from several threads run at once if the model has no state, and take turns if it has. A function that changes
// the instance waits for the calls that are running.
typedef struct unjit_instance unjit_instance;

// When a call must give up. They may serve many calls.
typedef struct unjit_limits unjit_limits;

// A model's code, weights and initial state. It never changes. Calls go to a unjit_instance of it.
typedef struct unjit_model unjit_model;

// Settings for loading a model. They may serve many loads.
typedef struct unjit_options unjit_options;

// An argument or a result: a tensor, a number, a string or a container. Only a tensor's elements can change.
typedef struct unjit_value unjit_value;

// How a function ended: UNJIT_OK, or one of the UNJIT_ERROR codes. A later release may add to those.
typedef int32_t unjit_status;

// The type of a tensor's elements: one of the UNJIT_DTYPE constants, whose numbers are PyTorch's.
typedef int32_t unjit_dtype;

// Returns true if the call must stop. It may not call unjit, throw or jump out.
typedef bool (*unjit_stop_fn)(void *context);

// What a value is: one of the UNJIT_KIND constants.
typedef int32_t unjit_kind;

// Gives memory back to its owner. It is called once, on any thread, and may not throw or jump out.
typedef void (*unjit_release_fn)(void *context);

// Where a tensor's elements are. Its pointers are valid until the tensor's handle is freed.
typedef struct {
  // The first element. Do not write through it unless the tensor is writable.
  void *data;
  // The size of each dimension.
  const int64_t *sizes;
  // How many elements apart the neighbours along each dimension lie. A result may have any strides.
  const int64_t *strides;
  size_t rank;
  unjit_dtype dtype;
  // The N of "cuda:N" if `data` is a GPU's address, or else -1.
  int32_t gpu;
  bool writable;
} unjit_tensor_info;

#define UNJIT_OK 0

// A file cannot be read or written, or is damaged.
#define UNJIT_ERROR_FILE 1

// A handle, an option or an argument is wrong.
#define UNJIT_ERROR_INVALID 2

// PyTorch can do this and unjit cannot.
#define UNJIT_ERROR_UNSUPPORTED 3

// The model raised an exception or failed an assertion.
#define UNJIT_ERROR_RAISED 4

// An allocation failed, or would pass the call's limit.
#define UNJIT_ERROR_OUT_OF_MEMORY 5

// The call passed its deadline, or was asked to stop.
#define UNJIT_ERROR_INTERRUPTED 6

// The GPU, its driver or NVRTC is missing or has failed.
#define UNJIT_ERROR_DEVICE 7

// A bug in unjit.
#define UNJIT_ERROR_INTERNAL 8

#define UNJIT_KIND_NONE 0

#define UNJIT_KIND_BOOL 1

#define UNJIT_KIND_INT 2

#define UNJIT_KIND_FLOAT 3

#define UNJIT_KIND_COMPLEX 4

#define UNJIT_KIND_STRING 5

// The device that the model runs on. It has no contents.
#define UNJIT_KIND_DEVICE 6

#define UNJIT_KIND_TENSOR 7

#define UNJIT_KIND_TUPLE 8

#define UNJIT_KIND_LIST 9

#define UNJIT_KIND_DICT 10

// Its keys are the names of its fields.
#define UNJIT_KIND_NAMED_TUPLE 11

// Its one key is the member's name, and its one item is the member's value.
#define UNJIT_KIND_ENUM 12

// An object of a script class. Its keys are the names of its attributes.
#define UNJIT_KIND_OBJECT 13

#define UNJIT_DTYPE_UINT8 0

#define UNJIT_DTYPE_INT8 1

#define UNJIT_DTYPE_INT16 2

#define UNJIT_DTYPE_INT32 3

#define UNJIT_DTYPE_INT64 4

#define UNJIT_DTYPE_FLOAT16 5

#define UNJIT_DTYPE_FLOAT32 6

#define UNJIT_DTYPE_FLOAT64 7

#define UNJIT_DTYPE_COMPLEX64 9

#define UNJIT_DTYPE_COMPLEX128 10

#define UNJIT_DTYPE_BOOL 11

#define UNJIT_DTYPE_BFLOAT16 15

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.2.0". The text is never freed.
const char *unjit_version(void);

// Frees a handle of any type, and does nothing to NULL. No other thread may be using that handle.
unjit_status unjit_free(const void *handle);

// The message of the calling thread's last error, or "". It is valid until that thread's next error.
const char *unjit_last_error(void);

// Makes options with the defaults.
unjit_status unjit_options_new(unjit_options **result);

// Sets where the model runs: "cpu", which is the default, "cuda" or "cuda:N". The load checks it.
unjit_status unjit_options_set_device(unjit_options *options, const char *device);

// Sets the most threads that a call uses; 1 is the caller's alone. The default is OMP_NUM_THREADS, or else the CPUs
// that the process may use.
unjit_status unjit_options_set_threads(unjit_options *options, size_t count);

// Adds an entry to the input list, which names forward's arguments by position and checks them on every call. A shape
// is written as "batch,3,?,224" is.
unjit_status unjit_options_add_input(unjit_options *options, const char *name, const char *shape);

// Sets the dtype of the floats that a model makes where its code names none, as torch.set_default_dtype would.
unjit_status unjit_options_set_default_dtype(unjit_options *options, unjit_dtype dtype);

// With bfloat16 or float16, lets the weights of linear layers be rounded to that. Arguments and results keep their
// dtypes.
unjit_status unjit_options_set_precision(unjit_options *options, unjit_dtype dtype);

// Maps a .unjit file in place of reading it. Nothing may write to the file while the model lives.
unjit_status unjit_options_set_mmap(unjit_options *options, bool map);

// Loads a model that has an operator that unjit lacks, with a warning. A call fails only if it reaches that operator.
unjit_status unjit_options_set_defer_unsupported(unjit_options *options, bool defer);

// Loads a .pt or a .unjit file. Its contents tell which it is. `options` may be NULL.
unjit_status unjit_model_load(const char *path, const unjit_options *options, unjit_model **result);

// Loads the contents of such a file. The model keeps no pointer into them. `options` may be NULL.
unjit_status unjit_model_load_bytes(const void *bytes,
                                    size_t length,
                                    const unjit_options *options,
                                    unjit_model **result);

// Writes a .unjit file, which loads faster than a .pt file. A failure leaves what was at the path.
unjit_status unjit_model_save(const unjit_model *model, const char *path);

// Gives a list of strings: what deserved notice during the load, such as a method other than forward that cannot run.
unjit_status unjit_model_warnings(const unjit_model *model, unjit_value **result);

// Gives a list of strings: the names of the archive's extra files.
unjit_status unjit_model_extra_files(const unjit_model *model, unjit_value **result);

// Gives the contents of an extra file, with no zero after them. They are valid until this model's handle is freed.
unjit_status unjit_model_extra_file(const unjit_model *model, const char *name, const char **bytes, size_t *length);

// Gives a list of strings: the names of a module's methods.
unjit_status unjit_model_methods(const unjit_model *model, const char *module, unjit_value **result);

// Gives a list of strings: the names of a module's direct submodules.
unjit_status unjit_model_children(const unjit_model *model, const char *module, unjit_value **result);

// Gives a list of strings: the names of a module's attributes, apart from its submodules.
unjit_status unjit_model_attributes(const unjit_model *model, const char *module, unjit_value **result);

// Gives a list of strings: which of a module's own attributes are parameters.
unjit_status unjit_model_parameters(const unjit_model *model, const char *module, unjit_value **result);

// Gives a list of strings: which of a module's own attributes are buffers.
unjit_status unjit_model_buffers(const unjit_model *model, const char *module, unjit_value **result);

// Gives a string: what a method takes and returns, as "(x: Tensor, gain: float = 1.0) -> Tensor".
unjit_status unjit_model_signature(const unjit_model *model, const char *method, unjit_value **result);

// Makes a new stream, in the model's initial state.
unjit_status unjit_instance_new(const unjit_model *model, unjit_instance **result);

// Makes another instance, which goes on from this one's state.
unjit_status unjit_instance_clone(const unjit_instance *instance, unjit_instance **result);

// Gives the model that this is now an instance of.
unjit_status unjit_instance_model(const unjit_instance *instance, unjit_model **result);

// Gives a model whose initial state is this instance's current one. Saving that keeps the model as it now is.
unjit_status unjit_instance_snapshot(const unjit_instance *instance, unjit_model **result);

// Calls a method. "__call__" is forward with the module's hooks. Parameters that have defaults may be left out.
//
// The method's in-place writes reach a writable tensor, and go to a copy of a read-only one. The result shares no
// memory with the arguments or the model. A call that fails keeps the writes that it made, and the instance stays
// usable.
unjit_status unjit_call(const unjit_instance *instance,
                        const char *method,
                        const unjit_value *const *arguments,
                        size_t count,
                        unjit_value **result);

// As unjit_call(), with names or limits, either of which may be NULL. `names` has an entry for each argument: NULL for
// those that go by position, which come first.
unjit_status unjit_call_with(const unjit_instance *instance,
                             const char *method,
                             const unjit_value *const *arguments,
                             const char *const *names,
                             size_t count,
                             const unjit_limits *limits,
                             unjit_value **result);

// Gives a copy of an attribute as it is now. Its tensors are read-only, since no write to them would reach the model.
unjit_status unjit_instance_attribute(const unjit_instance *instance, const char *name, unjit_value **result);

// Sets an attribute of this instance alone to a copy of `value`, which must be of its type. Unless calls can change
// that attribute, each method is compiled again at its next call; the weights are not packed again.
unjit_status unjit_instance_set_attribute(unjit_instance *instance, const char *name, const unjit_value *value);

// Switches to training mode, in which dropout drops and batch norms use each batch's statistics. A model loads in eval
// mode.
unjit_status unjit_instance_set_training(unjit_instance *instance, bool training);

// Converts the float parameters and buffers to another float dtype.
unjit_status unjit_instance_set_dtype(unjit_instance *instance, unjit_dtype dtype);

// Changes the most threads that this instance's calls use.
unjit_status unjit_instance_set_threads(unjit_instance *instance, size_t count);

// Moves the instance, with its state, to "cpu", "cuda" or "cuda:N".
unjit_status unjit_instance_set_device(unjit_instance *instance, const char *device);

// Goes back to the model's initial state.
unjit_status unjit_instance_reset(unjit_instance *instance);

// Makes the random numbers that the model draws from here on repeatable. They are not PyTorch's.
unjit_status unjit_instance_seed(unjit_instance *instance, uint64_t seed);

// Gives the length of the state in bytes, and writes those to `buffer` if its capacity is enough. With a capacity of
// 0, `buffer` may be NULL.
unjit_status unjit_instance_save_state(const unjit_instance *instance, void *buffer, size_t capacity, size_t *length);

// Replaces the state with one that was saved from any instance of the same model.
unjit_status unjit_instance_load_state(unjit_instance *instance, const void *bytes, size_t length);

// Makes limits that let a call do anything.
unjit_status unjit_limits_new(unjit_limits **result);

// Makes a call fail with UNJIT_ERROR_INTERRUPTED once it has run for this long.
unjit_status unjit_limits_set_timeout(unjit_limits *limits, double seconds);

// Makes a call fail with UNJIT_ERROR_OUT_OF_MEMORY if it would hold more than this, besides its arguments and the
// model.
unjit_status unjit_limits_set_max_memory(unjit_limits *limits, size_t bytes);

// Makes a call fail with UNJIT_ERROR_INTERRUPTED once `stop(context)` is true. That is asked often, on the thread that
// makes the call. NULL takes it away.
unjit_status unjit_limits_set_stop(unjit_limits *limits, unjit_stop_fn stop, void *context);

// Gives what kind of value this is.
unjit_status unjit_value_kind(const unjit_value *value, unjit_kind *result);

// Makes another handle to the same value. No elements are copied.
unjit_status unjit_value_share(const unjit_value *value, unjit_value **result);

// Makes None.
unjit_status unjit_value_new_none(unjit_value **result);

// Makes the argument for a parameter of type Device. It stands for the device that the call runs on.
unjit_status unjit_value_new_device(unjit_value **result);

// Makes a bool.
unjit_status unjit_value_new_bool(bool flag, unjit_value **result);

// Makes an int. A dtype is the int of its UNJIT_DTYPE constant.
unjit_status unjit_value_new_int(int64_t number, unjit_value **result);

// Makes a float.
unjit_status unjit_value_new_float(double number, unjit_value **result);

// Makes a complex number.
unjit_status unjit_value_new_complex(double real, double imaginary, unjit_value **result);

// Makes a string from a copy of `length` bytes of UTF-8.
unjit_status unjit_value_new_string(const char *text, size_t length, unjit_value **result);

// Reads a bool. Another kind of value is an error, here and below.
unjit_status unjit_value_bool(const unjit_value *value, bool *result);

// Reads an int.
unjit_status unjit_value_int(const unjit_value *value, int64_t *result);

// Reads a float.
unjit_status unjit_value_float(const unjit_value *value, double *result);

// Reads a complex number.
unjit_status unjit_value_complex(const unjit_value *value, double *real, double *imaginary);

// Reads a string, which a zero follows. The text is valid until this handle is freed. `length` may be NULL.
unjit_status unjit_value_string(const unjit_value *value, const char **text, size_t *length);

// Makes a tuple, which serves for a named tuple too. It shares the items, whose handles are still yours to free.
unjit_status unjit_value_new_tuple(const unjit_value *const *items, size_t count, unjit_value **result);

// Makes a list. It shares the items, whose handles are still yours to free.
unjit_status unjit_value_new_list(const unjit_value *const *items, size_t count, unjit_value **result);

// Makes a list of ints, such as an operator takes for sizes or dimensions.
unjit_status unjit_value_new_ints(const int64_t *numbers, size_t count, unjit_value **result);

// Makes a dict, in this order. It shares the keys and the items, whose handles are still yours to free.
unjit_status unjit_value_new_dict(const unjit_value *const *keys,
                                  const unjit_value *const *items,
                                  size_t count,
                                  unjit_value **result);

// Makes a named tuple, an enum or an object, as `kind` says. It shares the items, whose handles are still yours to
// free.
unjit_status unjit_value_new_record(unjit_kind kind,
                                    const char *class_name,
                                    const char *const *names,
                                    const unjit_value *const *items,
                                    size_t count,
                                    unjit_value **result);

// Gives how many items a container has. All the kinds from UNJIT_KIND_TUPLE on are containers.
unjit_status unjit_value_length(const unjit_value *value, size_t *result);

// Gives an item of a container, counting from 0.
unjit_status unjit_value_item(const unjit_value *value, size_t index, unjit_value **result);

// Gives the key of that item. Lists and plain tuples have no keys.
unjit_status unjit_value_key(const unjit_value *value, size_t index, unjit_value **result);

// Gives the item whose key is this string. It is an error if there is none.
unjit_status unjit_value_find(const unjit_value *value, const char *key, unjit_value **result);

// Gives a string: the name of the class of a named tuple, an enum or an object.
unjit_status unjit_value_class_name(const unjit_value *value, unjit_value **result);

// Makes a read-only tensor over your memory, with no copy. The elements may change between calls, and must stay valid
// while anything uses the tensor or a view of it.
//
// Strides count elements, and cannot be negative. NULL stands for row-major order. A column-major matrix of `rows`
// rows has the strides 1 and `rows`.
unjit_status unjit_tensor_borrow(const void *data,
                                 unjit_dtype dtype,
                                 size_t rank,
                                 const int64_t *sizes,
                                 const int64_t *strides,
                                 unjit_value **result);

// As unjit_tensor_borrow(), but the tensor is writable, and `device` says where its memory is: "cpu", "cuda" or
// "cuda:N". The work that fills a GPU's memory must be done, or queued on the legacy default stream.
//
// Unless `release` is NULL or this fails, `release(context)` is called once the tensor and all its views are freed.
unjit_status unjit_tensor_wrap(void *data,
                               unjit_dtype dtype,
                               size_t rank,
                               const int64_t *sizes,
                               const int64_t *strides,
                               const char *device,
                               unjit_release_fn release,
                               void *context,
                               unjit_value **result);

// Gives where a tensor's elements are, to be read with no copy.
unjit_status unjit_tensor_describe(const unjit_value *tensor, unjit_tensor_info *result);

// Copies the elements to `buffer` in row-major order, whatever their strides and device. They are converted to `dtype`
// as by PyTorch's Tensor.to. `count` is how many the buffer holds, and must be how many the tensor has.
unjit_status unjit_tensor_read(const unjit_value *tensor, unjit_dtype dtype, void *buffer, size_t count);

// Gives the tensor on "cpu", "cuda" or "cuda:N". It is copied unless it is there already.
unjit_status unjit_tensor_to_device(const unjit_value *tensor, const char *device, unjit_value **result);

// Opens "cpu", "cuda" or "cuda:N", to tell whether it can be used. If it cannot, the error says why.
unjit_status unjit_device_check(const char *device);

// Makes a tensor over another library's, with no copy. Unless this fails, unjit owns `managed` from now on, and calls
// its deleter on any thread once the tensor and all its views are freed.
unjit_status unjit_tensor_from_dlpack(struct DLManagedTensorVersioned *managed, unjit_value **result);

// Lends a tensor to another library, with no copy. The result is not a handle: its owner calls its deleter once, on
// any thread. It keeps the elements alive until then, unless they were only borrowed.
unjit_status unjit_tensor_to_dlpack(const unjit_value *tensor, struct DLManagedTensorVersioned **result);

// Calls an operator such as "aten::add", in the first overload that takes these arguments. "aten::" may be left out,
// and "add.Scalar" names one overload. `names` is as in unjit_call_with(), and may be NULL.
//
// It runs on a GPU if an argument is on one. Several results come as a tuple. A result that is a view in PyTorch
// shares its argument's memory here too. An in-place operator writes to its argument, which must be writable; but no
// handle's sizes ever change, so take the result of one such as "unsqueeze_". Offsets count from a tensor's first
// element.
unjit_status unjit_operator(const char *name,
                            const unjit_value *const *arguments,
                            const char *const *names,
                            size_t count,
                            unjit_value **result);

// Gives the most threads that an operator uses. The default is a model's.
unjit_status unjit_operators_threads(size_t *result);

// Sets that, for the whole process. Models have their own.
unjit_status unjit_operators_set_threads(size_t count);

// Makes the random numbers that operators draw from here on repeatable, for the whole process. They are not PyTorch's.
unjit_status unjit_operators_seed(uint64_t seed);

// Marks a tensor of floats, or takes the mark off. From then on, each call and operator that it reaches is recorded,
// so that a gradient can pass back to it. A model's weights get no gradients.
unjit_status unjit_tensor_set_requires_grad(const unjit_value *tensor, bool requires_grad);

// Gives whether a tensor is marked, or was computed from one that is.
unjit_status unjit_tensor_requires_grad(const unjit_value *tensor, bool *result);

// Gives the sum of what unjit_backward() has found for a marked tensor, or None. It is writable, and in row-major
// order.
unjit_status unjit_tensor_grad(const unjit_value *tensor, unjit_value **result);

// Whether the calling thread's calls are recorded. They are at first.
bool unjit_grad_enabled(void);

// Sets that, for the calling thread alone.
void unjit_set_grad_enabled(bool enabled);

// Adds, to the gradient of each marked tensor, that of the sum of `output` times `weights`. For an output of one
// element, `weights` may be NULL. The records that it passes are freed, unless `retain_graph`.
unjit_status unjit_backward(const unjit_value *output, const unjit_value *weights, bool retain_graph);

// As unjit_backward() for lists of outputs and weights, but it adds to nothing. It gives a list with the gradient of
// each tensor in the list `inputs`, or None where the outputs do not depend on that.
unjit_status unjit_gradients(const unjit_value *outputs,
                             const unjit_value *weights,
                             const unjit_value *inputs,
                             bool retain_graph,
                             unjit_value **result);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus
