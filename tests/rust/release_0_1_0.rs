//! A program written for the `unjit` crate of release 0.1.0. It is never changed. The expected numbers are PyTorch's.

use std::path::{Path, PathBuf};
use std::time::Duration;

use unjit::signal::{self, Decibels, Layout, MelFilters, MelScale, Padding, Spectrogram, Window};
use unjit::{Call, DType, ErrorKind, Instance, Loader, Model, Options, Result, Shape, Size, Tensor, Value};

const ROWS: [f32; 3] = [1., 2., 3.];
const FIRST: [f32; 2] = [6., 11.];
const SECOND: [f32; 2] = [19., 29.];

fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases/0.1.0").join(name)
}

fn next(stream: &Instance) -> Result<Vec<f32>> {
    stream.forward([Tensor::from_slice(&ROWS, &[1, 3])?])?.tensor()?.to_vec()
}

#[test]
fn streams() -> Result<()> {
    let model = Model::load(kept("stream.unjit"))?;
    let mut stream = model.instance()?;
    stream.seed(0);
    assert_eq!(next(&stream)?, FIRST);
    for twin in [stream.try_clone()?, stream.to_device("cpu")?, stream.to_float32()?] {
        assert_eq!(next(&twin)?, SECOND);
    }
    let state = stream.save_state()?;
    stream.reset()?;
    assert!(matches!(stream.attribute("calls")?, Value::Int(0)));
    stream.load_state(&state)?;
    assert_eq!(next(&stream)?, SECOND);
    stream.load_state(&std::fs::read(kept("after_three_calls.state")).unwrap())?;
    assert!(matches!(stream.call("summary", [])?.items()?[..], [Value::Tensor(_), Value::Int(3)]));
    Ok(())
}

#[test]
fn converting_and_calling() -> Result<()> {
    let options = Options::new().threads(1).device("cpu").loader(Loader::Native);
    let options = options.input("rows", Shape::tensor([Size::Named("n".into()), Size::Fixed(3)], DType::F32));
    let options = options.converter("aten::relu", |builder, x| builder.call("aten::mul", [x[0].clone(), 2.into()]));
    let mut saved = Vec::new();
    options.load(kept("stream.pt"))?.write(&mut saved)?;
    let stream = Model::from_bytes(&saved)?.instance()?;

    let rows = Tensor::from_vec(ROWS.to_vec(), &[1, 3])?;
    let call = Call::new("forward").arg(&rows).named("gain", 1.0).timeout(Duration::from_secs(60)).max_memory(1 << 30);
    let result = stream.run(call.stop_if(&|| false))?.tensor()?.contiguous()?;
    assert_eq!((result.dtype(), result.shape(), result.gpu()), (DType::F32, &[2][..], None));
    assert_eq!(result.to_dtype(DType::I64)?.as_slice::<i64>()?, [7, 17]);
    assert_eq!(stream.forward([1]).unwrap_err().kind(), ErrorKind::Invalid);
    Ok(())
}

#[test]
fn describing() -> Result<()> {
    let model = Model::load(kept("stream.unjit"))?;
    assert!(model.warnings().is_empty() && model.threads() > 0 && model.device() == "cpu");
    assert_eq!(model.extra_files().collect::<Vec<_>>(), [("labels.txt", &b"left right"[..])]);
    assert_eq!(model.children(""), ["mix"]);
    assert_eq!(model.class_name("mix").as_deref(), Some("Linear"));
    assert_eq!(model.methods("mix"), ["forward"]);
    assert_eq!(model.weights("mix"), ["weight", "bias"]);
    assert!(model.attributes("").contains(&"calls".into()) && model.state_names().contains(&"calls".into()));
    let signature = model.signature("forward")?;
    assert_eq!([&signature.parameters[0].name, &signature.parameters[1].annotation], ["rows", "float"]);
    Ok(())
}

#[test]
fn spectrograms() -> Result<()> {
    let clips = [Tensor::from_vec(vec![1f32; 64], &[64])?];
    let mut settings = Spectrogram::default();
    (settings.window, settings.window_step) = (Window::Hann(8), 4);
    (settings.center, settings.layout) = (Some(Padding::Reflect), Layout::TimeFrequency);
    let power = signal::spectrogram(&clips, &settings)?;
    let level = signal::to_decibels(&power, &Decibels::default(), Some(1))?[0].to_vec::<f32>()?;
    assert!((level[1] + 6.0206).abs() < 1e-3);

    let mut filters = MelFilters::new(16000.0, 2);
    filters.scale = MelScale::Htk;
    assert_eq!(signal::mel_spectrogram(&clips, &settings, &filters)?[0].shape(), [17, 2]);
    Ok(())
}
