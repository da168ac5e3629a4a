//! `unjit check`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use unjit::tools::{Culprit, Reference};
use unjit::{Call, ErrorKind, Model, Options, Value, tools};

use crate::arguments::{self, Calling, Chunking, borrowed};
use crate::compare::{Verdict, compare};
use crate::files::recording;
use crate::{Source, usage};

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    calling: Calling,
    #[command(flatten)]
    chunking: Chunking,
    /// Replay the calls that unjit.recorder saved in this folder. It needs no torch
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["inputs", "method", "chunk"])]
    recording: Option<PathBuf>,
    /// The largest error allowed in a float, as a share of the largest expected magnitude in its tensor
    #[arg(long, default_value = "1e-4", value_name = "SHARE")]
    tolerance: f64,
}

/// A result, or the text of a failure.
type Outcome = Result<Value<'static>, String>;

/// The worst verdict on each part of the result, over all the calls so far.
#[derive(Default)]
struct Tally {
    worst: Vec<Verdict>,
    calls: usize,
    /// The numbers of the calls that differ, from 1.
    failed: Vec<usize>,
}

impl Tally {
    fn add(&mut self, method: &str, ours: unjit::Result<Value>, expected: &Outcome, tolerance: f64) -> Result<()> {
        let only = |matches, remark| vec![Verdict { name: "call".into(), matches, error: f64::INFINITY, remark }];
        let verdicts = match (ours, expected) {
            (Ok(ours), Ok(expected)) => compare(&ours, expected, tolerance)?,
            (Ok(_), Err(raised)) => only(false, format!("returned a result where PyTorch raised: {raised}")),
            (Err(error), Err(_)) if matches!(error.kind(), ErrorKind::Raised | ErrorKind::Invalid) => {
                only(true, "fails, as it does in PyTorch".into())
            }
            (Err(error), _) => only(false, format!("failed: {error}")),
        };
        self.calls += 1;
        self.failed.extend(verdicts.iter().any(|verdict| !verdict.matches).then_some(self.calls));
        for mut verdict in verdicts {
            if !matches!(method, "__call__" | "forward") {
                verdict.name = format!("{method} {}", verdict.name);
            }
            match self.worst.iter_mut().find(|known| known.name == verdict.name) {
                Some(known) if (!verdict.matches, verdict.error) > (!known.matches, known.error) => *known = verdict,
                Some(_) => {}
                None => self.worst.push(verdict),
            }
        }
        Ok(())
    }

    fn print(&self) {
        for Verdict { name, matches, remark, .. } in &self.worst {
            say!("{} {name}: {remark}", if *matches { "ok     " } else { "DIFFERS" });
        }
    }

    fn conclude(&self) -> Result<()> {
        match (self.calls, &self.failed[..]) {
            (1, []) => say!("unjit matches PyTorch"),
            (calls, []) => say!("unjit matches PyTorch on all {calls} calls"),
            (1, _) => bail!("unjit differs from PyTorch"),
            (calls, failed @ [first, ..]) => {
                bail!("unjit differs from PyTorch on {} of {calls} calls, first on call {first}", failed.len())
            }
        }
        Ok(())
    }
}

impl Check {
    pub fn run(self, base: Options) -> Result<()> {
        let options = self.source.options(base);
        let model = self.source.load(&options)?;
        match &self.recording {
            Some(folder) => self.replay(&model, folder),
            None => self.run_beside_libtorch(&model, &options),
        }
    }

    fn replay(&self, model: &Model, folder: &Path) -> Result<()> {
        let (instance, mut tally) = (model.instance()?, Tally::default());
        for path in recording::list(folder)? {
            let recording::Recorded { method, positional, named, outcome } = recording::read(&path)?;
            let call = Call::new(&method).args(positional);
            let call = named.into_iter().fold(call, |call, (name, value)| call.named(name, value));
            tally.add(&method, instance.run(self.calling.limited(call)), &outcome, self.tolerance)?;
        }
        tally.print();
        tally.conclude()
    }

    fn run_beside_libtorch(&self, model: &Model, options: &Options) -> Result<()> {
        if !tools::is_torchscript(model) {
            return Err(usage(
                "PyTorch cannot run a .unjit file; check the .pt file that it came from, or give a --recording",
            ));
        }
        let arguments = self.calling.arguments(model)?;
        arguments::require_all(&arguments, &self.calling.signature(model)?)?;
        let open = || Reference::open(options, &self.source.model, model);
        let (instance, mut reference, mut tally) = (model.instance()?, open()?, Tally::default());
        self.chunking.for_each(&arguments, |arguments, _| {
            let call = self.calling.call(borrowed(arguments));
            let expected = reference.call(&call)?;
            tally.add(self.calling.method(), instance.run(call), &Ok(expected), self.tolerance)
        })?;
        tally.print();
        if let Some(&first) = tally.failed.first() {
            let (mut reference, mut number) = (open()?, 0);
            self.chunking.for_each(&arguments, |arguments, _| {
                let call = self.calling.call(borrowed(arguments));
                number += 1;
                match number.cmp(&first) {
                    std::cmp::Ordering::Less => drop(reference.call(&call)?),
                    std::cmp::Ordering::Equal => self.name_culprit(&mut reference, &call)?,
                    std::cmp::Ordering::Greater => {}
                }
                Ok(())
            })?;
        }
        tally.conclude()
    }

    fn name_culprit(&self, reference: &mut Reference, call: &Call) -> Result<()> {
        let difference = |ours: &Value, theirs: &Value| match compare(ours, theirs, self.tolerance) {
            Ok(verdicts) => verdicts.into_iter().find(|verdict| !verdict.matches).map(|verdict| verdict.remark),
            Err(error) => Some(error.to_string()),
        };
        match reference.find_culprit(call, &difference)? {
            Some(Culprit { operator, place, difference }) => {
                say!("the first node that differs: {operator}\n  {difference}");
                place.inspect(|place| say!("  at {place}"));
            }
            None => say!("each node alone is within the tolerance, so small errors add up, or an optimization differs"),
        }
        Ok(())
    }
}
