//! Enums whose values have names that users type.

/// Declares such an enum, with `ALL`, `name`, `Display` and `FromStr`. Names after a `|` are accepted too.
macro_rules! named_enum {
    (
        $(#[$meta:meta])*
        pub enum $type:ident as $what:literal {
            $($(#[$variant_meta:meta])* $variant:ident = $name:literal $(| $alias:literal)*,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$variant_meta])* $variant,)*
        }

        impl $type {
            /// Every value. Later releases may add more.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name in Python, on the command line and in JSON.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        /// Ignores letter case, spaces, hyphens and underscores.
        impl std::str::FromStr for $type {
            type Err = $crate::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $crate::names::parse(text, $what, &[$((Self::$variant, &[$name $(, $alias)*])),*])
            }
        }
    };
}
pub(crate) use named_enum;

pub(crate) fn parse<T: Copy>(text: &str, what: &str, values: &[(T, &[&str])]) -> Result<T, crate::Error> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes()
            .filter(|byte| !byte.is_ascii_whitespace() && !b"-_".contains(byte))
            .map(|byte| byte.to_ascii_lowercase())
    }
    let exact = || values.iter().find(|(_, names)| names[0] == text);
    let loose = || values.iter().find(|(_, names)| names.iter().any(|name| letters(name).eq(letters(text))));
    exact().or_else(loose).map(|&(value, _)| value).ok_or_else(|| {
        let known: Vec<&str> = values.iter().map(|(_, names)| names[0]).collect();
        crate::error::error!(Argument, "unknown {what} {text:?}; expected one of {}", known.join(", "))
    })
}
