//! What a call of a small graph does, beyond its result.

use unjit_runtime::{Limits, Profile};

use crate::parse;

fn count_replays(graph: &str) -> u64 {
    let ((model, method, arguments), mut profile) = (parse::model(graph), Profile::default());
    model.call(&model.new_state().unwrap(), method, arguments, Limits::default(), Some(&mut profile)).unwrap();
    profile.steps.iter().map(|step| step.replays).sum()
}

#[test]
fn a_kernel_that_declines_is_counted() {
    let replays = |residual: &str| {
        let body = "y = linear(x, float32[4, 4], None) sum = add(y, residual) yield sum";
        count_replays(&format!("(x: float32[2, 4], residual: {residual}) {{ {body} }}"))
    };
    assert_eq!(replays("float32[2, 4]"), 0);
    assert_eq!(replays("float32[1, 4]"), 1);
}

#[test]
fn a_kernel_that_fails_is_not_replayed() {
    let graph = "(x: float32[1, 100000]) {
        spectrum = stft(x, 16, 4, None, float32[16], True, 'reflect', False, None, True, None)
        y = abs(spectrum)
        yield y
    }";
    let (model, method, arguments) = parse::model(graph);
    let limits = Limits { memory: Some(1000), ..Limits::default() };
    let error = model.call(&model.new_state().unwrap(), method, arguments, limits, None).unwrap_err();
    // The replay would have asked for the complex spectrum, which is twice as large.
    assert!(error.to_string().contains(&format!("{} bytes", 9 * 25001 * size_of::<f32>())), "{error}");
}

#[test]
fn a_call_cannot_change_what_its_caller_holds() {
    let graph = "(x: float32[64], items: [float32[64]]) {
        item = get_item(items, 0)
        _ = write(item, 7)
        _ = write(x, 7)
        other = exp(float32[1])
        _ = set_view(x, other)
        _ = append(items, x)
        yield None
    }";
    let (model, method, arguments) = parse::model(graph);
    let (x, items) = (arguments[0].as_tensor().unwrap(), &arguments[1]);
    let elements = x.elements::<f32>().unwrap();
    model.call(&model.new_state().unwrap(), method, arguments.clone(), Limits::default(), None).unwrap();
    assert_eq!((x.sizes(), elements), (&[64][..], &[2.0; 64][..]));
    let items: Vec<unjit_runtime::Tensor> = items.get().unwrap();
    assert_eq!((items.len(), items[0].elements::<f32>().unwrap()), (1, elements));
}
