//! `hotswap run` and `hotswap env`.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use hotswap_simulator::{Gpu, OBSERVER, PRODUCT, Simulator, library};
use hotswap_support::output_of;

use crate::fixtures::*;

fn hotswap(arguments: &[&str]) -> Command {
    let mut command = Command::new(HOTSWAP);
    command.args(arguments).env_remove("HSA_TOOLS_LIB").env("HOTSWAP_LIBRARY", library(PRODUCT));
    command
}

#[test]
fn run_does_the_main_job_from_an_installation_with_an_awkward_path() {
    let (object, machine) = (b0_kernel(), Simulator::new(&[Gpu::A0]).tools(&[]));
    let prefix = machine.folder().join("my \"own\" \\ tools");
    let command = copy_as(HOTSWAP.as_ref(), &prefix, "bin/hotswap");
    copy_as(&library(PRODUCT), &prefix, "lib/libhotswap_tool.so");
    let run = machine.under(&[command.to_str().unwrap(), "run", "--log", "info", "--"]).load(&[&object]);
    assert!(holds(run.loaded(0, 0), &rewritten(&object)));
    assert_eq!(run.lines_with("vgprs_before").len(), 1, "{}", run.stderr);
}

#[test]
fn run_keeps_other_tools_and_lists_ours_once_and_last() {
    let mut command = hotswap(&["run", "--disable", "clause", "--disable", "add-pc", "env"]);
    let environment = output_of(command.env("HSA_TOOLS_LIB", "/old/libhotswap_tool.so  \"a b.so\" c.so"));
    let tools = format!(r"HSA_TOOLS_LIB=a\ b.so c.so {}", library(PRODUCT).display());
    for line in
        [&tools, "HSA_TOOLS_ROCPROFILER_V1_TOOLS=1", "HSA_HOTSWAP_DISABLE=1", "HOTSWAP_DISABLE=clause,add-pc"]
    {
        assert!(environment.lines().any(|found| found == line), "{line}");
    }
}

#[test]
fn exit_status_signals_and_flags_belong_to_the_program() {
    assert_eq!(
        outcome(&mut hotswap(&["run", "sh", "-c", "echo $0; exit 42", "--log"])),
        (Some(42), "--log\n".into())
    );
    let killed = hotswap(&["run", "--", "sh", "-c", "kill -TERM $$"]).status().unwrap();
    assert_eq!(killed.signal(), Some(libc::SIGTERM));
    assert_eq!(outcome(&mut hotswap(&["run", "/no/such/program"])).0, Some(127));
}

#[test]
fn run_starts_nothing_without_a_usable_library_or_with_a_wrong_setting() {
    for unusable in ["/no/such/library.so", file!(), library("hotswap_sim_driver").to_str().unwrap()] {
        let (code, text) = outcome(&mut hotswap(&["run", "--library", unusable, "echo", "started"]));
        assert!(
            code == Some(1) && text.starts_with("hotswap: cannot use") && text.contains(unusable),
            "{text}"
        );
    }
    let (code, text) = outcome(hotswap(&["run", "echo", "started"]).env("HOTSWAP_DISABLE", "claws"));
    assert!(code == Some(2) && text.contains("`claws`") && !text.contains("started"), "{text}");
}

#[test]
fn a_command_installed_alone_says_where_to_get_the_library() {
    let prefix = tempfile::tempdir().unwrap();
    let mut command = Command::new(copy_as(HOTSWAP.as_ref(), prefix.path(), "bin/hotswap"));
    let (code, text) = outcome(command.args(["run", "true"]).env_remove("HOTSWAP_LIBRARY"));
    assert!(code == Some(1) && text.contains("pip install") && text.contains("HOTSWAP_LIBRARY"), "{text}");
}

#[test]
fn env_prints_what_run_sets() {
    const FILE: &str = "/it's $a \"log\"";
    let other = library(OBSERVER);
    let print = |format| {
        output_of(hotswap(&["env", "--log-file", FILE, "--format", format]).env("HSA_TOOLS_LIB", &other))
    };
    let by_run = output_of(hotswap(&["run", "--log-file", FILE, "env"]).env("HSA_TOOLS_LIB", &other));
    let by_shell = output_of(Command::new("sh").args(["-c", &(print("sh") + "env")]));
    let (bare, ray) = (print("env-file"), serde_json::from_str::<serde_json::Value>(&print("ray")).unwrap());
    assert_eq!(bare.lines().count(), 4);
    for line in bare.lines() {
        let (name, value) = line.split_once('=').unwrap();
        assert!([&by_run, &by_shell].iter().all(|all| all.lines().any(|found| found == line)), "{line}");
        assert_eq!(ray["env_vars"][name], value);
    }
    assert!(print("dockerfile").contains(r#"ENV HOTSWAP_LOG_FILE="/it's \$a \"log\"""#));
}

#[test]
#[ignore = "needs an installation, which .ci/install-test makes"]
fn an_installed_command_does_the_main_job() {
    let command = std::env::var_os("HOTSWAP_TEST_COMMAND").expect("HOTSWAP_TEST_COMMAND names a `hotswap`");
    let machine = Simulator::new(&[Gpu::A0]).tools(&[]).under(&[command, "run".into(), "--".into()]);
    let machine = machine.env("HOTSWAP_LIBRARY", std::env::var_os("HOTSWAP_LIBRARY").unwrap_or_default());
    let object = b0_kernel();
    assert!(holds(machine.load(&[&object]).loaded(0, 0), &rewritten(&object)));
}
