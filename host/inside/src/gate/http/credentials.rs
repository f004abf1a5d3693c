//! Keeping a guest's own credentials out of the records of its calls, as the outside keeps them out
//! of the log's `request` record.

use crate::gate::{
    import::Params,
    logged::Returned,
    record::{Arguments, CallRecord, Logged},
    tape::Taped,
};
use wasmhost_policy::is_credential;
use wasmtime::component::{ComponentNamedList, Lift, Lower};

/// Parameters that may hold a credential. Each call that takes them says how they are logged.
pub(crate) struct Discreet<T>(pub(crate) T);

/// A result, and what the log has in its place.
pub(super) struct LoggedAs<T, L>(pub(super) T, pub(super) L);

/// A header's value, or `None` for a credential's.
pub(crate) struct Shown<T>(Option<T>);

/// What the log may have of the header `name`: its value, unless that is a credential.
pub(crate) fn shown<T>(name: &str, value: T) -> Shown<T> {
    Shown((!is_credential(name)).then_some(value))
}

pub(crate) fn shown_pairs<T>(headers: &[(String, T)]) -> Vec<(&String, Shown<&T>)> {
    headers
        .iter()
        .map(|(name, value)| (name, shown(name, value)))
        .collect()
}

/// `url` without what stands before an `@` in its authority, since that may be a credential. `url`
/// may also be a bare authority.
pub(crate) fn without_password(url: &str) -> String {
    // A `://` in a query ends no scheme.
    let scheme_end = url
        .find("://")
        .filter(|at| !url[..*at].contains(['/', '?', '#', '@']));
    let (scheme, rest) = url.split_at(scheme_end.map_or(0, |at| at + "://".len()));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    format!(
        "{scheme}{}",
        &rest[authority.rfind('@').map_or(0, |at| at + 1)..]
    )
}

impl<T: ComponentNamedList + Lift + Send + 'static> Params for Discreet<T>
where
    Self: Arguments,
{
    type Lifted = T;

    fn from_lifted(lifted: T) -> Self {
        Self(lifted)
    }
}

impl<T: Lower + Taped + Send + 'static, L: Logged + Send + 'static> Returned for LoggedAs<T, L> {
    type Lowered = (T,);

    fn lowered(self) -> (T,) {
        (self.0,)
    }
}

impl<T, L: Logged> Logged for LoggedAs<T, L> {
    fn log(&self, record: &mut CallRecord) {
        self.1.log(record);
    }
}

impl<T: Logged> Logged for Shown<T> {
    fn log(&self, record: &mut CallRecord) {
        match &self.0 {
            Some(value) => value.log(record),
            None => record.string("[removed]"),
        }
    }
}

#[test]
fn a_password_goes_with_or_without_a_scheme() {
    assert_eq!(
        without_password("http://me:pw@a.test/b@c"),
        "http://a.test/b@c"
    );
    assert_eq!(
        without_password("me:pw@a.test/?to=http://b"),
        "a.test/?to=http://b"
    );
}
