//! `unjit run`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use unjit::{Model, Options, Signature, Value, tools};

use crate::arguments::{self, Arguments, Calling, Chunking, Given, borrowed};
use crate::leaves::{as_tensor, leaves, summarize};
use crate::{Source, Usage, complain, files, usage};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    calling: Calling,
    #[command(flatten)]
    chunking: Chunking,
    /// The file to write, or the folder to fill if an input is a folder [default: print a summary]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// The extension of the files written to a folder [default: npy for one result, and npz for several]
    #[arg(long, value_parser = clap::builder::PossibleValuesParser::new(files::WRITABLE), requires = "output")]
    format: Option<String>,
    /// The sample rate of a .wav output [default: that of the first .wav input]
    #[arg(long, value_name = "HERTZ", requires = "output")]
    sample_rate: Option<std::num::NonZero<u32>>,
}

type Leaves = Vec<(String, Value<'static>)>;

/// It shows only on a terminal.
fn progress(count: usize, unit: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{wide_bar}} {{pos}}/{{len}} {unit}, {{eta}} left"))?;
    Ok(ProgressBar::new(count as u64).with_style(style))
}

fn print(leaves: &[(String, Value)]) -> Result<()> {
    leaves.iter().try_for_each(|(name, leaf)| summarize(leaf).map(|summary| say!("{name}: {summary}")))
}

impl Run {
    pub fn run(self, base: Options) -> Result<()> {
        let folder_output = self.calling.inputs.iter().any(|input| {
            Path::new(input).is_dir() || input.split_once('=').is_some_and(|(_, path)| Path::new(path).is_dir())
        });
        self.output.iter().filter(|_| !folder_output).try_for_each(|output| files::check_output(output))?;
        let model = self.source.load(&self.source.options(base))?;
        let signature = self.calling.signature(&model)?;
        let given = self.calling.given(&signature)?;
        if let Some(folder) = given.iter().map(|given| Path::new(given.text)).find(|path| path.is_dir()) {
            return self.run_folder(&model, &signature, &given, folder);
        }
        let bar = if self.chunking.chunk.is_some() { progress(0, "chunks")? } else { ProgressBar::hidden() };
        self.compute(&model, &signature, &arguments::read(&given, &signature, None)?, &bar, |leaves| {
            bar.finish_and_clear();
            self.output
                .as_ref()
                .map_or_else(|| print(leaves), |output| files::write(output, leaves, || self.rate(&given, None)))
        })
    }

    fn rate(&self, given: &[Given], member: Option<&Path>) -> Result<u32> {
        let mut paths = given.iter().map(|given| arguments::path_of(given.text, member));
        match (self.sample_rate, paths.find(|path| files::has_extension(path, "wav"))) {
            (Some(rate), _) => Ok(rate.get()),
            (None, Some(path)) => files::read_sample_rate(&path),
            (None, None) => Err(usage("no input is a .wav file, so give the output's rate with --sample-rate")),
        }
    }

    /// Each file is a stream of its own. One that fails does not stop the others.
    fn run_folder(&self, model: &Model, signature: &Signature, given: &[Given], folder: &Path) -> Result<()> {
        let paths = files::list(folder)?;
        ensure!(!paths.is_empty(), "{} holds no .{} file", folder.display(), files::READABLE.join(" or ."));
        if let Some(output) = &self.output {
            std::fs::create_dir_all(output).with_context(|| format!("cannot make the folder {}", output.display()))?;
            let target = output.canonicalize()?;
            if given.iter().any(|given| Path::new(given.text).canonicalize().is_ok_and(|input| input == target)) {
                return Err(usage("the results would overwrite the inputs; choose another folder with -o"));
            }
        }
        let (bar, mut written, mut failed) = (progress(paths.len(), "files")?, HashSet::new(), 0);
        for path in bar.wrap_iter(paths.iter()) {
            let member = Path::new(path.file_name().unwrap_or_default());
            let deliver = |leaves: &[(String, Value)]| match &self.output {
                Some(output) => {
                    let extension = self.format.as_deref().unwrap_or(if leaves.len() == 1 { "npy" } else { "npz" });
                    let target = output.join(member.with_extension(extension));
                    ensure!(written.insert(target.clone()), "another input has been written to {}", target.display());
                    files::write(&target, leaves, || self.rate(given, Some(member)))
                }
                None => bar.suspend(|| {
                    say!("{}", path.display());
                    print(leaves)
                }),
            };
            let outcome = arguments::read(given, signature, Some(member))
                .and_then(|arguments| self.compute(model, signature, &arguments, &ProgressBar::hidden(), deliver));
            match outcome {
                Err(error) if error.is::<Usage>() => return Err(error),
                Err(error) => {
                    failed += 1;
                    bar.suspend(|| complain("error", &format!("{}: {error:#}", path.display())));
                }
                Ok(()) => {}
            }
        }
        bar.finish_and_clear();
        ensure!(failed == 0, "{failed} of {} files failed", paths.len());
        Ok(())
    }

    fn compute(
        &self,
        model: &Model,
        signature: &Signature,
        arguments: &Arguments,
        bar: &ProgressBar,
        deliver: impl FnOnce(&[(String, Value)]) -> Result<()>,
    ) -> Result<()> {
        arguments::require_all(arguments, signature)?;
        let (instance, mut results) = (model.instance()?, Vec::new());
        self.chunking.for_each(arguments, |arguments, count| {
            results.push(instance.run(self.calling.call(borrowed(arguments)))?);
            bar.set_length(count as u64);
            bar.inc(1);
            Ok(())
        })?;
        if self.chunking.chunk.is_some() { deliver(&join(&results)?) } else { deliver(&leaves(&results[0])) }
    }
}

/// Joins each part of the chunks' results along its last dimension. A chunk may give None in place of a part.
fn join(results: &[Value]) -> Result<Leaves> {
    let all: Vec<_> = results.iter().flat_map(leaves).collect();
    let mut parts: Vec<(&str, Vec<_>)> = Vec::new();
    for (name, leaf) in all.iter().filter(|(_, leaf)| !matches!(leaf, Value::None)) {
        let tensor =
            as_tensor(leaf)?.with_context(|| format!("{name} is no tensor or number, so it cannot be joined"))?;
        match parts.iter_mut().find(|(known, _)| known == name) {
            Some((_, tensors)) => tensors.push(tensor),
            None => parts.push((name, vec![tensor])),
        }
    }
    let joined = |(name, tensors): (&str, Vec<_>)| {
        Ok((
            name.to_owned(),
            tools::join(&tensors).with_context(|| format!("cannot join the chunks of {name}"))?.into(),
        ))
    };
    parts.into_iter().map(joined).collect()
}
