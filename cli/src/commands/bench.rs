//! `unjit bench`.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use unjit::tools::{self, Profile, StepProfile};
use unjit::{Model, Options};

use crate::Source;
use crate::arguments::{self, Arguments, Calling, views};
use crate::leaves::show;

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    calling: Calling,
    /// How long to keep calling
    #[arg(long, default_value = "2", value_parser = |text: &str| arguments::seconds(text))]
    seconds: Duration,
    /// List the steps by their time, with their speed and their module
    #[arg(long)]
    profile: bool,
    /// Print the optimized graph that the call runs
    #[arg(long)]
    plan: bool,
}

impl Bench {
    pub fn run(self, base: Options) -> Result<()> {
        let start = Instant::now();
        let model = self.source.load(&self.source.options(base))?;
        let loading = start.elapsed();
        let (arguments, instance) = (self.arguments(&model)?, model.instance()?);
        arguments.iter().for_each(|(name, value)| say!("input {name}: {}", show(value)));
        let call = || self.calling.call(views(&arguments));
        let timed = || {
            let (call, start) = (call(), Instant::now());
            instance.run(call).map(|_| start.elapsed())
        };
        say!("load {loading:.2?}, first call {:.2?}, threads {}", timed()?, model.threads());

        let span = if self.profile { self.seconds / 2 } else { self.seconds };
        let mut times = repeat(span, timed)?;
        times.sort();
        let (median, slow) = (times[times.len() / 2], times[times.len() * 9 / 10]);
        say!("{} calls: median {median:.2?}, fastest {:.2?}, 90th percentile {slow:.2?}", times.len(), times[0]);
        if self.profile {
            let mut profile = Profile::default();
            let rounds = repeat(span, || tools::run_profiled(&instance, call(), &mut profile).map(drop))?.len();
            print_steps(profile.steps, rounds as f64);
        }
        if self.plan {
            say!("\n{}", tools::plan_text(&instance, &call())?);
        }
        Ok(())
    }

    /// A tensor that the input list describes, and the command line leaves out, is random. Its open sizes are 1.
    fn arguments(&self, model: &Model) -> Result<Arguments> {
        let (signature, mut arguments) = (self.calling.signature(model)?, self.calling.arguments(model)?);
        for (parameter, listed) in signature.parameters.iter().zip(tools::listed_tensors(model, self.calling.method())?)
        {
            if let Some((dtype, sizes)) = listed.filter(|_| arguments.iter().all(|(name, _)| *name != parameter.name)) {
                let sizes: Vec<_> = sizes.iter().map(|size| size.unwrap_or(1)).collect();
                arguments.push((parameter.name.clone(), arguments::random(&sizes, dtype)?.into()));
            }
        }
        arguments::require_all(&arguments, &signature).map(|()| arguments)
    }
}

/// Runs `work` at least once, and until `span` has passed.
fn repeat<T>(span: Duration, mut work: impl FnMut() -> unjit::Result<T>) -> Result<Vec<T>> {
    let (start, mut results) = (Instant::now(), vec![work()?]);
    while start.elapsed() < span {
        results.push(work()?);
    }
    Ok(results)
}

fn print_steps(mut steps: Vec<StepProfile>, rounds: f64) {
    steps.sort_by_key(|step| std::cmp::Reverse(step.time));
    let total: f64 = steps.iter().map(|step| step.time.as_secs_f64()).sum();
    say!("\n{:>10} {:>6} {:>6} {:>7} {:>15}  step, shapes, module", "ms/call", "share", "runs", "replays", "speed");
    for StepProfile { op, module, shapes, calls, replays, time, flops, bytes, .. } in steps {
        let seconds = time.as_secs_f64().max(1e-12);
        let speed = match (flops, bytes) {
            (0, 0) => String::new(),
            (0, _) => format!("{:.1} GB/s   ", bytes as f64 / seconds / 1e9),
            _ => format!("{:.1} GFLOP/s", flops as f64 / seconds / 1e9),
        };
        let (each, share, runs) = (seconds * 1e3 / rounds, seconds * 100.0 / total, calls as f64 / rounds);
        let replays = replays as f64 / rounds;
        say!("{each:>10.4} {share:>5.1}% {runs:>6.0} {replays:>7.0} {speed:>15}  {op}  {shapes}  {module}");
    }
}
