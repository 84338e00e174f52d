//! A plan for people.

use super::plan::{Plan, Row, Verdict};
use super::write::title;
use crate::cli::output::{self, safe, say};

pub fn rows(plan: &Plan) -> impl Iterator<Item = &Row> {
    plan.moves().flat_map(|it| &it.rows)
}

pub fn sentence(verdict: &Verdict) -> String {
    match verdict {
        Verdict::Moves { to, differences } => {
            let to = if to.is_empty() { String::new() } else { format!(" (to {})", to.join(", ")) };
            match &differences[..] {
                [] => format!("moves as it is{to}"),
                _ => format!("moves with this difference: {}{to}", differences.join("; ")),
            }
        }
        Verdict::Moved { to } => format!("has moved (to {to})"),
        Verdict::Stays { because } => format!("stays, because {because}"),
    }
}

pub fn print(plan: &Plan) -> anyhow::Result<()> {
    let (mut same, mut different, mut staying, mut moved) = (0, 0, 0, 0);
    for Row { kind, namespace, name, verdict } in rows(plan) {
        let (count, mark) = match verdict {
            Verdict::Moved { .. } => (&mut moved, output::good("✓")),
            Verdict::Moves { differences, .. } if differences.is_empty() => (&mut same, output::good("✓")),
            Verdict::Moves { .. } => (&mut different, output::pending("!")),
            Verdict::Stays { .. } => (&mut staying, output::bad("✗")),
        };
        *count += 1;
        let line = safe(&format!("{} {}", title(kind, namespace, name), sentence(verdict)));
        say(&output::wrapped(&format!("{mark} "), &line, 4))?;
    }
    say(&format!(
        "\nTo move: {same} as they are, {different} with a difference. Staying: {staying}. Moved earlier: {moved}."
    ))
}
