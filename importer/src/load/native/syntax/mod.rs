//! The subset of Python that `torch.jit.save` prints: fully annotated, with every operator a named call.

mod lexer;
mod parser;

pub use parser::parse;
use unjit_graph::Literal;

/// Offsets count bytes from the start of the file.
pub type Offset = u32;

#[derive(Debug, PartialEq)]
pub struct Expression<'a> {
    pub offset: Offset,
    pub form: Form<'a>,
}

#[derive(Debug, PartialEq)]
pub enum Form<'a> {
    Name(&'a str),
    /// None, a bool, a number with its sign, or a string.
    Literal(Literal),
    Attribute(Box<Expression<'a>>, &'a str),
    Index(Box<Expression<'a>>, Vec<Expression<'a>>),
    Slice(Box<Expression<'a>>, usize, usize),
    Call(Box<Expression<'a>>, Vec<CallArgument<'a>>),
    Tuple(Vec<Expression<'a>>),
    List(Vec<Expression<'a>>),
    Dict(Vec<(Expression<'a>, Expression<'a>)>),
}

#[derive(Debug, PartialEq)]
pub struct CallArgument<'a> {
    pub keyword: Option<&'a str>,
    pub value: Expression<'a>,
}

#[derive(Debug, PartialEq)]
pub enum Statement<'a> {
    Expression(Expression<'a>),
    /// It has an annotation, a value, or both.
    Assign {
        target: Expression<'a>,
        annotation: Option<Expression<'a>>,
        value: Option<Expression<'a>>,
    },
    If {
        condition: Expression<'a>,
        branches: [Vec<Statement<'a>>; 2],
    },
    /// `for index in range(trips)`.
    For {
        index: &'a str,
        trips: Expression<'a>,
        body: Vec<Statement<'a>>,
    },
    While {
        condition: &'a str,
        offset: Offset,
        body: Vec<Statement<'a>>,
    },
    With {
        manager: Expression<'a>,
        target: Option<&'a str>,
        body: Vec<Statement<'a>>,
    },
    Return(Expression<'a>),
    Def(Box<Def<'a>>),
    Class(Box<ClassDef<'a>>),
}

#[derive(Debug, PartialEq)]
pub struct Def<'a> {
    pub name: &'a str,
    pub offset: Offset,
    pub parameters: Vec<DefParameter<'a>>,
    pub result: Option<Expression<'a>>,
    pub body: Vec<Statement<'a>>,
}

#[derive(Debug, PartialEq)]
pub struct DefParameter<'a> {
    pub name: &'a str,
    pub annotation: Option<Expression<'a>>,
    pub default: Option<Expression<'a>>,
}

#[derive(Debug, PartialEq)]
pub struct ClassDef<'a> {
    pub name: &'a str,
    pub offset: Offset,
    pub base: Option<&'a str>,
    pub body: Vec<Statement<'a>>,
}

impl<'a> Expression<'a> {
    /// `a.b.c` as `("a", "a.b.c")`.
    pub fn dotted_name(&self) -> Option<(&'a str, String)> {
        match &self.form {
            Form::Name(name) => Some((name, (*name).into())),
            Form::Attribute(base, name) => base.dotted_name().map(|(root, path)| (root, path + "." + name)),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Form::Literal(Literal::Str(text)) = &self.form { Some(text) } else { None }
    }

    /// The items of a tuple display; any other expression alone.
    pub fn items(&self) -> &[Expression<'a>] {
        if let Form::Tuple(items) = &self.form { items } else { std::slice::from_ref(self) }
    }
}

/// Visits the names that `body` assigns, in nested blocks too.
pub fn for_each_assigned<'a>(body: &[Statement<'a>], visit: &mut dyn FnMut(&'a str)) {
    for statement in body {
        match statement {
            Statement::Assign { target, .. } => target.items().iter().for_each(|item| {
                if let Form::Name(name) = item.form {
                    visit(name);
                }
            }),
            Statement::If { branches, .. } => branches.iter().for_each(|branch| for_each_assigned(branch, visit)),
            Statement::For { body, .. } | Statement::While { body, .. } | Statement::With { body, .. } => {
                for_each_assigned(body, visit);
            }
            _ => {}
        }
    }
}
