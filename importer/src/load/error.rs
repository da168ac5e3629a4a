//! Why a file does not load.

use crate::schema::SchemaError;

/// Each message reads on from a mention of the file, as in "cannot load model.pt: it is damaged".
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is {what}, not a TorchScript file; {advice}")]
    NotTorchScript { what: &'static str, advice: &'static str },
    #[error("it is damaged ({0}); download or save it again")]
    Damaged(String),
    #[error("it holds {0}, which unjit does not support")]
    Unsupported(String),
    #[error("it holds only code that AOTInductor compiled, and no graph; save the program with `torch.export.save`")]
    OnlyCompiledCode,
    #[error("it is over a limit: {0}")]
    OverLimit(String),
    #[error("its code cannot be read, at {file}:{line}: {message}")]
    Code { file: String, line: usize, message: String },
    #[error("the tch loader is not available ({0}); install `unjit[torch]`, which has torch 2.15.0 exactly")]
    NoLibtorch(String),
    #[error("libtorch failed: {0}")]
    Libtorch(String),
    #[error("there is no loader named {0:?}; choose `tch` or `native`")]
    UnknownLoader(String),
    #[error(transparent)]
    Schema(#[from] SchemaError),
}

pub(super) type Result<T, E = LoadError> = std::result::Result<T, E>;

pub(super) fn damaged(what: impl Into<String>) -> LoadError {
    LoadError::Damaged(what.into())
}
