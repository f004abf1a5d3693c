//! `wasi:config`: the policy's `[env]` again, for components that read their settings this way.

use super::{
    StoreData,
    import::Interface,
    record::{CallRecord, Logged},
    tape::taped,
};
use wasmtime::component::{ComponentType, Linker, Lower};

/// The interface's two drafts are the same, but the linker does not match one pre-release with
/// another.
const VERSIONS: [&str; 2] = ["0.2.0-draft", "0.2.0-rc.1"];

#[derive(ComponentType, Lower)]
#[component(variant)]
enum Failure {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

pub(super) fn link(linker: &mut Linker<StoreData>) {
    for version in VERSIONS {
        let mut store = Interface::versioned(linker, "wasi:config/store", version);
        store.call("get(key)", |g, (key,): (String,)| {
            Ok(Ok::<_, Failure>(
                g.env
                    .iter()
                    .find(|(name, _)| *name == key)
                    .map(|(_, value)| value.clone()),
            ))
        });
        store.call("get-all", |g, ()| Ok(Ok::<_, Failure>(g.env.clone())));
    }
}

taped! { variant Failure { Upstream(why), Io(why) } }

impl Logged for Failure {
    fn log(&self, record: &mut CallRecord) {
        let (Self::Upstream(text) | Self::Io(text)) = self;
        record.string(text);
    }
}
