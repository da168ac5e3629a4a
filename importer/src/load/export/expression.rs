//! Parses the Python expressions that state sizes and guards. Nothing in them is looked up or run.
//!
//! A size reads `Mul(Integer(2), Symbol('s0', integer=True))`, the key of a range `2*s0`, and a guard
//! `L['x'].size()[0] % 2 == 0`.

use unjit_graph::{Float, Literal, MAX_NESTING};

#[derive(Debug, PartialEq)]
pub enum Expression<'a> {
    Constant(Literal),
    /// A symbol, or a variable such as `L`.
    Name(&'a str),
    Attribute(Box<Expression<'a>>, &'a str),
    Index(Box<Expression<'a>>, Box<Expression<'a>>),
    /// An operator is a call of its function in Python's `operator` module. A method's object is its first operand.
    Call(&'a str, Vec<Expression<'a>>),
}

/// The operators between two operands, with their functions. Each row binds more tightly than the one before.
const INFIX: [&[(&str, &str)]; 9] = [
    &[("or", "or_")],
    &[("and", "and_")],
    &[("==", "eq"), ("!=", "ne"), ("<", "lt"), ("<=", "le"), (">", "gt"), (">=", "ge")],
    &[("|", "or_")],
    &[("&", "and_")],
    &[("<<", "lshift"), (">>", "rshift")],
    &[("+", "add"), ("-", "sub")],
    &[("*", "mul"), ("/", "truediv"), ("//", "floordiv"), ("%", "mod")],
    &[("**", "pow")],
];
const COMPARISONS: usize = 2;
const POWERS: usize = 8;
/// Their functions are called by their names alone.
const MODULES: [&str; 2] = ["math", "torch"];

impl<'a> Expression<'a> {
    /// None if the text is not in this subset of Python, or nests too deep.
    pub fn parse(text: &'a str) -> Option<Expression<'a>> {
        let mut parser = Parser { rest: text };
        parser.conditional(0).filter(|_| parser.peek().is_empty())
    }

    pub fn any_name(&self, test: &impl Fn(&str) -> bool) -> bool {
        match self {
            Expression::Constant(_) => false,
            Expression::Name(name) => test(name),
            Expression::Attribute(object, _) | Expression::Index(object, _) => object.any_name(test),
            Expression::Call(_, operands) => operands.iter().any(|operand| operand.any_name(test)),
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// The next token, which is empty at the end.
    fn peek(&self) -> &'a str {
        let text = self.rest.trim_ascii_start();
        let run = |is_inside: fn(u8, u8) -> bool| {
            1 + text.as_bytes().windows(2).take_while(|pair| is_inside(pair[0], pair[1])).count()
        };
        let length = match text.as_bytes() {
            [] => 0,
            [b'0'..=b'9', ..] => run(|last, next| {
                next.is_ascii_digit() || b".e".contains(&next) || last == b'e' && b"+-".contains(&next)
            }),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => run(|_, next| next.is_ascii_alphanumeric() || next == b'_'),
            [quote @ (b'\'' | b'"'), rest @ ..] => rest.iter().position(|byte| byte == quote).map_or(1, |end| end + 2),
            [b'=' | b'!' | b'<' | b'>', b'=', ..] => 2,
            [first @ (b'*' | b'/' | b'<' | b'>'), second, ..] if first == second => 2,
            _ => text.ceil_char_boundary(1),
        };
        &text[..length]
    }

    fn next(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = &self.rest.trim_ascii_start()[token.len()..];
        token
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        if found {
            self.next();
        }
        found
    }

    fn name(&mut self) -> Option<&'a str> {
        Some(self.next()).filter(|token| token.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_'))
    }

    fn conditional(&mut self, depth: usize) -> Option<Expression<'a>> {
        let chosen = self.infix(0, depth + 1)?;
        if !self.eat("if") {
            return Some(chosen);
        }
        let condition = self.infix(0, depth + 1)?;
        self.eat("else").then_some(())?;
        Some(Expression::Call("sym_ite", vec![condition, chosen, self.conditional(depth + 1)?]))
    }

    /// Operands joined by the operators from the row `loosest` on.
    fn infix(&mut self, loosest: usize, mut depth: usize) -> Option<Expression<'a>> {
        (depth < MAX_NESTING).then_some(())?;
        let mut left = match self.peek() {
            "not" => self.next_applied("not_", COMPARISONS, depth)?,
            "-" => self.next_applied("neg", POWERS, depth)?,
            _ => self.postfix(depth)?,
        };
        let mut has_compared = false;
        loop {
            let token = self.peek();
            let find = |row: usize| INFIX[row].iter().find(|(symbol, _)| *symbol == token).map(|found| (row, found.1));
            let Some((row, function)) = (loosest..INFIX.len()).find_map(find) else { return Some(left) };
            // Python reads `a < b < c` as two comparisons.
            if row == COMPARISONS && std::mem::replace(&mut has_compared, true) {
                return None;
            }
            self.next();
            depth += 1;
            let right = self.infix(if row == POWERS { row } else { row + 1 }, depth)?;
            left = Expression::Call(function, vec![left, right]);
        }
    }

    /// A prefix operator, whose operand holds the operators from the row `loosest` on.
    fn next_applied(&mut self, function: &'a str, loosest: usize, depth: usize) -> Option<Expression<'a>> {
        self.next();
        Some(match self.infix(loosest, depth + 1)? {
            Expression::Constant(Literal::Int(int)) if function == "neg" => {
                Expression::Constant(Literal::Int(int.checked_neg()?))
            }
            operand => Expression::Call(function, vec![operand]),
        })
    }

    fn postfix(&mut self, depth: usize) -> Option<Expression<'a>> {
        let mut left = self.atom(depth)?;
        for depth in depth + 1..MAX_NESTING {
            left = if self.eat(".") {
                match left {
                    Expression::Name(module) if MODULES.contains(&module) => Expression::Name(self.name()?),
                    object => Expression::Attribute(Box::new(object), self.name()?),
                }
            } else if self.eat("[") {
                let index = self.conditional(depth).filter(|_| self.eat("]"))?;
                Expression::Index(Box::new(left), Box::new(index))
            } else if self.eat("(") {
                self.call(left, depth)?
            } else {
                return Some(left);
            };
        }
        None
    }

    fn call(&mut self, callee: Expression<'a>, depth: usize) -> Option<Expression<'a>> {
        let (function, mut operands) = match callee {
            Expression::Name("Symbol") => {
                // The assumptions after its name follow from its range.
                let name = self.next().trim_matches('\'');
                self.rest = self.rest.split_once(')')?.1;
                return Some(Expression::Name(name));
            }
            Expression::Name(function) => (function, Vec::new()),
            Expression::Attribute(object, method) => (method, vec![*object]),
            _ => return None,
        };
        while !self.eat(")") {
            operands.push(self.conditional(depth)?);
            (self.eat(",") || self.peek() == ")").then_some(())?;
        }
        Some(match (function, operands.len()) {
            ("Integer", 1) => operands.pop()?,
            _ => Expression::Call(function, operands),
        })
    }

    fn atom(&mut self, depth: usize) -> Option<Expression<'a>> {
        let token = self.next();
        Some(Expression::Constant(match token.as_bytes() {
            b"(" => return self.conditional(depth).filter(|_| self.eat(")")),
            b"True" | b"False" => Literal::Bool(token == "True"),
            [b'0'..=b'9', ..] => {
                token.parse().map(Literal::Int).or(token.parse().map(Float).map(Literal::Float)).ok()?
            }
            [b'\'' | b'"', .., _] if !token.contains('\\') => Literal::Str(token[1..token.len() - 1].into()),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => return Some(Expression::Name(token)),
            _ => return None,
        }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn operators_bind_as_in_python() {
        for (text, spelled_out) in [
            ("a - b - 2*c // 3", "sub(sub(a, b), floordiv(mul(2, c), 3))"),
            ("-a**b**2 % 4", "mod(neg(pow(a, pow(b, 2))), 4)"),
            ("not a == 1 or b < 2 and c>=1e-05", "or_(not_(eq(a, 1)), and_(lt(b, 2), ge(c, 0.00001)))"),
            ("(a if b else 2) + math.floor(c)", "add(sym_ite(b, a, 2), floor(c))"),
            ("L['x'].size()[0] << 1", "lshift(size(L[\"x\"])[0], 1)"),
            ("Add(Symbol('s0', positive=True, integer=True), Integer(-1))", "Add(s0, -1)"),
        ] {
            assert_eq!(Expression::parse(text).unwrap(), Expression::parse(spelled_out).unwrap(), "{text}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        let long = [
            "(".repeat(100_000),
            "-".repeat(100_000),
            "a+".repeat(100_000) + "a",
            "a".to_owned() + &".b".repeat(100_000),
        ];
        for text in
            ["", "a < b < c", "a b", "f(a=1)", "'a\\n'", "1..2"].into_iter().chain(long.iter().map(|text| &**text))
        {
            assert_eq!(Expression::parse(text), None, "{text:.20}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn brackets_around_an_expression_change_nothing(text in r"[a1é'.,()\[\]*<=-]{0,8}") {
            if let Some(parsed) = Expression::parse(&text) {
                let bracketed = format!("({text})");
                prop_assert_eq!(Expression::parse(&bracketed), Some(parsed));
            }
        }
    }
}
