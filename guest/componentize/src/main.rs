//! Wraps a core module built with `wit-bindgen` as a component. No adapter is
//! linked, so a module that imports anything its world lacks is an error.

use std::{env, error::Error, fs};

use wit_component::ComponentEncoder;

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<_> = env::args_os().skip(1).collect();
    let [module, component] = paths.as_slice() else {
        return Err("usage: componentize MODULE.wasm COMPONENT.wasm".into());
    };
    let mut encoder = ComponentEncoder::default().validate(true).module(&fs::read(module)?)?;
    Ok(fs::write(component, encoder.encode()?)?)
}
