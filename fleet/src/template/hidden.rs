//! `secrets` and `facts`: the values that only the device has. Elsewhere a stand-in takes the place of each.

use std::{fmt, sync::Arc};

use minijinja::{
    Value,
    value::{Enumerator, Object, Serde},
};

use super::notes::Notebook;
use crate::{facts::Facts, keyring::Keyring};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exposure {
    StandIns,
    /// For a second try, where a filter such as `int` fails on a stand-in.
    Samples,
    Values,
}

#[derive(Debug)]
pub struct Secrets {
    pub keyring: Keyring,
    pub exposure: Exposure,
    pub notebook: Arc<Notebook>,
}

impl Object for Secrets {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str().filter(|name| self.keyring.require(name).is_ok())?;
        self.notebook.open().secrets.insert(name.into());
        match self.exposure {
            Exposure::StandIns => Some(Value::from(format!("<secret:{name}>"))),
            Exposure::Samples => Some(Value::from("1")),
            Exposure::Values => {
                self.keyring.get(name).ok().map(|secret| Value::from(secret.expose().as_str()))
            }
        }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("<secrets>")
    }
}

#[derive(Debug)]
pub struct FactTable {
    /// The device's own, if they are to be used.
    pub values: Option<Value>,
    pub has_samples: bool,
    pub notebook: Arc<Notebook>,
}

impl Object for FactTable {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str().filter(|name| Facts::NAMES.contains(name))?;
        self.notebook.open().facts.insert(name.into());
        self.notebook.note_novelty("`facts`");
        match &self.values {
            Some(values) => values.get_attr(name).ok().filter(|value| !value.is_undefined()),
            None if name == "interfaces" => Some(Value::from_object(AnyInterface(self.has_samples))),
            None => Some(stand_in(name, name, self.has_samples)),
        }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("<facts>")
    }
}

/// For the fact `name`, which a template reaches as `facts.PATH`.
fn stand_in(name: &str, path: &str, is_sample: bool) -> Value {
    match (is_sample, Value::from(format!("<fact:{path}>"))) {
        (true, _) => Value::from(Serde(&Facts::sample().table()[name])),
        (false, text) if name == "addresses" => Value::from(vec![text]),
        (false, text) => text,
    }
}

/// Away from the device, nobody knows which interfaces it has. It says whether it gives samples.
#[derive(Debug)]
struct AnyInterface(bool);

impl Object for AnyInterface {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let interface = key.as_str().filter(|name| !["get", "items", "keys", "values"].contains(name))?;
        let fact = |name| (name, stand_in(name, &format!("interfaces.{interface}.{name}"), self.0));
        Some(Value::from_pairs(["address", "addresses", "mac"].map(fact)))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&["NAME"])
    }
}
