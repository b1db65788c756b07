//! The canonical text of an expression. It is part of the database's keys, so it must never change.

use std::collections::HashSet;
use std::fmt;

use super::function::{Function, Precedence};
use super::graph::Node;
use super::parse::MAX_DEPTH;
use crate::types::Expr;

/// The text of a subexpression.
#[derive(Clone)]
struct Printed {
    text: String,
    precedence: Precedence,
    /// The nesting depth, as the parser counts it.
    depth: usize,
}

impl Printed {
    fn leaf(text: String) -> Self {
        let is_negative = text.starts_with('-');
        let precedence = if is_negative { Precedence::Prefix } else { Precedence::Atom };
        Self { text, precedence, depth: usize::from(is_negative) }
    }

    fn bracketed_if(self, needed: bool) -> Self {
        if needed { Self { text: format!("({})", self.text), depth: self.depth + 1, ..self } } else { self }
    }

    fn call(function: Function, mut arguments: Vec<Self>) -> Self {
        let (name, precedence) = (function.name(), function.precedence());
        if precedence == Precedence::Atom {
            let depth = arguments.iter().fold(0, |depth, argument| argument.depth.max(depth)) + 1;
            let texts: Vec<String> = arguments.into_iter().map(|argument| argument.text).collect();
            return Self { text: format!("{name}({})", texts.join(",")), precedence, depth };
        }
        let first = arguments.remove(0);
        let is_chained = [first.precedence, precedence] == [Precedence::Comparison; 2];
        let is_looser = first.precedence < precedence;
        let first = first.bracketed_if(is_looser || is_chained);
        let Some(second) = arguments.pop() else {
            return Self { text: format!("{name}{}", first.text), precedence, depth: first.depth + 1 };
        };
        let is_no_tighter = second.precedence <= precedence;
        let second = second.bracketed_if(is_no_tighter);
        Self { text: first.text + name + &second.text, precedence, depth: first.depth.max(second.depth) }
    }
}

impl fmt::Display for Expr {
    /// A subexpression that is used twice, or that would nest too deeply, becomes a named step.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.nodes();
        let mut uses = vec![0_usize; nodes.len()];
        nodes.iter().flat_map(Node::arguments).for_each(|&at| uses[at] += 1);
        let variables: HashSet<&str> = self.variables().into_iter().collect();
        let mut free_names = (0..).map(|number| format!("t{number}")).filter(|name| !variables.contains(&**name));

        let mut texts: Vec<Printed> = Vec::with_capacity(nodes.len());
        for (id, node) in nodes.iter().enumerate() {
            let mut argument = |&at: &usize| match &mut texts[at] {
                printed if uses[at] > 1 => printed.clone(),
                printed => Printed { text: std::mem::take(&mut printed.text), ..*printed },
            };
            let mut printed = match node {
                Node::Number(bits) => {
                    Printed::leaf(format!("{:?}", f64::from_bits(*bits)).trim_end_matches(".0").into())
                }
                Node::Variable(name) => Printed::leaf(name.to_string()),
                Node::Call(function, _) => {
                    Printed::call(*function, node.arguments().iter().map(&mut argument).collect())
                }
            };
            // A prefix and its brackets add two levels.
            if matches!(node, Node::Call(..)) && (uses[id] > 1 || (uses[id] == 1 && printed.depth + 2 > MAX_DEPTH)) {
                let name = free_names.next().expect("they are endless");
                write!(f, "{name}={};", printed.text)?;
                printed = Printed::leaf(name);
            }
            texts.push(printed);
        }
        f.write_str(&texts[nodes.len() - 1].text)
    }
}
