//! The `#[tool]` attribute. Use it through `wasmhost-guest`, which documents it.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{
    Attribute, Error, Expr, ExprLit, FnArg, ItemFn, Lit, LitStr, Pat, Result, ReturnType, Type,
    ext::IdentExt, parse_macro_input, parse_quote,
};

#[proc_macro_attribute]
pub fn tool(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let mut function = parse_macro_input!(item as ItemFn);
    let mut name = function.sig.ident.unraw().to_string();
    let read_option = syn::meta::parser(|option| {
        if !option.path.is_ident("name") {
            return Err(option.error("the only option is `name = \"…\"`"));
        }
        name = option.value()?.parse::<LitStr>()?.value();
        Ok(())
    });
    parse_macro_input!(options with read_option);
    let tool = expand(&mut function, &name).unwrap_or_else(Error::into_compile_error);
    quote!(#function #tool).into()
}

/// Adds a type with the function's name, so that one `use` or path names both.
fn expand(function: &mut ItemFn, name: &str) -> Result<TokenStream> {
    let (fields, arguments): (Vec<_>, Vec<_>) = function
        .sig
        .inputs
        .iter_mut()
        .map(take_parameter)
        .collect::<Result<_>>()?;
    let ItemFn {
        attrs, vis, sig, ..
    } = &*function;
    if sig.asyncness.is_some() || sig.generics.type_params().next().is_some() {
        return Err(Error::new_spanned(
            sig,
            "a tool is a plain function: not async, and not generic",
        ));
    }
    let (ident, description) = (&sig.ident, description(attrs));
    let output: Type = match &sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, output) => (**output).clone(),
    };
    Ok(quote! {
        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #vis struct #ident {}

        const _: () = {
            use ::wasmhost_guest::__private as __sdk;
            #[allow(unused_imports)]
            use __sdk::Plain as _;

            #[derive(__sdk::serde::Deserialize, __sdk::schemars::JsonSchema)]
            #[serde(crate = "__sdk::serde", deny_unknown_fields)]
            #[schemars(crate = "__sdk::schemars")]
            struct __Input { #(#fields),* }

            impl __sdk::Tool for #ident {
                const NAME: &'static str = #name;

                fn definition() -> ::wasmhost_guest::Definition {
                    __sdk::definition::<__Input>(#name, #description, __sdk::Returns::<#output>::NEW.schema())
                }

                fn call(__json: &str) -> ::core::result::Result<::std::string::String, __sdk::Failure> {
                    let __input: __Input = __sdk::parse_input(__json)?;
                    __sdk::Returns::<#output>::NEW.finish(#ident(#(#arguments),*))
                }
            }
        };
    })
}

/// A parameter as a field of the input, and as the argument that passes it. Its attributes move to
/// the field.
fn take_parameter(parameter: &mut FnArg) -> Result<(TokenStream, TokenStream)> {
    let FnArg::Typed(parameter) = parameter else {
        return Err(Error::new_spanned(
            parameter,
            "a tool is a free function, with no `self`",
        ));
    };
    let Pat::Ident(pattern) = &*parameter.pat else {
        return Err(Error::new_spanned(
            &parameter.pat,
            "give this parameter a name: callers use it",
        ));
    };
    let (name, attrs) = (&pattern.ident, std::mem::take(&mut parameter.attrs));
    let (owned, argument) = match &*parameter.ty {
        Type::Reference(borrowed) => {
            let (target, mutability) = (&borrowed.elem, borrowed.mutability);
            let owned = quote!(<#target as ::std::borrow::ToOwned>::Owned);
            (owned, quote!(&#mutability { __input.#name }))
        }
        owned => (owned.to_token_stream(), quote!(__input.#name)),
    };
    Ok((quote!(#(#attrs)* #name: #owned), argument))
}

fn description(attrs: &[Attribute]) -> String {
    let line = |attr: &Attribute| match &attr.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) if attr.path().is_ident("doc") => Some(text.value()),
        _ => None,
    };
    let lines: Vec<String> = attrs.iter().filter_map(line).collect();
    lines
        .iter()
        .map(|line| line.strip_prefix(' ').unwrap_or(line))
        .collect::<Vec<_>>()
        .join("\n")
        .trim()
        .to_owned()
}
