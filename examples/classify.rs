//! Prints the best class for a grey image: `cargo run --example classify -- model.pt`.

use unjit::{Model, Tensor};

fn main() -> unjit::Result<()> {
    let path = std::env::args().nth(1).unwrap_or("model.unjit".into());
    let model = Model::load(path)?.instance()?;
    let pixels = vec![0.5f32; 3 * 224 * 224];
    let image = Tensor::from_slice(&pixels, &[1, 3, 224, 224])?;
    let scores = model.forward([image])?.tensor()?.to_vec::<f32>()?;
    let best = (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
    println!("{best:?}");
    Ok(())
}
