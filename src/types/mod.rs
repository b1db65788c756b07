//! Plain data: element types, layouts, devices, configs, plans and expressions.

pub mod config;
pub mod device;
pub mod dtype;
pub mod element;
pub mod expr;
pub mod fp8;
pub mod layout;
pub mod plan;
pub mod quantized;
pub mod source;
pub mod stats;
pub mod value;
pub mod view;

pub use config::{Config, Family};
pub use device::{Description, DeviceKind};
pub use dtype::{Dtype, GemmTypes};
pub use element::{Element, Precision, ProductOf};
pub use expr::Expr;
pub use layout::Layout;
pub use plan::{Arg, Launch, Plan, Resources};
pub use quantized::BlockFormat;
pub use source::Source;
pub use value::{Plain, Value};
pub use view::View;
