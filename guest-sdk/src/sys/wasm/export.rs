//! The `tool` export.

use super::bindings::exports::wasmhost::guest0_1_0::tool;
use crate::{Definition, tool::Failure};

#[doc(hidden)]
#[macro_export]
macro_rules! __export_to_host {
    ($($tool:path),+) => {
        use $crate::__private::{bindings as __bindings, bindings::exports::wasmhost::guest0_1_0::tool as __wit};

        struct __Tools;

        impl __wit::Guest for __Tools {
            fn list_tools() -> ::std::vec::Vec<__wit::Definition> {
                ::std::vec![$(<$tool as $crate::__private::Tool>::definition().into()),+]
            }

            fn call_tool(name: ::std::string::String, input: ::std::string::String) -> ::core::result::Result<::std::string::String, __wit::Error> {
                $(if name == <$tool as $crate::__private::Tool>::NAME {
                    return <$tool as $crate::__private::Tool>::call(&input).map_err(::core::convert::Into::into);
                })+
                ::core::result::Result::Err(__wit::Error::UnknownTool)
            }
        }

        __bindings::__export_tool_provider!(__Tools with_types_in __bindings);
    };
}

impl From<Definition> for tool::Definition {
    fn from(
        Definition {
            name,
            description,
            input_schema,
            output_schema,
        }: Definition,
    ) -> Self {
        Self {
            name,
            description,
            input_schema: input_schema.to_string(),
            output_schema: output_schema.map(|schema| schema.to_string()),
        }
    }
}

impl From<Failure> for tool::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::InvalidInput(why) => Self::InvalidInput(why),
            Failure::Failed(why) => Self::Failed(why),
        }
    }
}
