//! How a model is loaded.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use unjit_importer::{File, LoadOptions};

use crate::custom::{Builder, Converter, Operand};
use crate::error::file_error;
use crate::{DType, Error, Model, Result, Shape, import};

const ONLY_UNJIT_IS_MAPPED: &str = "`mmap` needs the path of a .unjit file; make one with `unjit convert`";

/// What reads a `.pt` file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loader {
    /// libtorch, in the `unjit-loader` process.
    Tch,
    /// unjit's own reader, in pure Rust.
    Native,
}

impl FromStr for Loader {
    type Err = Error;

    fn from_str(name: &str) -> Result<Loader> {
        name.parse().map(Loader::of).map_err(|error| invalid!("{error}"))
    }
}

impl Loader {
    pub(crate) fn of(loader: unjit_importer::Loader) -> Loader {
        if loader == unjit_importer::Loader::Tch { Loader::Tch } else { Loader::Native }
    }
}

/// Loads a model with settings other than the defaults.
///
/// ```no_run
/// let model = unjit::Options::new().input("image", "batch,3,?,224".parse()?).threads(2).load("model.pt")?;
/// # Ok::<(), unjit::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Options {
    pub(crate) inputs: Option<Vec<(String, Shape)>>,
    pub(crate) threads: Option<usize>,
    pub(crate) device: Option<String>,
    pub(crate) loading: LoadOptions,
    pub(crate) converters: Vec<(String, Arc<Converter>)>,
    pub(crate) default_dtype: Option<DType>,
    pub(crate) precision: Option<DType>,
    pub(crate) mmap: bool,
    pub(crate) defer_unsupported: bool,
    /// As `defer_unsupported`, with no warnings, for a tool that reports by itself.
    pub(crate) allow_unsupported: bool,
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// Adds an entry to the input list, which names `forward`'s arguments by position and checks them on every call.
    pub fn input(mut self, name: impl Into<String>, shape: Shape) -> Options {
        self.inputs.get_or_insert_default().push((name.into(), shape));
        self
    }

    /// Sets the whole input list.
    pub fn inputs(self, entries: Vec<(String, Shape)>) -> Options {
        Options { inputs: Some(entries), ..self }
    }

    /// The most threads that a call uses; 1 is the caller's alone. The default is `OMP_NUM_THREADS`, or else the
    /// CPUs that the process may use.
    pub fn threads(self, count: usize) -> Options {
        Options { threads: Some(count), ..self }
    }

    /// Where the model runs. It is `cpu`, which is the default, `cuda` or `cuda:N`.
    pub fn device(self, name: impl Into<String>) -> Options {
        Options { device: Some(name.into()), ..self }
    }

    /// The dtype of the floats that a model makes where its code names none, as in `zeros(3)` or a quotient of integers.
    /// It stands for `torch.set_default_dtype`, and is float32 otherwise.
    pub fn default_dtype(self, dtype: DType) -> Options {
        Options { default_dtype: Some(dtype), ..self }
    }

    /// With bfloat16 or float16, the weights of linear layers may be rounded to that, which halves the memory that a call
    /// reads. Arguments, results and sums keep their dtypes. The default, float32, rounds nothing.
    pub fn precision(self, dtype: DType) -> Options {
        Options { precision: Some(dtype), ..self }
    }

    /// Maps a `.unjit` file in place of reading it, so that a weight which has been packed is not in memory twice.
    ///
    /// Nothing may write to the file while the model lives: that would change its results, or end the process. Deleting
    /// the file is safe, and so is renaming another over it, as [`Model::save`] does.
    pub fn mmap(self, map: bool) -> Options {
        Options { mmap: map, ..self }
    }

    /// Loads a model whose `forward` has an operator that unjit lacks, with a [warning](Model::warnings). A call fails
    /// only if it reaches that operator.
    pub fn defer_unsupported(self, defer: bool) -> Options {
        Options { defer_unsupported: defer, ..self }
    }

    /// Chooses what reads a `.pt` file. The default is `UNJIT_LOADER`, or else tch where it is installed.
    pub fn loader(mut self, loader: Loader) -> Options {
        self.loading.loader =
            Some(if loader == Loader::Tch { unjit_importer::Loader::Tch } else { unjit_importer::Loader::Native });
        self
    }

    /// Adds an operator, given its whole schema, or replaces one of PyTorch's, given a name such as `aten::add.Tensor`.
    ///
    /// The function runs once for each use of the operator in a `.pt` file. See [`custom`](crate::custom).
    pub fn converter(
        mut self,
        operator: impl Into<String>,
        convert: impl Fn(&mut Builder, &[Operand]) -> Result<Operand> + Send + Sync + 'static,
    ) -> Options {
        self.converters.push((operator.into(), Arc::new(convert)));
        self
    }

    /// Where `unjit-loader` and libtorch are, if they are not beside the running program.
    #[doc(hidden)]
    pub fn folders(mut self, loader: Option<PathBuf>, libtorch: Option<PathBuf>) -> Options {
        (self.loading.loader_folder, self.loading.libtorch_folder) = (loader, libtorch);
        self
    }

    /// Loads a `.pt`, a `.pt2` or a `.unjit` file. Its contents tell which it is.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Model> {
        self.open(path.as_ref())
    }

    fn open(&self, path: &Path) -> Result<Model> {
        let read = || {
            let mut file = std::fs::File::open(path).map_err(file_error)?;
            let metadata = file.metadata().map_err(file_error)?;
            let mut start = Vec::new();
            (&mut file).take(unjit_graph::file::MAGIC.len() as u64).read_to_end(&mut start).map_err(file_error)?;
            let is_unjit = start == unjit_graph::file::MAGIC;
            if self.mmap {
                ensure!(is_unjit && metadata.is_file(), "{ONLY_UNJIT_IS_MAPPED}");
                import::build(unjit_graph::file::map(&file).map_err(file_error)?, self)
            } else if !metadata.is_file() {
                // A pipe can be read only once. One that starts wrongly may never end.
                let limit = if is_unjit || start.starts_with(b"PK") { u64::MAX } else { 512 };
                file.take(limit).read_to_end(&mut start).map_err(file_error)?;
                self.load_bytes(&start)
            } else if is_unjit {
                import::from_unjit(&mut start.chain(file), metadata.len(), self)
            } else {
                import::from_pytorch(File::Path(path), self)
            }
        };
        read().map_err(|error| error.within(format_args!("cannot load {}", path.display())))
    }

    /// Loads the contents of a `.pt`, a `.pt2` or a `.unjit` file.
    pub fn load_bytes(&self, mut bytes: &[u8]) -> Result<Model> {
        ensure!(!self.mmap, "{ONLY_UNJIT_IS_MAPPED}");
        if bytes.starts_with(&unjit_graph::file::MAGIC) {
            let length = bytes.len() as u64;
            import::from_unjit(&mut bytes, length, self)
        } else {
            import::from_pytorch(File::Bytes(bytes), self)
        }
    }
}
