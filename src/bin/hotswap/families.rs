//! `hotswap families`

use std::io::{self, Write};
use std::process::ExitCode;

use hotswap_tool::{Family, FamilyInfo};

/// List the patch families: what each acts on, and what it costs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hotswap families
  hotswap families --json | jq -r '.[] | select(.default) | .name'")]
pub struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// Print a Markdown table
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

const HEADINGS: [&str; 4] = ["Trigger", "Replacement", "Cost", "Evidence"];

fn details(family: &FamilyInfo) -> [&str; 4] {
    [family.trigger, family.replacement, family.cost, family.evidence]
}

fn default_state(family: &FamilyInfo) -> &str {
    if family.default { "on" } else { "off" }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let families: Vec<_> = Family::ALL.iter().map(|family| family.info()).collect();
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&families)?)?;
    } else if args.markdown {
        writeln!(out, "| Family | Default | {} |\n|---|---|---|---|---|---|", HEADINGS.join(" | "))?;
        for family in families {
            writeln!(
                out,
                "| `{}` | {} | {} |",
                family.name,
                default_state(family),
                details(family).join(" | ")
            )?;
        }
    } else {
        for family in families {
            writeln!(out, "{} ({} by default)", family.name, default_state(family))?;
            for (heading, text) in HEADINGS.iter().zip(details(family)) {
                writeln!(out, "  {heading:12} {}", text.replace('`', ""))?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
