//! Exceptions, printing, futures, devices, and questions about modes that inference answers one way.

use unjit_graph::ops::methods::{Container, Tensor, View};
use unjit_graph::ops::{ScalarOp, TextOp};
use unjit_graph::{DType, Literal};

use super::Table;

/// Adds operators whose result is the same whatever their arguments are.
fn always(t: &mut Table, overloads: &str, result: Literal) {
    t.row(overloads, move |b| {
        b.rest(0);
        b.constant(result.clone())
    });
}

pub(super) fn register(t: &mut Table) {
    t.direct("prim::RaiseException", ScalarOp::Raise, "msg cls");
    t.row("prim::Print", |b| {
        let template = vec!["{}"; b.rest(0).len()].join(" ");
        b.op(TextOp::Format, (template.as_str(), b.tuple(b.rest(0)))).apply(ScalarOp::Print)
    });
    t.row("_assert_scalar _assert_async _assert_async.msg", |b| {
        let message = || b.op(ScalarOp::Raise, (b.at_or(1, "an assertion failed"), ()));
        b.when(b.at(0).apply(ScalarOp::ToBool), || b.constant(()), message)
    });
    t.row("_unwrap_optional", |b| {
        b.require(b.at(0).is_none().apply(ScalarOp::Not), "an optional that is None was unwrapped");
        b.at(0)
    });
    t.row("prim::unchecked_unwrap_optional wait prim::awaitable_wait prim::awaitable_nowait", |b| b.at(0));
    t.direct("hash.generic", ScalarOp::Hash, "value");
    t.row("prim::IfThenElse", |b| b.when(b.at(0), || b.at(1), || b.at(2)));

    always(t, "warn prim::index", Literal::None);
    always(t, "profiler::_record_function_exit profiler::_record_function_exit._RecordFunction", Literal::None);
    // The code asserts that its record is not None.
    always(t, "profiler::_record_function_enter profiler::_record_function_enter_new", Literal::Tuple(Vec::new()));
    t.row("_autocast_to_reduced_precision", |b| {
        b.ignore("cuda_enabled cuda_dtype");
        let [x, is_on, dtype] = b.args("self cpu_enabled cpu_dtype");
        b.when(is_on, || b.when(x.dtype().equals(DType::F32), || x.to(dtype), || x), || x)
    });
    t.row("_autocast_to_full_precision", |b| {
        b.ignore("cuda_enabled");
        let [x, is_on] = b.args("self cpu_enabled");
        let is_half = || b.tuple((DType::F16, DType::BF16)).contains(x.dtype());
        b.when(is_on, || b.when(is_half(), || x.to(DType::F32), || x), || x)
    });
    always(t, "is_scripting prim::is_cpu", Literal::Bool(true));
    always(
        t,
        "is_autocast_enabled is_autocast_cpu_enabled has_torch_function _is_tracing _get_tracing_state \
         _nnpack_available is_vulkan_available prim::is_cuda prim::is_ipu prim::is_maia prim::is_meta \
         prim::is_mkldnn prim::is_mps prim::is_mtia prim::is_sparse prim::is_sparse_csr prim::is_vulkan prim::is_xla \
         prim::is_xpu is_conj is_neg",
        Literal::Bool(false),
    );
    always(t, "prim::device device device.with_index", Literal::Device);
    always(t, "prim::type", Literal::Str("cpu".into()));
    // `torch.strided`.
    always(t, "prim::layout", Literal::Int(0));
    always(t, "get_device", Literal::Int(-1));
    always(t, "get_autocast_dtype", Literal::Int(DType::BF16.code()));
    // torchvision asks, to choose between resizing bytes and floats. Every SIMD level gives the same results here.
    always(t, "_get_cpu_capability", Literal::Str("AVX2".into()));
}
