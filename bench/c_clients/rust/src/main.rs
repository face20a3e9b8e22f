//! Runs a model through the `ort` crate, with the library that `ORT_DYLIB_PATH` names.
//! c_library.py describes its input and output.

use std::error::Error;
use std::str::FromStr;

use ort::session::{Session, SessionInputValue};
use ort::value::{DynValue, Tensor, TensorElementType};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn numbers<T: FromStr<Err: Error + 'static>>(text: &str) -> Result<Vec<T>> {
    text.split_whitespace().map(|x| Ok(x.parse()?)).collect()
}

fn tensor(line: &str, kind: Option<TensorElementType>) -> Result<DynValue> {
    let (shape, elements) = line.split_once(':').ok_or("an input has no colon")?;
    let shape = numbers::<i64>(shape)?;
    Ok(match kind {
        Some(TensorElementType::Int64) => {
            Tensor::from_array((shape, numbers::<i64>(elements)?))?.into_dyn()
        }
        _ => Tensor::from_array((shape, numbers::<f32>(elements)?))?.into_dyn(),
    })
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, model, threads, runs] = &arguments[..] else {
        return Err("usage: client MODEL THREADS RUNS".into());
    };
    let environment = ort::init().build()?;
    let mut session = Session::builder(&environment)?
        .with_intra_threads(threads.parse()?)?
        .commit_from_file(model)?;
    let mut inputs = Vec::new();
    for (input, line) in session.inputs().iter().zip(std::io::stdin().lines()) {
        let value = tensor(&line?, input.dtype().tensor_type())?;
        inputs.push((input.name().to_owned(), value));
    }
    for left in (0..runs.parse::<u32>()?).rev() {
        let feeds: Vec<(&str, SessionInputValue)> = inputs
            .iter()
            .map(|(name, value)| (name.as_str(), value.into()))
            .collect();
        let outputs = session.run(feeds)?;
        if left == 0 {
            let (shape, elements) = outputs[0].try_extract_tensor::<f32>()?;
            println!("[{:?}, {elements:?}]", &shape[..]);
        }
    }
    Ok(())
}
