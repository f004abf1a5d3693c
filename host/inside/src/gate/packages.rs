//! `wasmhost:packages/installs`: what the interpreters' `pip` and `npm` stand on.

use super::{
    StoreData,
    filesystem::answer,
    guest_api::Pending,
    held::Held,
    import::Interface,
    logged::{case_name, logged},
    tape::taped,
};
use futures::future::{Either, select};
use std::pin::pin;
use wasmhost_policy::{MAX_PATH_BYTES, MAX_REQUIREMENTS, Registry, text::shorten};
use wasmhost_protocol::seam::{Delivery, InstallFailure, InstallRequest, List};
use wasmtime::component::{ComponentType, Lift, Linker, Lower, Resource};

/// The request counts against `limits.memory` until the guest drops the handle.
pub(super) type Install = Pending<(Result<Delivery, InstallFailure>, Held)>;

#[derive(Debug, Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[allow(dead_code, reason = "wasmtime makes the values")]
enum Source {
    #[component(name = "python")]
    Python,
    #[component(name = "npm")]
    Npm,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum Failure {
    #[component(name = "denied")]
    Denied(String),
    #[component(name = "failed")]
    Failed(String),
}

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut installs = Interface::versioned(linker, "wasmhost:packages/installs", "0.1.0");
    installs.resource::<Install>("install");
    installs.call(
        "start(registry, requirements, constraints)",
        |g, (source, requirements, constraints): (Source, Vec<String>, Vec<String>)| {
            let texts = requirements.iter().chain(&constraints);
            let held = g.hold(texts.map(String::len).sum())?;
            // One more than the outside takes, so that it refuses a list that is too long.
            let bounded =
                |texts: Vec<String>| List(texts.into_iter().take(MAX_REQUIREMENTS + 1).collect());
            let installing = g.outside.install(InstallRequest {
                registry: match source {
                    Source::Python => Registry::Python,
                    Source::Npm => Registry::Npm,
                },
                requirements: bounded(requirements),
                constraints: bounded(constraints),
            });
            let install = Install::Running(Box::pin(async { (installing.await, held) }));
            Ok(g.table.push(install)?)
        },
    );
    installs.wait(
        "[method]install.progress(self)",
        |g, (this,): (Resource<Install>,)| {
            Box::pin(async move {
                let ending = pin!(g.table.get_mut(&this)?.outcome());
                Ok(match select(g.outside.install_progress(), ending).await {
                    Either::Left((line, _)) => Some(line),
                    Either::Right(_) => None,
                })
            })
        },
    );
    installs.wait(
        "[method]install.finish(self, path)",
        |g, (this, path): (Resource<Install>, String)| {
            Box::pin(async move {
                Ok(match g.table.get_mut(&this)?.outcome().await.0.clone() {
                    Ok(Delivery { set, notes }) => answer(g.fs.show_set(&set, &path))?
                        .map(|()| notes)
                        .map_err(|code| Failure::Failed(code.name().to_owned())),
                    Err(InstallFailure::Denied(why)) => Err(Failure::Denied(why)),
                    Err(InstallFailure::Failed(why)) => Err(Failure::Failed(why)),
                })
            })
        },
    );
    installs.call(
        "shortcut(path, target)",
        |g, (path, target): (String, String)| {
            g.record.about(shorten(&path, MAX_PATH_BYTES).into_owned());
            Ok(answer(g.fs.shortcut(&path, &target))?.map_err(|code| code.name().to_owned()))
        },
    );
}

taped! { variant Failure { Denied(why), Failed(why) } }

logged! {
    Source => |source, record| record.value(&case_name(source));
    Failure => |failure, record| match failure {
        Failure::Denied(why) => record.object(&[("denied", why)]),
        Failure::Failed(why) => record.object(&[("failed", why)]),
    };
}
