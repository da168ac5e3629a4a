//! What a library can be asked to compute: `activation(product + bias + residual)`.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Library {
    Blas,
    Dnn,
}

impl Library {
    /// The environment variable that turns it off.
    pub(super) fn switch(self) -> &'static str {
        match self {
            Library::Blas => "UNJIT_CUDA_BLAS",
            Library::Dnn => "UNJIT_CUDA_DNN",
        }
    }

    pub(super) fn title(self) -> &'static str {
        match self {
            Library::Blas => "cuBLASLt",
            Library::Dnn => "cuDNN",
        }
    }

    /// Tells the user that slower kernels take its place, and why.
    pub fn warn(self, cause: impl fmt::Display) {
        let (title, switch) = (self.title(), self.switch());
        eprintln!("unjit: warning: using unjit's own kernels in place of {title}: {cause} ({switch}=off hides this)");
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Task {
    Product(Product),
    Convolution(Convolution),
}

impl Task {
    pub fn epilogue(&self) -> Epilogue {
        match self {
            Task::Product(product) => product.epilogue,
            Task::Convolution(convolution) => convolution.epilogue,
        }
    }
}

/// The type of all of a task's tensors. Sums are float32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    F32,
    F16,
    BF16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LibraryActivation {
    Relu,
    /// cuDNN lacks it.
    GeluTanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Epilogue {
    /// It has an element for each column or channel.
    pub has_bias: bool,
    /// It is laid out as the result is.
    pub has_residual: bool,
    pub activation: Option<LibraryActivation>,
}

/// A batch of matrices, `step` elements apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Matrices {
    pub sizes: [usize; 2],
    pub strides: [usize; 2],
    pub step: usize,
}

/// A batch of `input @ weight`, with a contiguous result.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Product {
    pub element: Element,
    /// What float32 factors may be rounded to, so that tensor cores take them.
    pub precision: Element,
    pub epilogue: Epilogue,
    pub count: usize,
    pub input: Matrices,
    pub weight: Matrices,
}

/// A convolution of dense channels-last tensors. It has a bias. Each list has an entry for each of three axes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Convolution {
    pub element: Element,
    /// As in [`Product`]. With float32, factors may still be rounded to TF32, as in PyTorch.
    pub precision: Element,
    pub epilogue: Epilogue,
    pub images: usize,
    pub groups: usize,
    /// The channels of all groups.
    pub inputs: usize,
    pub outputs: usize,
    pub input: [usize; 3],
    pub output: [usize; 3],
    pub kernel: [usize; 3],
    pub stride: [usize; 3],
    pub dilation: [usize; 3],
    pub padding: [usize; 3],
}

/// Those of a task's tensors on the device. One that it does not have is 0.
#[derive(Clone, Copy, PartialEq)]
pub struct Addresses {
    pub result: u64,
    pub input: u64,
    pub weight: u64,
    pub bias: u64,
    pub residual: u64,
}

impl Addresses {
    /// The address of what the libraries add to a product, and its factor. They want an address even for none.
    pub(super) fn addend(&self) -> (u64, f32) {
        if self.residual == 0 { (self.result, 0.0) } else { (self.residual, 1.0) }
    }
}
