//! Tables, colour and formats for scripts. Colour is dropped unless the output is a terminal.

use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use clap::ValueEnum;
use serde::Serialize;
use tabwriter::TabWriter;
use textwrap::core::display_width;

use crate::model::text::{printable, unsafe_to_show};
use crate::model::{Time, roughly};

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, value: &impl Serialize) -> anyhow::Result<()> {
        say(self.render(value)?.trim_end())
    }

    fn render(self, value: &impl Serialize) -> anyhow::Result<String> {
        let is_raw = |c: char| c != '\n' && unsafe_to_show(c);
        if let Self::Yaml = self {
            // The YAML library cannot be told to escape more. JSON is YAML too, so that is printed where it must.
            let yaml = serde_yaml::to_string(value)?;
            if !yaml.contains(is_raw) {
                return Ok(yaml);
            }
        }
        let mut escaped = String::new();
        for c in serde_json::to_string_pretty(value)?.chars() {
            if is_raw(c) { escaped += &format!("\\u{:04x}", c as u32) } else { escaped.push(c) }
        }
        Ok(escaped)
    }
}

/// Breaks safe text into indented lines that fit the terminal. For a pipe, it stays on one line.
pub fn wrapped(first: &str, text: &str, indent: usize) -> String {
    if !std::io::stdout().is_terminal() {
        return format!("{first}{text}");
    }
    fill(first, text, indent, textwrap::termwidth())
}

fn fill(first: &str, text: &str, indent: usize, width: usize) -> String {
    let rest = " ".repeat(indent);
    textwrap::fill(
        text,
        textwrap::Options::new(width)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .initial_indent(first)
            .subsequent_indent(&rest),
    )
}

pub fn say(text: &str) -> anyhow::Result<()> {
    Ok(writeln!(anstream::stdout(), "{text}")?)
}

pub fn warn(text: &str) {
    anstream::eprintln!("{} {}", pending("warning:"), safe(text));
}

/// Text from the cluster, which anyone with rights on the object may have written.
pub fn safe(text: &str) -> String {
    printable(text, 2000 + crate::model::MAX_LINK)
}

fn styled(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", safe(text))
}

pub fn good(text: &str) -> String {
    styled(AnsiColor::Green.on_default(), text)
}

pub fn bad(text: &str) -> String {
    styled(AnsiColor::Red.on_default().bold(), text)
}

pub fn pending(text: &str) -> String {
    styled(AnsiColor::Yellow.on_default(), text)
}

pub fn strong(text: &str) -> String {
    styled(Style::new().bold(), text)
}

/// Aligns rows whose cells are already safe.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> anyhow::Result<()> {
    aligned(rows)?.iter().try_for_each(|line| say(line))
}

pub fn or_dash(text: Option<&str>) -> String {
    text.filter(|text| !text.is_empty()).map_or_else(|| "-".to_owned(), safe)
}

/// A table with a heading, which fits the terminal.
pub fn listing(rows: impl IntoIterator<Item = Vec<String>>) -> anyhow::Result<()> {
    if !std::io::stdout().is_terminal() {
        return table(rows);
    }
    fitted(Vec::from_iter(rows), textwrap::termwidth())?.iter().try_for_each(|line| say(line))
}

/// While the table is too wide, columns move below their rows: the last one first, and then always the widest.
fn fitted(mut rows: Vec<Vec<String>>, width: usize) -> anyhow::Result<Vec<String>> {
    let mut below = vec![Vec::new(); rows.len()];
    let mut lines = aligned(rows.clone())?;
    for is_last in std::iter::once(true).chain(std::iter::repeat(false)) {
        if lines.iter().all(|line| display_width(line) <= width) || rows[0].len() == 1 {
            break;
        }
        // The name stays, since it is what the eye looks for.
        let width_of = |column: &usize| {
            rows.iter().map(|row| display_width(&row[*column])).max().filter(|_| rows[0][*column] != strong("NAME"))
        };
        let column = (0..rows[0].len()).max_by_key(width_of).filter(|_| !is_last).unwrap_or(rows[0].len() - 1);
        let label = if is_last {
            String::new()
        } else {
            format!("{}: ", anstream::adapter::strip_str(&rows[0][column]).to_string().to_lowercase())
        };
        for (position, (row, below)) in rows.iter_mut().zip(&mut below).enumerate() {
            below.splice(
                ..0,
                Some(row.remove(column)).filter(|cell| position > 0 && cell != "-").map(|cell| label.clone() + &cell),
            );
        }
        lines = aligned(rows.clone())?;
    }
    let with_rest = lines.into_iter().zip(below).flat_map(|(line, below)| {
        [line].into_iter().chain(below.into_iter().map(|text| fill("    ", &text, 4, width)))
    });
    Ok(with_rest.collect())
}

fn aligned(rows: impl IntoIterator<Item = Vec<String>>) -> anyhow::Result<Vec<String>> {
    let mut aligned = TabWriter::new(Vec::new()).ansi(true).minwidth(0).padding(3);
    for row in rows {
        writeln!(aligned, "{}", row.join("\t"))?;
    }
    let text = String::from_utf8(aligned.into_inner()?)?;
    Ok(text.lines().map(|line| line.trim_end().to_owned()).collect())
}

pub fn heading(titles: &[&str]) -> Vec<String> {
    titles.iter().map(|title| strong(title)).collect()
}

/// `in 59d` or `3m ago`.
pub fn relative(time: Time, now: Time) -> String {
    if time >= now { format!("in {}", roughly(time.since(now))) } else { format!("{} ago", roughly(now.since(time))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_is_too_wide_moves_columns_below_their_rows() {
        let row = |cells: [&str; 4]| cells.map(str::to_owned).to_vec();
        let rows = vec![
            heading(&["NAME", "HOST", "STATE", "NEXT"]),
            row(["shop", "shop.apps.example.com", "Ready", "renews soon"]),
        ];
        for (width, want) in [
            (80, "shop   shop.apps.example.com   Ready   renews soon"),
            (40, "shop   shop.apps.example.com   Ready\n    renews soon"),
            (32, "shop   Ready\n    host: shop.apps.example.com\n    renews soon"),
        ] {
            assert_eq!(fitted(rows.clone(), width).unwrap()[1..].join("\n"), want);
        }
    }

    #[test]
    fn output_for_scripts_reads_back_the_same_and_holds_nothing_that_a_terminal_obeys() {
        for text in ["plain", "a\u{9b}31m", "a\u{85}b", "a\u{202e}b\u{2066}", "a\u{1b}[0m\u{7f}", "two\nlines\u{61c}"] {
            for format in [Format::Json, Format::Yaml] {
                let printed = format.render(&[text]).unwrap();
                assert!(!printed.replace('\n', "").contains(unsafe_to_show), "{printed:?}");
                assert_eq!(serde_yaml::from_str::<[String; 1]>(&printed).unwrap(), [text]);
            }
        }
    }
}
