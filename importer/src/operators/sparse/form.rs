//! The parts of a sparse tensor, and the changes between its layouts.

use unjit_graph::ops::methods::{Arrange, Container, Elementwise, Factory, Index, Reduce, Scalar, Sort, Tensor, View};
use unjit_graph::{DType, Op, SPARSE_MARK, Type};

use super::support_only;
use crate::convert::{Builder, IntoVar, Var};
use crate::operators::factories::count_to;

/// The codes of `torch.layout`: a list of coordinates, compressed rows, and compressed columns.
pub const COO: i64 = 1;
pub const CSR: i64 = 2;
pub const CSC: i64 = 4;

/// The items of the tuple that [`Literal::sparse_tensor`](unjit_graph::Literal::sparse_tensor) describes.
///
/// The first dimensions are sparse. Any later ones are dense: they are those of each entry's value.
#[derive(Clone, Copy)]
pub struct Sparse<'b> {
    pub b: &'b Builder<'b>,
    pub layout: Var<'b>,
    pub sizes: Var<'b>,
    /// In COO, a column of coordinates for each entry. Otherwise, where each row or column starts among the entries.
    pub indices: Var<'b>,
    /// In COO, None. Otherwise, each entry's place within its row or column.
    pub places: Var<'b>,
    pub values: Var<'b>,
    /// Whether the entries are known to be in order, with no two in one place. It is true of compressed layouts.
    pub is_ordered: Var<'b>,
}

pub fn is_sparse<'b>(b: &'b Builder, x: Var<'b>) -> Var<'b> {
    let items = vec![Type::Int, Type::Any, Type::Tensor, Type::Any, Type::Tensor, Type::Bool, Type::Str];
    b.single(Op::IsInstance { types: vec![Type::Tuple(items)] }, x)
}

/// `x`, made dense if it is sparse.
pub fn as_dense<'b>(b: &'b Builder<'b>, x: Var<'b>) -> Var<'b> {
    b.when(is_sparse(b, x), || Sparse::of(b, x).to_dense(), || x)
}

/// Which of the rows or columns that start at `starts` each entry is in.
pub fn decompressed<'b>(b: &'b Builder, starts: Var<'b>) -> Var<'b> {
    let counts = (starts.slice(0, 1, (), 1) - starts.slice(0, (), -1, 1)).to(DType::I64);
    count_to(b, counts.size(0)).repeat_each(counts, 0)
}

/// Where each of `count` rows starts among entries that are in order, and then where the last one ends.
pub fn compressed<'b>(b: &'b Builder, rows: Var<'b>, count: Var<'b>) -> Var<'b> {
    rows.to(DType::I64).search(count_to(b, count.scalar_add(1)), false)
}

impl<'b> Sparse<'b> {
    pub fn of(b: &'b Builder<'b>, x: Var<'b>) -> Self {
        let [layout, sizes, indices, places, values, is_ordered, _] = x.unpack();
        Sparse { b, layout, sizes: sizes.container_copy(), indices, places, values, is_ordered }
    }

    pub fn coo(
        b: &'b Builder<'b>,
        sizes: Var<'b>,
        indices: Var<'b>,
        values: Var<'b>,
        is_ordered: impl IntoVar,
    ) -> Self {
        let (layout, places, is_ordered) = (b.constant(COO), b.constant(()), b.constant(is_ordered));
        Sparse { b, layout, sizes, indices, places, values, is_ordered }
    }

    /// Keeps the places, in the first `sparse_rank` dimensions, that hold anything but zeros.
    pub fn from_dense(b: &'b Builder<'b>, x: Var<'b>, sparse_rank: Var<'b>) -> Self {
        let is_kept = x.ne(0).unsqueeze(-1).flatten(sparse_rank, -1).any(-1, false);
        let indices = is_kept.nonzero().transpose(0, 1).contiguous(0);
        Sparse::coo(b, x.sizes(), indices, x.unsqueeze(0).index([is_kept.unsqueeze(0)]), true)
    }

    pub fn tuple(self) -> Var<'b> {
        let Sparse { b, layout, sizes, indices, places, values, is_ordered } = self;
        b.tuple((layout, sizes.container_copy(), indices, places, values, is_ordered, SPARSE_MARK))
    }

    /// `yes()` if the condition holds, and otherwise this.
    pub fn unless(self, condition: Var<'b>, yes: impl FnOnce() -> Self) -> Self {
        Sparse::of(self.b, self.b.when(condition, || yes().tuple(), || self.tuple()))
    }

    pub fn is_coo(self) -> Var<'b> {
        self.layout.equals(COO)
    }

    pub fn is_coalesced(self) -> Var<'b> {
        self.is_ordered.scalar_or(self.values.size(0).less(2))
    }

    pub fn sparse_rank(self) -> Var<'b> {
        self.b.when(self.is_coo(), || self.indices.size(0), || self.b.constant(2))
    }

    pub fn sparse_sizes(self) -> Var<'b> {
        self.sizes.sequence_slice((), self.sparse_rank(), 1)
    }

    /// An int64 column of coordinates for each entry.
    pub fn coordinates(self) -> Var<'b> {
        let b = self.b;
        let expanded = || {
            support_only(b, self.indices.rank().equals(1), "on a batch of compressed sparse matrices");
            let [outer, inner] = [decompressed(b, self.indices), self.places.to(DType::I64)];
            b.when(self.layout.equals(CSR), || b.list((outer, inner)).stack(0), || b.list((inner, outer)).stack(0))
        };
        b.when(self.is_coo(), || self.indices, expanded)
    }

    pub fn to_coo(self) -> Self {
        let is_ordered = self.is_ordered.scalar_and(self.layout.not_equal(CSC));
        Sparse::coo(self.b, self.sizes, self.coordinates(), self.values, is_ordered)
    }

    /// The sparse sizes as a column, and the strides that a contiguous tensor of those sizes has.
    fn extents(self) -> [Var<'b>; 2] {
        let sizes = self.sparse_sizes().from_data(DType::I64);
        let strides = sizes.pad([-1, 1], "constant", 1).flip([0]).cumulative_prod(0, ()).flip([0]);
        [sizes.unsqueeze(1), strides.unsqueeze(1)]
    }

    /// A number for each entry's place, which rises in row-major order.
    pub fn keys(self) -> Var<'b> {
        let ([sizes, strides], coordinates) = (self.extents(), self.coordinates());
        let is_inside = coordinates.ge(0).logical_and(coordinates.lt(sizes)).all((), false).to_bool();
        self.b.need(is_inside, "a sparse tensor's indices to lie within its sizes {}", &[self.sizes]);
        (coordinates * strides).sum(0, false, ())
    }

    /// Zeros for the values of this many entries.
    pub fn zero_values(self, count: Var<'b>) -> Var<'b> {
        let sizes = self.b.list(count).sequence_join(self.values.sizes().sequence_slice(1, (), 1));
        sizes.full(0, self.values.dtype(), ())
    }

    /// In COO and in order, with the values of each place added up.
    pub fn coalesced(self) -> Self {
        let x = self.to_coo();
        x.unless(x.is_coalesced().not(), || {
            let ([keys, destinations, _], [sizes, strides]) = (x.keys().unique((), false).unpack(), x.extents());
            let values = x.zero_values(keys.size(0)).index_update(0, destinations, x.values, "sum", true);
            Sparse::coo(x.b, x.sizes, keys.floor_div(strides).remainder(sizes), values, true)
        })
    }

    /// The transpose of a matrix. Its entries keep their order.
    pub fn transposed(self) -> Self {
        let b = self.b;
        let is_matrix = self.sizes.length().equals(2).scalar_and(self.sparse_rank().equals(2));
        b.need(is_matrix, "a sparse matrix with no dense dimensions, not the sizes {}", &[self.sizes]);
        let sizes = b.list((self.sizes.item(1), self.sizes.item(0)));
        let other_layout = b.when(self.layout.equals(CSR), || b.constant(CSC), || b.constant(CSR));
        let flipped = || Sparse::coo(b, sizes, self.indices.flip([0]), self.values, false);
        Sparse { sizes, layout: other_layout, ..self }.unless(self.is_coo(), flipped)
    }

    pub fn in_layout(self, layout: Var<'b>) -> Self {
        let b = self.b;
        let converted = || {
            support_only(b, b.tuple((COO, CSR, CSC)).contains(layout), "with a layout other than COO, CSR or CSC");
            self.to_coo().unless(layout.not_equal(COO), || self.compress(layout))
        };
        self.unless(self.layout.not_equal(layout), converted)
    }

    fn compress(self, layout: Var<'b>) -> Self {
        let (b, x) = (self.b, self.to_coo());
        support_only(b, x.sparse_rank().equals(2), "on anything but one matrix");
        let by_columns = || {
            let sizes = b.list((x.sizes.item(1), x.sizes.item(0)));
            Sparse::coo(b, sizes, x.indices.flip([0]), x.values, false)
        };
        let x = x.unless(layout.equals(CSC), by_columns).coalesced();
        let [outer, places] = x.indices.unbind(0).unpack();
        Sparse { layout, sizes: self.sizes, indices: compressed(b, outer, x.sizes.item(0)), places, ..x }
    }

    pub fn to_dense(self) -> Var<'b> {
        let count = self.sparse_sizes().from_data(DType::I64).prod((), false, ()).to_int();
        self.zero_values(count).index_update(0, self.keys(), self.values, "sum", true).view(self.sizes)
    }

    /// The elements of a dense tensor, broadcast to these sizes, at each entry.
    pub fn pick(self, dense: Var<'b>) -> Var<'b> {
        dense.expand(self.sizes).index(self.coordinates().unbind(0))
    }

    /// A new tensor with the same entries and other values.
    pub fn with_values(self, values: Var<'b>) -> Var<'b> {
        Sparse { values, ..self }.tuple()
    }
}
