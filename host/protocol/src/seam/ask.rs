//! What the inside asks for with plain data, and gets plain data for.
//!
//! To add one, add a line to the table below and implement it for the session's outside. The table
//! also gives the messages of a worker, and the code at both ends of its socket.

use super::{
    files::{FileAnswer, FileFailure},
    guest_api::{Refusal, ToolAnswer, ToolFailure},
    packages::{Delivery, InstallFailure, InstallRequest},
    process::{Launch, StepResult, Work},
};
use crate::{call::Definition, control::Stopped};
use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Takes asks to an outside that is in another process. Whatever implements this gets all of
/// [`PlainAsks`].
pub trait Carrier: Send + Sync {
    fn carry(&self, ask: PlainAsk) -> BoxFuture<'static, PlainAnswer>;
}

macro_rules! plain_asks {
    (
        awaited { $($(#[$doc:meta])* $Name:ident => fn $name:ident($($arg:ident: $type:ty),*) -> $answer:ty;)* }
        started { $($(#[$s_doc:meta])* $SName:ident => fn $s_name:ident($($s_arg:ident: $s_type:ty),*) -> $s_answer:ty;)* }
    ) => {
        /// The part of [`Outside`](super::Outside) that needs no stream. A worker may have chosen
        /// every argument.
        pub trait PlainAsks: Send + Sync {
            $($(#[$doc])* fn $name(&self, $($arg: $type),*) -> BoxFuture<'_, $answer>;)*
            $($(#[$s_doc])* fn $s_name(&self, $($s_arg: $s_type),*) -> BoxFuture<'static, $s_answer>;)*
        }

        /// One call of a method of `PlainAsks`, as a message.
        #[derive(Serialize, Deserialize)]
        pub enum PlainAsk {
            $($Name { $($arg: $type),* },)*
            $($SName { $($s_arg: $s_type),* },)*
        }

        /// The result of the `PlainAsk` of the same name.
        #[derive(Serialize, Deserialize)]
        pub enum PlainAnswer {
            $($Name($answer),)*
            $($SName($s_answer),)*
        }

        impl PlainAsk {
            /// Whether the work goes on while the guest does something else, so that its answer has
            /// to wait to be fetched.
            pub fn is_started(&self) -> bool {
                matches!(self, $(Self::$SName { .. })|*)
            }

            /// Makes the call that this stands for. A started ask begins at once, and any other
            /// only when the future is polled.
            pub fn put_to(self, outside: Arc<dyn PlainAsks>) -> BoxFuture<'static, PlainAnswer> {
                match self {
                    $(Self::$Name { $($arg),* } => {
                        Box::pin(async move { PlainAnswer::$Name(outside.$name($($arg),*).await) })
                    })*
                    $(Self::$SName { $($s_arg),* } => outside.$s_name($($s_arg),*).map(PlainAnswer::$SName).boxed(),)*
                }
            }
        }

        impl<C: Carrier> PlainAsks for C {
            $(fn $name(&self, $($arg: $type),*) -> BoxFuture<'_, $answer> {
                carried!(self, $Name { $($arg),* })
            })*
            $(fn $s_name(&self, $($s_arg: $s_type),*) -> BoxFuture<'static, $s_answer> {
                carried!(self, $SName { $($s_arg),* })
            })*
        }
    };
}

macro_rules! carried {
    ($carrier:ident, $Name:ident { $($arg:ident),* }) => {
        Box::pin($carrier.carry(PlainAsk::$Name { $($arg),* }).map(|answer| match answer {
            PlainAnswer::$Name(value) => value,
            // Only the host writes answers, and it makes each with `put_to`.
            _ => unreachable!("the answer is to another ask"),
        }))
    };
}

plain_asks! {
    // The guest's call waits for these.
    awaited {
        /// The policy in the guest's terms, as JSON.
        DescribePolicy => fn describe_policy() -> String;
        /// What is left of each budget that has a limit.
        Budget => fn budget() -> Vec<(String, u64)>;
        /// The latest denial that the guest may know of.
        LastRefusal => fn last_refusal() -> Option<Refusal>;
        /// The tools that the guest may call.
        ListTools => fn list_tools() -> Vec<Definition>;
        /// The names that a process can run without a file. One that a `[[command]]` takes over from
        /// the shell's tools is there twice.
        ListCommands => fn list_commands() -> Vec<String>;
        /// Loads one of those, or says in words for the guest why it cannot run.
        PrepareCommand => fn prepare_command(name: String) -> Result<Launch, String>;
        /// The next step, or `None` once the session is closed.
        NextStep => fn next_step() -> Option<Work>;
        /// Answers once the caller wants the present step interrupted.
        AwaitInterrupt => fn await_interrupt() -> ();
        /// Hands a step's result to its caller, once all that the step printed has been read.
        FinishStep => fn finish_step(result: StepResult) -> Result<(), Stopped>;
        /// Answers a request about the files.
        FinishFiles => fn finish_files(answer: Result<FileAnswer, FileFailure>) -> ();
        /// Adds a figure or a table to the outputs, or says in words for the guest why it cannot.
        Display => fn display(mime: String, data: Bytes) -> Result<Result<(), String>, Stopped>;
        /// Waits for the next line about an install that is running.
        InstallProgress => fn install_progress() -> String;
    }
    // These are judged and started before they return, so a denial is on record even if nobody
    // waits for the answer. Dropping the future cancels the work.
    started {
        /// Calls a tool. Its input and its result are JSON.
        CallTool => fn call_tool(name: String, input: String) -> Result<ToolAnswer, ToolFailure>;
        /// Brings packages into the store.
        Install => fn install(request: InstallRequest) -> Result<Delivery, InstallFailure>;
    }
}
