//! Declaring an option once.

/// A struct of options. Each line gives a public field, its default, and a setter of that name.
macro_rules! options {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $name {$(
            $(#[$doc])*
            #[must_use]
            pub fn $field(mut self, $field: $type) -> Self {
                self.$field = $field;
                self
            }
        )*}
    };
}

/// An enum with a variant for each listed struct. Its method `$view` sees any of them as `$seen`.
macro_rules! one_of {
    ($(#[$meta:meta])* $name:ident, fn $view:ident() -> $seen:ty { $($variant:ident,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(tag = "name", rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum $name {$(
            #[doc = concat!("See [`", stringify!($variant), "`].")]
            $variant($variant),
        )+}

        $(impl From<$variant> for $name {
            fn from(options: $variant) -> Self {
                Self::$variant(options)
            }
        })+

        impl $name {
            pub(crate) fn $view(&self) -> &$seen {
                match self { $(Self::$variant(options) => options,)+ }
            }
        }
    };
}
