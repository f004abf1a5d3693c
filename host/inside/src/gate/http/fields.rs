//! Headers and trailers.

use super::credentials::{Discreet, LoggedAs, shown, shown_pairs};
use crate::gate::{
    import::Interface,
    record::{Arguments, CallRecord, Logged},
};
use wasmtime::{Result, component::Resource};
use wasmtime_wasi_http::{
    FieldMap,
    p2::{
        HeaderResult,
        bindings::http::types::{HeaderError, HostFields},
    },
};

type Entries = (Vec<(String, Vec<u8>)>,);
type Entry<T> = (Resource<FieldMap>, String, T);

pub(super) fn link(types: &mut Interface) {
    types.resource::<FieldMap>("fields");
    types.quick("[constructor]fields", |g, ()| {
        HostFields::new(&mut g.http())
    });
    types.call(
        "[static]fields.from-list(entries)",
        |g, Discreet((entries,)): Discreet<Entries>| answer(g.http().from_list(entries)),
    );
    types.call(
        "[method]fields.get(self, name)",
        |g, (this, name): (_, String)| {
            let values = g.http().get(this, name.clone())?;
            Ok(LoggedAs(values.clone(), shown(&name, values)))
        },
    );
    types.call("[method]fields.has(self, name)", |g, (this, name)| {
        g.http().has(this, name)
    });
    types.call(
        "[method]fields.set(self, name, value)",
        |g, Discreet((this, name, value)): Discreet<Entry<Vec<Vec<u8>>>>| {
            answer(g.http().set(this, name, value))
        },
    );
    types.call("[method]fields.delete(self, name)", |g, (this, name)| {
        answer(g.http().delete(this, name))
    });
    types.call(
        "[method]fields.append(self, name, value)",
        |g, Discreet((this, name, value)): Discreet<Entry<Vec<u8>>>| {
            answer(g.http().append(this, name, value))
        },
    );
    types.call("[method]fields.entries(self)", |g, (this,)| {
        let entries = g.http().entries(this)?;
        let logged: Vec<_> = entries
            .iter()
            .map(|(name, value)| (name.clone(), shown(name, value.clone())))
            .collect();
        Ok(LoggedAs(entries, logged))
    });
    types.call("[method]fields.clone(self)", |g, (this,)| {
        HostFields::clone(&mut g.http(), this)
    });
}

/// Separates the errors that the guest gets from those that end it.
fn answer<T>(result: HeaderResult<T>) -> Result<Result<T, HeaderError>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.downcast().map(Err),
    }
}

impl Arguments for Discreet<Entries> {
    fn log(&self, keys: &[String], record: &mut CallRecord) {
        Arguments::log(&(shown_pairs(&self.0.0),), keys, record);
    }
}

impl<T: Logged> Arguments for Discreet<Entry<T>> {
    fn log(&self, keys: &[String], record: &mut CallRecord) {
        let (this, name, value) = &self.0;
        (this, name, shown(name, value)).log(keys, record);
    }
}
