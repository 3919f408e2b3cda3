//! Variables that would suppress the tool, double its work or weaken it.

use hotswap_tool::Families;
use hotswap_tool::hsa::neighbours::AmdHook;
use hotswap_tool::settings::{self, OnError, Settings, Stepping};

use crate::launch::{self, AMD_REWRITER_OFF, TOOLS, TOOLS_BESIDE_PROFILER};

/// Each finding with its remedy, for a process whose environment `variable` describes.
pub fn findings(variable: impl Fn(&str) -> Option<String>, settings: &Settings) -> Vec<(String, String)> {
    let mut findings = Vec::new();
    let mut warn = |finding: String, remedy: &str| findings.push((finding, remedy.to_owned()));
    // The runtime's own spellings of "no".
    let is_on = |name| {
        variable(name).is_some_and(|it| !["0", "off", "false", "no", "n", "f"].contains(&&*it.to_lowercase()))
    };

    if !is_on(TOOLS_BESIDE_PROFILER) && variable("HSA_TOOLS_DISABLE_REGISTER").as_deref() != Some("1") {
        let finding = format!("under a profiler, and in PyTorch, the runtime silently ignores {TOOLS}");
        warn(finding, &format!("set {TOOLS_BESIDE_PROFILER}=1"));
    }
    if !is_on(AMD_REWRITER_OFF) || variable(AMD_REWRITER_OFF).is_some_and(|value| value.is_empty()) {
        warn("newer runtimes also rewrite for A0 themselves".into(), &format!("set {AMD_REWRITER_OFF}=1"));
    }
    for list in [TOOLS, "LD_PRELOAD"] {
        if let Some(hook) = variable(list).and_then(|paths| AmdHook::named_in(paths.as_bytes())) {
            warn(format!("{list} names AMD's rewriter {}", hook.library), hook.remedy);
        }
    }

    let tools = launch::listed_tools();
    for missing in tools.iter().filter(|tool| tool.components().count() > 1 && !tool.exists()) {
        let remedy = "correct the path; entries are separated by spaces, not colons";
        warn(format!("{TOOLS} names {missing:?}, which does not exist"), remedy);
    }
    if tools.iter().filter(|tool| launch::is_ours(tool)).count() > 1 {
        warn(format!("{TOOLS} lists hotswap more than once"), "keep one entry");
    }

    let mut weakened = |finding: String, name| warn(finding, &format!("unset {name}"));
    if settings.stepping == Some(Stepping::B0) {
        weakened("every gfx1250 is taken to be a B0, so nothing is rewritten".into(), settings::STEPPING);
    }
    if settings.on_error == OnError::Original {
        weakened("an object that is refused runs on A0 as it is".into(), settings::ON_ERROR);
    }
    let off: Families =
        Families::default().iter().filter(|&it| !settings.options.families.contains(it)).collect();
    if off != Families::NONE {
        weakened(format!("families that A0 needs are off: {off}"), settings::DISABLE);
    }
    findings
}
