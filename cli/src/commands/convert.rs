//! `unjit convert`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use unjit::{Options, Shape, Size};

use crate::{Source, files, usage};

#[derive(Args)]
pub struct Convert {
    #[command(flatten)]
    source: Source,
    /// The next argument of forward, which every call is held to: image=batch,3,?,224 or ids=1,8:int64, rate=* for
    /// anything, or x=example.npy for that file's sizes and dtype. With no --input, any shape runs
    #[arg(short, long = "input", value_name = "[NAME=]SIZES[:DTYPE]")]
    inputs: Vec<String>,
    /// Change the float weights to this dtype, and with them the float inputs. A half type halves the file
    #[arg(long, value_name = "float16|bfloat16|float32|float64")]
    dtype: Option<unjit::DType>,
    /// The file to write [default: the model's name, with .unjit]
    #[arg(short, long)]
    output: Option<PathBuf>,
}

impl Convert {
    pub fn run(self, base: Options) -> Result<()> {
        let output = self.output.unwrap_or_else(|| self.source.model.with_extension("unjit"));
        if output.canonicalize().is_ok_and(|output| self.source.model.canonicalize().is_ok_and(|model| model == output))
        {
            return Err(usage(format!("{} is the model itself; choose another name with -o", output.display())));
        }
        let mut options = self.source.options(base);
        for (index, input) in self.inputs.iter().enumerate() {
            let (name, shape) =
                input.rsplit_once('=').map_or((format!("input{index}"), &**input), |(n, s)| (n.into(), s));
            options = options.input(name, shape_of(shape).with_context(|| format!("--input {input}"))?);
        }
        let mut model = self.source.load(&options)?;
        if let Some(dtype) = self.dtype {
            model = model.instance()?.to_dtype(dtype).map_err(usage)?.model().clone();
        }
        model.save(&output)?;
        if let Some(written) = output.metadata().ok().filter(|written| written.is_file()) {
            say!("wrote {} ({})", output.display(), super::bytes(written.len()));
        }
        Ok(())
    }
}

fn shape_of(text: &str) -> Result<Shape> {
    if !files::is_readable(Path::new(text)) {
        return text.parse().map_err(usage);
    }
    let example = files::read_tensor(Path::new(text), None)?;
    Ok(Shape::tensor(example.shape().iter().copied().map(Size::Fixed), example.dtype()))
}
