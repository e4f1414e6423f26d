//! The types of an expression's values, as far as the spec tells them.

use cel::common::types::{Kind, Type};

/// What is known of a value's type before any record is read.
#[derive(Clone, Debug, PartialEq)]
pub enum Ty {
    Text,
    Int,
    Double,
    Bool,
    Time,
    Null,
    List(Box<Ty>),
    Unknown,
}

impl Ty {
    pub fn of(declared: &Type) -> Self {
        match declared.kind() {
            Kind::String => Self::Text,
            Kind::Int => Self::Int,
            Kind::Double => Self::Double,
            Kind::Boolean => Self::Bool,
            Kind::Timestamp => Self::Time,
            Kind::List => Self::List(Self::Unknown.into()),
            _ => Self::Unknown,
        }
    }

    /// The library declares no result types. What is missing here is checked on each record instead.
    pub fn returned_by(function: &str) -> Self {
        match function {
            "string" | "trim" | "lowerAscii" | "upperAscii" | "replace" | "substring" | "charAt" | "join"
            | "format" => Self::Text,
            "int" | "size" | "indexOf" | "lastIndexOf" | "getFullYear" | "getMonth" | "getDate" | "getHours" => {
                Self::Int
            }
            "double" | "math.round" | "math.floor" | "math.ceil" | "math.trunc" => Self::Double,
            "bool" | "contains" | "startsWith" | "endsWith" => Self::Bool,
            "timestamp" => Self::Time,
            "split" => Self::List(Self::Text.into()),
            _ => Self::Unknown,
        }
    }

    /// The words for types that compare with each other.
    pub fn family(&self) -> Option<&'static str> {
        match self {
            Self::Text => Some("text"),
            Self::Int | Self::Double => Some("a number"),
            Self::Bool => Some("a boolean"),
            Self::Time => Some("a timestamp"),
            Self::List(_) => Some("a list"),
            Self::Null | Self::Unknown => None,
        }
    }

    pub fn item(&self) -> Self {
        if let Self::List(item) = self { (**item).clone() } else { Self::Unknown }
    }

    /// The type of a value that is one of these.
    pub fn either(types: impl IntoIterator<Item = Self>) -> Self {
        let either = |a: Self, b: Self| match (a, b) {
            (Self::Null, other) | (other, Self::Null) => other,
            (a, b) => {
                if a == b {
                    a
                } else {
                    Self::Unknown
                }
            }
        };
        types.into_iter().reduce(either).unwrap_or(Self::Unknown)
    }
}
