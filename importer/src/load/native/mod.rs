use super::{archive::Archive, error::*};
pub fn load(_: &Archive, _: &[crate::schema::Schema]) -> Result<crate::module::TorchModule> {
    Err(LoadError::Unsupported("code that needs libtorch".into()))
}
