//! A `.pt` file made with no torch.

use std::io::{Cursor, Write};

use unjit::{Loader, Model, Options};

const CODE: &str = r#"class Counter(Module):
  __parameters__ = []
  __buffers__ = []
  training : bool
  calls : int
  def forward(self: __torch__.Counter,
    x: Tensor,
    rounds: int=1) -> Tensor:
    self.calls = torch.add(self.calls, 1)
    y = x
    for _0 in range(rounds):
      if torch.gt(torch.dim(y), 1):
        y0 = torch.t(y)
      else:
        y0 = y
      y = torch.add(y0, self.calls)
    return y
  def double(self: __torch__.Counter,
    x: Tensor) -> Tuple[Tensor, List[int]]:
    return (torch.mul_(x, 2), torch.size(x))
"#;

/// A module with one attribute, `calls`. Its `forward` transposes and adds that, `rounds` times.
pub fn counter_file() -> Vec<u8> {
    let members: [(&str, &[u8]); 4] = [
        ("code/__torch__.py", CODE.as_bytes()),
        ("data.pkl", b"\x80\x02c__torch__\nCounter\n)\x81}(X\x08\0\0\0training\x89X\x05\0\0\0callsK\0ub."),
        ("constants.pkl", b"\x80\x02)."),
        ("version", b"3\n"),
    ];
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(format!("counter/{name}"), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn counter(options: Options) -> Model {
    options.loader(Loader::Native).load_bytes(&counter_file()).unwrap()
}

pub fn saved(model: &Model) -> Vec<u8> {
    let mut bytes = Vec::new();
    model.write(&mut bytes).unwrap();
    bytes
}
