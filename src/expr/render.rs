//! An expression in OpenCL C.

use super::Expr;
use super::graph::Node;

impl Expr {
    /// One line of OpenCL C 1.1 that ends in `return ...;`, for the body of a function or a macro.
    ///
    /// It computes in `T`, which is `Real` or a vector of them. `name_of_variable` gives the C for each variable, which
    /// may also be a scalar. The names that it declares start with `e_`, and none of the user's text is in it.
    pub(crate) fn render(&self, name_of_variable: impl Fn(&str) -> String) -> String {
        let nodes = self.primitive_nodes();
        let statement = |(id, node): (usize, &Node)| {
            let value = match node {
                Node::Number(bits) => format!("(T)({})", literal(f64::from_bits(*bits))),
                Node::Variable(name) => format!("(T)({})", name_of_variable(name)),
                Node::Call(function, arguments) => {
                    let fill = |text: String, (hole, at): (&str, &usize)| text.replace(hole, &format!("e_{at}"));
                    ["{a}", "{b}", "{c}"].into_iter().zip(arguments).fold(function.primitive().opencl.into(), fill)
                }
            };
            format!("const T e_{id} = {value}; ")
        };
        let statements: String = nodes.iter().enumerate().map(statement).collect();
        format!("{statements}return e_{};", nodes.len() - 1)
    }
}

/// A device with no doubles reads a literal with no suffix as a float, which is then all that `Real` can hold.
fn literal(value: f64) -> String {
    if value.is_infinite() {
        format!("(Real){}INFINITY", if value < 0.0 { "-" } else { "" })
    } else if f64::from(value as f32) == value && (value == 0.0 || (value as f32).is_normal()) {
        format!("(Real){value:?}f")
    } else {
        format!("(Real){value:?}")
    }
}
