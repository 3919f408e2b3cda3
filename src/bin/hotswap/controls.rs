//! A flag for each `HOTSWAP_*` variable.

use std::env;
use std::ffi::OsString;

use clap::error::ErrorKind;
use hotswap_tool::settings::{self, Settings};

/// Declares the flags. Their values stay text, for `Settings` to parse.
macro_rules! controls {
    ($($field:ident = $variable:ident, $value:literal, $help:literal;)*) => {
        // Valid before or after any subcommand. A flag wins over its variable.
        #[derive(Debug, clap::Args)]
        pub struct Controls {
            $(
                #[arg(long, global = true, value_name = $value, help_heading = "Controls")]
                #[arg(help = format!("{} [env: {}]", $help, settings::$variable))]
                $field: Vec<OsString>,
            )*
        }

        impl Controls {
            fn flags(&self) -> Vec<(&'static str, &[OsString])> {
                vec![$((settings::$variable, &self.$field)),*]
            }
        }
    };
}

controls! {
    disable = DISABLE, "FAMILIES", "Families to turn off, or `all`";
    enable = ENABLE, "FAMILIES", "Families to turn on, or `all`";
    jobs = JOBS, "N", "The most threads to use (default: one per core)";
    verify = VERIFY, "quick|full", "How much of each output is checked (default: quick)";
    on_error = ON_ERROR, "fail|original", "What becomes of an object that cannot be rewritten (default: fail)";
    stepping = STEPPING, "auto|a0|b0", "What every gfx1250 is taken to be (default: auto)";
    dump_dir = DUMP_DIR, "DIR", "Save each object's input and output here";
    log = LOG, "FILTER", "What to log, such as `info` (default: warn)";
    log_file = LOG_FILE, "FILE", "Append the log here; %p is the process id (default: stderr)";
    log_format = LOG_FORMAT, "text|json", "How a log line looks (default: text)";
}

impl Controls {
    /// The flags that were given, as variables. Repeated lists add up; otherwise the last one wins.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let value = |variable, values: &[OsString]| match variable {
            settings::DISABLE | settings::ENABLE => values.join(",".as_ref()),
            _ => values[values.len() - 1].clone(),
        };
        let given = self.flags().into_iter().filter(|(_, values)| !values.is_empty());
        given.map(|(variable, values)| (variable, value(variable, values))).collect()
    }

    /// The flags over the environment. An invalid value is a usage error.
    pub fn settings(&self) -> Result<Settings, clap::Error> {
        let flags = self.variables();
        let flag = |variable| flags.iter().find(|flag| flag.0 == variable).map(|flag| flag.1.clone());
        let (settings, invalid) = Settings::read(|variable| flag(variable).or_else(|| env::var_os(variable)));
        let Some(invalid) = invalid.first() else { return Ok(settings) };
        let message = if flag(invalid.variable).is_some() {
            let name = invalid.variable.trim_start_matches("HOTSWAP_").to_lowercase().replace('_', "-");
            format!("--{name} {}: {}\n", invalid.value, invalid.cause)
        } else {
            format!("{invalid}\n")
        };
        Err(clap::Error::raw(ErrorKind::InvalidValue, message))
    }
}
