//! Prints the settings that the tracer would use in this environment, and the file it would write.

use std::process::ExitCode;

use rocsys_settings::{Error, ProcessFacts, Settings};

fn show() -> Result<(), Error> {
    println!("enabled: {}", rocsys_settings::enabled()?);
    let settings = Settings::load(&[])?;
    println!("{settings:#?}");
    let trace = settings.output.expand(&ProcessFacts::current());
    println!("trace: {}", trace.display());
    Ok(())
}

fn main() -> ExitCode {
    match show() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
