//! Headers and trailers.

use super::Interface;
use wasmtime::Result;
use wasmtime_wasi_http::{
    FieldMap,
    p2::{
        HeaderResult,
        bindings::http::types::{HeaderError, HostFields},
    },
};

pub(super) fn link(types: &mut Interface) {
    types.resource::<FieldMap>("fields");
    types.quick("[constructor]fields", |g, ()| HostFields::new(&mut g.http()));
    types.call("[static]fields.from-list(entries)", |g, (entries,)| answer(g.http().from_list(entries)));
    types.call("[method]fields.get(self, name)", |g, (this, name)| g.http().get(this, name));
    types.call("[method]fields.has(self, name)", |g, (this, name)| g.http().has(this, name));
    types.call("[method]fields.set(self, name, value)", |g, (this, name, value)| {
        answer(g.http().set(this, name, value))
    });
    types.call("[method]fields.delete(self, name)", |g, (this, name)| answer(g.http().delete(this, name)));
    types.call("[method]fields.append(self, name, value)", |g, (this, name, value)| {
        answer(g.http().append(this, name, value))
    });
    types.call("[method]fields.entries(self)", |g, (this,)| g.http().entries(this));
    types.call("[method]fields.clone(self)", |g, (this,)| HostFields::clone(&mut g.http(), this));
}

fn answer<T>(result: HeaderResult<T>) -> Result<Result<T, HeaderError>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.downcast().map(Err),
    }
}
