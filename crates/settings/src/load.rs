//! Gathers what the user gave in the three places, and lays it over the defaults.

use std::ffi::{OsStr, OsString};

use crate::{DEFINITIONS, Definition, Error, Settings, config_file, values, words};

/// Turns the preloaded library on. It is also the prefix of every setting's variable.
pub const ENABLE_VARIABLE: &str = "ROCSYS_PERFETTO";
/// Set by `rocsys-perfetto run` for the processes that it starts; not a setting.
pub const RUN_DIR_VARIABLE: &str = "ROCSYS_PERFETTO_RUN_DIR";

/// Whether `ROCSYS_PERFETTO` asks for a trace. Reads nothing else.
pub fn enabled() -> Result<bool, Error> {
    let value = std::env::var_os(ENABLE_VARIABLE).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(false),
        text => values::switch(text).map_err(|why| bad_value(ENABLE_VARIABLE, text, why)),
    }
}

impl Settings {
    /// Reads the settings: `flags` (name and value) over the environment over the file.
    pub fn load(flags: &[(&str, String)]) -> Result<Self, Error> {
        Self::load_from(flags, std::env::vars_os())
    }

    /// As [`Settings::load`], with the given environment in place of this process's.
    pub fn load_from(
        flags: &[(&str, String)],
        environment: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, Error> {
        let mut settings = Self::default();
        let mut from_environment = Vec::new();
        for (name, value) in environment {
            if name == RUN_DIR_VARIABLE {
                settings.run_dir = (!value.is_empty()).then(|| value.into());
            } else {
                from_environment.extend(Given::by_variable(&name, &value)?);
            }
        }
        let from_flags = (flags.iter())
            .map(|(name, value)| Given::by_flag(name, value))
            .collect::<Result<Vec<_>, _>>()?;

        // The stronger two name the file, and are then laid over it again.
        settings.apply(&from_environment)?;
        settings.apply(&from_flags)?;
        if let Some(path) = &settings.config {
            let from_file = config_file::read(path)?;
            for layer in [from_file, from_environment, from_flags] {
                settings.apply(&layer)?;
            }
        }
        settings.check_backends()?;
        settings.check_hardware()?;
        Ok(settings)
    }

    fn check_backends(&self) -> Result<(), Error> {
        let (setting, need) = match (self.backend.in_process, &self.trace_config) {
            (true, None) => ("backend inprocess", "a file in the setting trace_config"),
            (false, Some(_)) => ("trace_config", "inprocess in the setting backend"),
            _ if self.keep_last.is_some() && !self.backend.file => {
                ("keep_last", "file in the setting backend")
            }
            _ => return Ok(()),
        };
        Err(Error::Lacking { setting, need })
    }

    fn apply(&mut self, layer: &[Given]) -> Result<(), Error> {
        for (index, given) in layer.iter().enumerate() {
            if let Some(earlier) = layer[..index].iter().find(|e| e.contradicts(given)) {
                return Err(Error::Contradiction {
                    first: earlier.place.clone(),
                    second: given.place.clone(),
                });
            }
            match given.value.trim() {
                "" => Err("a value is needed".into()),
                text => (given.definition.apply)(self, text),
            }
            .map_err(|reason| bad_value(&given.place, &given.value, reason))?;
        }
        Ok(())
    }
}

/// A value that the user gave to a setting, and where, in words for a message.
pub(crate) struct Given {
    pub definition: &'static Definition,
    pub place: String,
    pub value: String,
}

impl Given {
    /// Finds the setting that `name` means. `spell` writes a suggestion as this place needs it.
    pub fn new(
        name: &str,
        place: String,
        value: &str,
        spell: fn(&Definition) -> String,
    ) -> Result<Self, Error> {
        let name = words::fold(without_prefix(name).unwrap_or(name));
        match DEFINITIONS.iter().find(|d| words::fold(d.name) == name) {
            Some(definition) => Ok(Self {
                definition,
                place,
                value: value.into(),
            }),
            None => Err(Error::UnknownSetting {
                place,
                nearest: spell(words::nearest(&name, DEFINITIONS, |d| d.name)),
            }),
        }
    }

    fn by_flag(name: &str, value: &str) -> Result<Self, Error> {
        let place = format!("--{}", name.replace('_', "-"));
        Self::new(name, place, value, |d| format!("--{}", d.flag()))
    }

    /// `None` for a variable that is not ours, or is empty, which is how scripts unset one.
    fn by_variable(name: &OsStr, value: &OsStr) -> Result<Option<Self>, Error> {
        let name = name.to_string_lossy();
        if without_prefix(&name).is_none() || value.to_string_lossy().trim().is_empty() {
            return Ok(None);
        }
        let text = (value.to_str())
            .ok_or_else(|| bad_value(&name, &value.to_string_lossy(), "it is not UTF-8".into()))?;
        Self::new(&name, name.to_string(), text, Definition::variable).map(Some)
    }

    fn contradicts(&self, other: &Self) -> bool {
        self.definition.name == other.definition.name && self.value != other.value
    }
}

fn without_prefix(name: &str) -> Option<&str> {
    let (prefix, rest) = name.split_at_checked(ENABLE_VARIABLE.len())?;
    rest.strip_prefix('_')
        .filter(|_| prefix.eq_ignore_ascii_case(ENABLE_VARIABLE))
}

fn bad_value(place: &str, value: &str, reason: String) -> Error {
    Error::BadValue {
        place: place.into(),
        value: value.into(),
        reason,
    }
}
