//! Enums whose variants an attribute names.

/// Defines an enum with `NAMES`, for [`Attrs::choice`](tenvoy_tensor::Attrs::choice). The first
/// variant is the default.
macro_rules! choices {
    (
        $(#[$doc:meta])*
        $visibility:vis enum $name:ident {
            $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)+
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq)]
        $visibility enum $name {
            $($(#[$variant_doc])* $variant,)+
        }

        impl $name {
            $visibility const NAMES: &[(&str, Self)] = &[$(($text, Self::$variant)),+];
        }
    };
}
pub(crate) use choices;
