//! A flag for each setting.

use clap::{Arg, ArgAction, ArgMatches, Command, Error};
use rocsys_settings::{DEFINITIONS, Definition};

pub struct Flags {
    /// Each setting's name and value, not checked yet.
    pub given: Vec<(&'static str, String)>,
}

fn flag(setting: &Definition) -> Arg {
    let help = match setting.default {
        "" => setting.help.into(),
        default => format!("{} [default: {default}]", setting.help),
    };
    let flag = Arg::new(setting.name)
        .long(setting.flag())
        .short((setting.name == "output").then_some('o'))
        .value_name(setting.value_name)
        .action(ArgAction::Append)
        .help(help)
        .help_heading("Settings");
    if setting.is_switch() {
        flag.num_args(0..=1).default_missing_value("on")
    } else {
        // A list may start by taking something away: `--sources -hip`.
        flag.allow_hyphen_values(setting.value_name == "LIST")
    }
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(DEFINITIONS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let given = DEFINITIONS.iter().flat_map(|setting| {
            let values = matches.get_many::<String>(setting.name).into_iter();
            values.flatten().map(|value| (setting.name, value.clone()))
        });
        let given = given.collect();
        Ok(Self { given })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
