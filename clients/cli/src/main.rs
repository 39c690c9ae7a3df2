//! Shows every node of a Weir deployment at once.

mod arguments;
mod billing;
mod chart;
mod controls;
mod dashboard;
mod doctor;
mod explain;
mod limits;
mod policies;
mod reasons;
mod refusals;
mod replay;
mod rule_use;
mod scan;
mod stats;
mod survey;
mod text;
mod top;
mod usage;
mod wallets;

use arguments::{Arguments, Command};
use clap::Parser;
use std::io::{self, Write};
use std::process::ExitCode;

/// `doctor` and `policies diff` exit with 1 for what they find, so a failure to run has another code.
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
    if let Command::Replay(options) = &arguments.command {
        return replay::run(options, out).map(|()| ExitCode::SUCCESS);
    }
    let weir = arguments.deployment.client()?;
    if let Some(need) = arguments.command.need_of_the_module().filter(|_| !weir.uses_module()) {
        anyhow::bail!(need);
    }
    match arguments.command {
        Command::Stats(options) => stats::run(&weir.nodes().await?, &options, out).await?,
        Command::Top(options) => top::run(&weir, weir.nodes().await?, &options, out).await?,
        Command::Usage(options) => usage::run(&weir, &weir.nodes().await?, &options, out).await?,
        Command::Explain(options) => explain::run(&weir, &options, out).await?,
        Command::Controls(options) => {
            controls::run(&weir, &weir.nodes().await?, &options, out).await?
        }
        Command::Policies(options) => return policies::run(&weir, &options, out).await,
        Command::Doctor(options) => return doctor::run(&weir, &options, out).await,
        Command::Dashboard(options) => dashboard::run(weir, options, out).await?,
        Command::Replay(_) => unreachable!("it needs no server, and has run above"),
    }
    Ok(ExitCode::SUCCESS)
}
