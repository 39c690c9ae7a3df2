//! Shows every node of a Weir deployment at once.

mod arguments;
mod doctor;
mod stats;
mod survey;
mod text;
mod top;
mod usage;

use arguments::{Arguments, Command};
use clap::Parser;
use std::io::{self, Write};
use std::process::ExitCode;

/// `doctor` exits with 1 for a fault that it found, so a command that could not run has another code.
const COULD_NOT_RUN: u8 = 2;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Arguments::parse(), &mut io::stdout()).await {
        Ok(code) => code,
        // A reader such as `head` has seen enough.
        Err(error)
            if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("weir-cli: {}", text::printable(format!("{error:#}")));
            ExitCode::from(COULD_NOT_RUN)
        }
    }
}

async fn run(arguments: Arguments, out: &mut impl Write) -> anyhow::Result<ExitCode> {
    let weir = arguments.deployment.client()?;
    let nodes = weir.nodes().await?;
    match arguments.command {
        Command::Stats(options) => stats::run(&nodes, &options, out).await?,
        Command::Top(options) => top::run(&weir, nodes, &options, out).await?,
        Command::Usage(options) => usage::run(&weir, &nodes, &options, out).await?,
        Command::Doctor => return doctor::run(&nodes, out).await,
    }
    Ok(ExitCode::SUCCESS)
}
