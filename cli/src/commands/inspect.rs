//! `unjit inspect`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use unjit::tools::{self, MethodSurvey, Survey};
use unjit::{Model, Options};

use super::bytes;
use crate::Source;
use crate::leaves::show;

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    source: Source,
    /// Print the graph of every function too
    #[arg(long)]
    graph: bool,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(self, base: Options) -> Result<()> {
        let model = tools::load_anyway(self.source.options(base).device("cpu"), &self.source.model)?;
        let (survey, graph) =
            (tools::survey(&model, &self.source.device)?, self.graph.then(|| tools::graph_text(&model)));
        if self.json {
            say!("{}", ascii(&format!("{:#}", to_json(&model, &survey, graph))));
        } else {
            print(&model, &survey);
            if self.source.device.starts_with("cuda") {
                section("run on the host", uses(&survey, |method| &method.on_host));
            }
            graph.inspect(|graph| say!("\n{}", graph.trim_end()));
        }
        Ok(())
    }
}

/// JSON in which no name can steer a terminal.
fn ascii(json: &str) -> String {
    let unit = |unit: u16| if unit < 0x7f { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    json.encode_utf16().map(unit).collect()
}

fn to_json(model: &Model, survey: &Survey, graph: Option<String>) -> serde_json::Value {
    let input = |parameter: &unjit::Parameter| {
        let default = parameter.default.as_ref().map(show);
        json!({"name": parameter.name, "type": parameter.annotation, "shape": parameter.shape, "default": default})
    };
    let lack =
        |missing: &tools::Missing| json!({"what": missing.what, "count": missing.count, "places": missing.places});
    let method = |MethodSurvey { name, signature, missing, on_host }: &MethodSurvey| {
        let inputs: Vec<_> = signature.parameters.iter().map(input).collect();
        let [unsupported, on_host] = [missing, on_host].map(|all| all.iter().map(lack).collect::<Vec<_>>());
        json!({"name": name, "inputs": inputs, "output": signature.result, "unsupported": unsupported, "on_host": on_host})
    };
    json!({
        "class": model.class_name(""),
        "loader": survey.loader,
        "methods": survey.methods.iter().map(method).collect::<Vec<_>>(),
        "state": model.state_names(),
        "modules": survey.modules,
        "tensors": survey.tensors,
        "tensor_bytes": survey.tensor_bytes,
        "extra_files": model.extra_files().map(|(name, file)| (name, file.len())).collect::<std::collections::BTreeMap<_, _>>(),
        "operators": survey.operators,
        "graph": graph,
    })
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) {
    let mut lines = lines.into_iter().peekable();
    say!("{title}:{}", if lines.peek().is_none() { " none" } else { "" });
    lines.for_each(|line| say!("  {}", line.replace('\n', "\\n")));
}

fn print(model: &Model, survey: &Survey) {
    let Survey { modules, tensors, .. } = survey;
    let (class, size) = (model.class_name("").unwrap_or_default(), bytes(survey.tensor_bytes as u64));
    say!("model: {} ({modules} modules, {tensors} tensors, {size})", class.escape_debug());
    survey.loader.iter().for_each(|loader| say!("loader: {loader}"));
    section("methods", survey.methods.iter().map(|method| format!("{}{}", method.name, method.signature)));
    section("state", model.state_names());
    section("extra files", model.extra_files().map(describe_file));
    let mut operators: Vec<_> = survey.operators.iter().collect();
    operators.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    section("operators", operators.iter().map(|(name, count)| format!("{count:>5}  {name}")));
    section("unsupported", uses(survey, |method| &method.missing));
}

/// Its contents too, if they are a short text.
fn describe_file((name, contents): (&str, &[u8])) -> String {
    const LONGEST_SHOWN: usize = 2000;
    let text = str::from_utf8(contents).ok().filter(|text| (1..=LONGEST_SHOWN).contains(&text.len()));
    format!(
        "{name} ({}){}",
        bytes(contents.len() as u64),
        text.map(|text| format!(": {}", text.trim_end())).unwrap_or_default()
    )
}

fn uses(survey: &Survey, of: fn(&MethodSurvey) -> &[tools::Missing]) -> Vec<String> {
    let mut lines = Vec::new();
    for method in &survey.methods {
        for tools::Missing { what, count, places } in of(method) {
            lines.push(format!("{count:>5}  {what}, in {}", method.name));
            lines.extend(places.iter().map(|place| format!("         {place}")));
        }
    }
    lines
}
