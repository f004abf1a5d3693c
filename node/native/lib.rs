//! The library for Node, as jobs and JSON. The TypeScript in `../src` gives those their types, and
//! `native.ts` there declares these functions.
//!
//! No thread of the runtime holds a JavaScript value, so none can outlive the engine that owns it.

mod callback;
mod entry;
mod failure;
mod host;
mod job;
mod output;
mod policy;
mod queue;
mod session;
mod task;
mod values;

use failure::Result;
use napi::{CallContext, Env, JsObject, bindgen_prelude::ToNapiValue};
use queue::Queue;
use std::{ffi::OsString, sync::Arc, time::Duration};

/// The functions of one JavaScript thread, which share its queue.
struct Exports {
    env: Env,
    object: JsObject,
    queue: Arc<Queue>,
}

impl Exports {
    fn add<R: ToNapiValue + 'static>(
        &mut self,
        name: &str,
        function: fn(&CallContext, &Arc<Queue>) -> Result<R>,
    ) -> napi::Result<()> {
        let queue = self.queue.clone();
        let call = move |cx: CallContext| Ok(function(&cx, &queue)?);
        let function = self.env.create_function_from_closure(name, call)?;
        self.object.set_named_property(name, function)
    }
}

fn export(env: Env, object: JsObject) -> napi::Result<()> {
    let queue = Arc::default();
    let mut exports = Exports { env, object, queue };
    exports.add("listen", |cx, queue| Ok(queue.listen(*cx.env, cx.get(0)?)?))?;
    exports.add("next", |cx, queue| {
        let patience = Duration::from_millis(cx.get::<u32>(0)?.into());
        let event = queue.next(patience);
        Ok(event.map(|it| it.into_object(cx.env)).transpose()?)
    })?;
    exports.add("answer", |cx, queue| {
        queue.answer(cx.get(0)?, values::json(cx, 1)?);
        Ok(())
    })?;
    exports.add("cancel", |cx, queue| {
        queue.cancel(cx.get(0)?);
        Ok(())
    })?;
    exports.add("policy", |cx, _| policy::read(cx))?;
    exports.add("showPolicy", |cx, _| policy::show(cx))?;
    exports.add("host", |cx, _| host::build(cx))?;
    exports.add("auditKey", |cx, _| host::audit_key(cx))?;
    exports.add("verifyToken", |cx, _| host::verify_token(cx))?;
    exports.add("verifyLog", host::verify_log)?;
    exports.add("hostJob", host::start)?;
    exports.add("sessionJob", session::start)?;
    exports.add("interrupt", |cx, _| session::interrupt(cx))?;
    exports.add("installedAs", |cx, _| {
        wasmhost::packaged_as(cx.get::<String>(0)?.into());
        Ok(())
    })?;
    exports.add("command", |cx, _| {
        let args = cx.get::<Vec<String>>(0)?.into_iter().map(OsString::from);
        Ok(wasmhost::cli::main(args))
    })
}
