//! A plan for people.

use super::plan::{Plan, Row, Verdict};
use super::write::title;
use crate::cli::output::{self, safe, say};

pub fn print(plan: &Plan) -> anyhow::Result<()> {
    let (mut same, mut different, mut staying, mut moved) = (0, 0, 0, 0);
    for Row { kind, namespace, name, verdict } in plan.rows() {
        let (count, mark) = match verdict {
            Verdict::Moved { .. } => (&mut moved, output::good("✓")),
            Verdict::Moves { differences, .. } if differences.is_empty() => (&mut same, output::good("✓")),
            Verdict::Moves { .. } => (&mut different, output::pending("!")),
            Verdict::Stays { .. } => (&mut staying, output::bad("✗")),
        };
        *count += 1;
        let line = safe(&format!("{} {}", title(kind, namespace, name), verdict.sentence()));
        say(&output::wrapped(&format!("{mark} "), &line, 4))?;
    }
    say(&format!(
        "\nTo move: {same} as they are, {different} with a difference. Staying: {staying}. Moved earlier: {moved}."
    ))
}
