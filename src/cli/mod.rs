//! The command line: flags to settings, and one file for each command.

mod action;
mod backup;
mod bulk;
mod check;
mod client;
mod deployment;
mod doctor;
mod explain;
mod flags;
mod following;
mod health;
mod inventory;
mod issuers;
mod job;
mod leaks;
mod limits;
pub mod migrate;
mod output;
mod plan;
mod private_file;
mod progress;
mod request;
mod restore;
mod rotation;
mod run;
mod selection;
mod serials;
mod status;
mod unserved;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::api::crd;
use crate::io::cluster::ApiError;
use crate::model::text::printable;

const EXAMPLES: &str = "Examples:
  oc annotate route shop kubernetes.io/tls-acme=true  Ask for a certificate
  route-acme status -A                                List the managed ones
  route-acme explain shop                             See why one has not come
  route-acme doctor shop.example.com                  Check before you start

Installed on PATH as oc-acme or kubectl-acme, it also runs as `oc acme`.";

/// Certificates from Let's Encrypt, or any ACME CA, for OpenShift
#[derive(Parser)]
#[command(name = "route-acme", version, after_help = EXAMPLES, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Status(status::Status),
    Explain(explain::Explain),
    Doctor(Box<doctor::Doctor>),
    Issuers(issuers::Issuers),
    Limits(limits::Limits),
    Renew(request::Renew),
    Revoke(request::Revoke),
    RotateAccountKey(rotation::RotateAccountKey),
    Backup(backup::MakeBackup),
    Restore(restore::Restore),
    Plan(Box<plan::Plan>),
    Check(check::Check),
    Migrate(Box<migrate::Migrate>),
    Run(Box<run::Run>),
    Respond(run::Respond),
    /// Print the CRDs
    #[command(after_help = "Examples:\n  route-acme crds | oc apply -f -")]
    Crds,
    /// Print a completion script for your shell
    #[command(after_help = "Examples:\n  source <(route-acme completions bash)")]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// Every command and flag, with the variables that stand for them.
pub fn command() -> clap::Command {
    Cli::command()
        .mut_subcommand("run", |run| flags::with_log_library_flags(flags::with_variables(run)))
        .mut_subcommand("respond", flags::with_variables)
        .mut_subcommand("doctor", |doctor| flags::with_variables_for(doctor, doctor::has_variable))
}

pub fn main() -> ExitCode {
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let program =
        arguments.first().and_then(|path| std::path::Path::new(path).file_name()?.to_str()).unwrap_or_default();
    let host = program.strip_suffix("-acme").filter(|host| matches!(*host, "oc" | "kubectl")).map(str::to_owned);
    let mut command = command();
    if let Some(host) = &host {
        command = command.bin_name(format!("{host} acme"));
    }
    put_command_first(&mut arguments, &command, host.is_some());
    let cli = Cli::from_arg_matches(&command.clone().get_matches_from(arguments)).unwrap_or_else(|error| error.exit());
    let only_prints = !matches!(
        cli.command,
        Some(
            Command::Renew(_)
                | Command::Revoke(_)
                | Command::Doctor(_)
                | Command::RotateAccountKey(_)
                | Command::Backup(_)
                | Command::Restore(_)
                | Command::Migrate(_)
        )
    );
    match execute(cli.command, command) {
        Ok(code) => code,
        // As when piped into `head`. A command that does more than print has been cut short.
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            if only_prints {
                ExitCode::SUCCESS
            } else {
                ExitCode::FAILURE
            }
        }
        Err(error) => {
            let fix = match error.chain().find_map(|cause| cause.downcast_ref::<ApiError>()) {
                Some(cause) if cause.code == 401 => " Your token may have expired: log in again with `oc login`.",
                Some(cause) if cause.is_forbidden() && cause.verb == "list" && cause.namespace.is_empty() => {
                    " To look at one namespace only, use -n in place of -A."
                }
                _ => "",
            };
            anstream::eprintln!("{} {}{fix}", output::bad("error:"), printable(&format!("{error:#}"), 2000));
            ExitCode::FAILURE
        }
    }
}

/// Allows `-n shop status` as kubectl does, and openshift-acme's arguments, which name no command.
fn put_command_first(arguments: &mut Vec<OsString>, command: &clap::Command, is_plugin: bool) {
    let words: Vec<String> = arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let is_value = |position: usize| position > 1 && takes_next_word(command, &words[position - 1]);
    let first_word = (1..words.len()).find(|position| !words[*position].starts_with('-') && !is_value(*position));
    let asks_about_us = words.iter().any(|word| matches!(word.as_str(), "-h" | "--help" | "-V" | "--version"));
    let has_kubeconfig =
        words.iter().any(|word| word.starts_with("--kubeconfig")) || flags::variable("kubeconfig").is_some();
    match first_word {
        Some(position) if command.find_subcommand(&words[position]).is_some() => {
            arguments[1..=position].rotate_right(1)
        }
        None if !asks_about_us && !words.is_empty() && (flags::is_in_pod() || has_kubeconfig) && !is_plugin => {
            arguments.insert(1, "run".into())
        }
        // A plugin runs with the user's rights, and must never become a controller by accident.
        None if is_plugin && !asks_about_us => arguments.truncate(1),
        _ => {}
    }
}

/// Whether some command has this flag, with a value that follows it as a word of its own.
fn takes_next_word(command: &clap::Command, word: &str) -> bool {
    let flags = command.get_subcommands().flat_map(clap::Command::get_arguments);
    flags.filter(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set()).any(|flag| {
        let mut longs = flag.get_long().into_iter().chain(flag.get_all_aliases().into_iter().flatten());
        longs.any(|long| word.strip_prefix("--") == Some(long))
            || flag.get_short().is_some_and(|short| word == format!("-{short}"))
    })
}

fn execute(chosen: Option<Command>, mut command: clap::Command) -> anyhow::Result<ExitCode> {
    let mut out = std::io::stdout();
    match chosen {
        Some(Command::Status(status)) => return block_on(status.run()),
        Some(Command::Explain(explain)) => return block_on(explain.run()),
        Some(Command::Doctor(doctor)) => return block_on(doctor.run()),
        Some(Command::Limits(limits)) => return block_on(limits.run()),
        Some(Command::Issuers(issuers)) => return block_on(issuers.run()),
        Some(Command::Renew(renew)) => return block_on(renew.run()),
        Some(Command::Revoke(revoke)) => return block_on(revoke.run()),
        Some(Command::RotateAccountKey(rotation)) => return block_on(rotation.run()),
        Some(Command::Backup(backup)) => return block_on(backup.run()),
        Some(Command::Restore(restore)) => return block_on(restore.run()),
        Some(Command::Plan(plan)) => return block_on(plan.run()),
        Some(Command::Migrate(migrate)) => return block_on(migrate.run()),
        Some(Command::Run(run)) => return block_on(run.run()),
        Some(Command::Respond(respond)) => return block_on(respond.run()),
        Some(Command::Check(check)) => return check.run(),
        Some(Command::Crds) => crd::all()?.iter().try_for_each(|(_, yaml)| write!(out, "---\n{yaml}"))?,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "route-acme", &mut script);
            out.write_all(&script)?;
        }
        None => command.print_help()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on(work: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    // Fixed, since a small pod on a large node sees all of the node's cores.
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // One blocking thread is left for reading files and looking up the API server's name.
    let runtime =
        builder.worker_threads(2).max_blocking_threads(crate::model::RSA_KEYS_AT_ONCE + 1).enable_all().build()?;
    let result = runtime.block_on(Box::pin(work));
    // An RSA key in the making is not worth waiting for.
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_may_follow_its_flags() {
        for (typed, read) in [
            ("-n shop status", "status -n shop"),
            ("-nshop status", "status -nshop"),
            ("--namespace status explain shop", "explain --namespace status shop"),
            ("-y --dry-run revoke --all", "revoke -y --dry-run --all"),
            ("-A --ingress plan", "plan -A --ingress"),
        ] {
            let mut arguments: Vec<OsString> = format!("oc-acme {typed}").split(' ').map(Into::into).collect();
            put_command_first(&mut arguments, &command(), true);
            assert_eq!(arguments[1..].join(" ".as_ref()), read);
        }
    }
}
