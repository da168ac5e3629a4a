//! Parses a file of saved code.

use unjit_graph::{Float, Literal};

use super::lexer::{Lexer, Token, unescape};
use super::{CallArgument, ClassDef, Def, DefParameter, Expression, Form, Offset, Statement};
use crate::load::error::Result;
use crate::load::limits::{Budget, check_nesting};
use crate::load::native::Code;

pub fn parse<'a>(code: Code<'a>, budget: &Budget) -> Result<Vec<Statement<'a>>> {
    let mut lexer = Lexer::new(code.text);
    let (offset, token) = lexer.next();
    let mut parser = Parser { code, budget, lexer, offset, token };
    let statements = parser.statements(0, 0)?;
    if parser.token == Token::End { Ok(statements) } else { parser.expected("a statement") }
}

struct Parser<'a, 'b> {
    code: Code<'a>,
    budget: &'b Budget,
    lexer: Lexer<'a>,
    offset: Offset,
    token: Token<'a>,
}

impl<'a> Parser<'a, '_> {
    fn advance(&mut self) {
        (self.offset, self.token) = self.lexer.next();
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        Err(self.code.error(self.offset, format!("expected {what}")))
    }

    fn eat_token(&mut self, token: Token<'_>) -> bool {
        let found = self.token == token;
        if found {
            self.advance();
        }
        found
    }

    fn eat(&mut self, symbol: u8) -> bool {
        self.eat_token(Token::Symbol(symbol))
    }

    fn expect(&mut self, symbol: u8) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { self.expected(&format!("`{}`", char::from(symbol))) }
    }

    fn name(&mut self) -> Result<&'a str> {
        let Token::Name(name) = self.token else { return self.expected("a name") };
        self.budget.spend(size_of::<DefParameter>())?;
        self.advance();
        Ok(name)
    }

    /// Items with commas after them, up to and with `close`.
    fn separated<T>(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(b',') {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    fn statements(&mut self, indent: usize, depth: usize) -> Result<Vec<Statement<'a>>> {
        // A class and its method are two levels of indentation, but no level of the graph.
        check_nesting(depth.saturating_sub(2))?;
        let mut statements = Vec::new();
        while self.eat_token(Token::Line(indent)) {
            self.budget.spend(size_of::<Statement>())?;
            statements.extend(self.statement(indent, depth)?);
            if !matches!(self.token, Token::Line(_) | Token::End) {
                return self.expected("the end of the line");
            }
        }
        Ok(statements)
    }

    /// A colon, and the lines that are indented past `indent`.
    fn block(&mut self, indent: usize, depth: usize) -> Result<Vec<Statement<'a>>> {
        self.expect(b':')?;
        match self.token {
            Token::Line(inner) if inner > indent => self.statements(inner, depth + 1),
            _ => Ok(Vec::new()),
        }
    }

    fn statement(&mut self, indent: usize, depth: usize) -> Result<Option<Statement<'a>>> {
        let offset = self.offset;
        let Token::Name(keyword @ ("if" | "for" | "while" | "with" | "return" | "def" | "class" | "pass" | "import")) =
            self.token
        else {
            return self.assignment().map(Some);
        };
        self.advance();
        Ok(Some(match keyword {
            "if" => {
                let (condition, then) = (self.expression(0)?, self.block(indent, depth)?);
                if !(self.eat_token(Token::Line(indent)) && self.eat_token(Token::Name("else"))) {
                    return self.expected("`else`");
                }
                Statement::If { condition, branches: [then, self.block(indent, depth)?] }
            }
            "for" => {
                let index = self.name()?;
                if !(self.eat_token(Token::Name("in")) && self.eat_token(Token::Name("range"))) {
                    return self.expected("`in range`");
                }
                Statement::For { index, trips: self.expression(0)?, body: self.block(indent, depth)? }
            }
            "while" => Statement::While { condition: self.name()?, offset, body: self.block(indent, depth)? },
            "with" => {
                let manager = self.expression(0)?;
                let target = self.eat_token(Token::Name("as")).then(|| self.name()).transpose()?;
                Statement::With { manager, target, body: self.block(indent, depth)? }
            }
            "return" => Statement::Return(self.expressions()?),
            "def" => {
                let name = self.name()?;
                self.expect(b'(')?;
                let parameters = self.separated(b')', Self::parameter)?;
                let result = self.eat_token(Token::Arrow).then(|| self.expression(0)).transpose()?;
                Statement::Def(Box::new(Def { name, offset, parameters, result, body: self.block(indent, depth)? }))
            }
            "class" => {
                let name = self.name()?;
                let base = self.eat(b'(').then(|| self.separated(b')', Self::name)).transpose()?;
                let base = base.and_then(|bases| bases.first().copied());
                Statement::Class(Box::new(ClassDef { name, offset, base, body: self.block(indent, depth)? }))
            }
            // Old files import what they name; definitions are found by their names alone.
            "import" => return self.expression(0).map(|_| None),
            _ => return Ok(None),
        }))
    }

    fn after(&mut self, symbol: u8) -> Result<Option<Expression<'a>>> {
        self.eat(symbol).then(|| self.expression(0)).transpose()
    }

    fn parameter(&mut self) -> Result<DefParameter<'a>> {
        Ok(DefParameter { name: self.name()?, annotation: self.after(b':')?, default: self.after(b'=')? })
    }

    fn assignment(&mut self) -> Result<Statement<'a>> {
        let first = self.token;
        let (mut target, annotation) = (self.expressions()?, self.after(b':')?);
        // `inf` and `nan` are numbers, except as the name of an attribute or of an enum's member.
        if let (Token::Name(name), Form::Literal(_)) = (first, &target.form) {
            target.form = Form::Name(name);
        }
        let value = self.eat(b'=').then(|| self.expressions()).transpose()?;
        Ok(match (annotation, value) {
            (None, None) => Statement::Expression(target),
            (annotation, value) => Statement::Assign { target, annotation, value },
        })
    }

    /// One expression, or a tuple without parentheses.
    fn expressions(&mut self) -> Result<Expression<'a>> {
        let (offset, first) = (self.offset, self.expression(0)?);
        if self.token != Token::Symbol(b',') {
            return Ok(first);
        }
        let mut items = vec![first];
        while self.eat(b',') && !matches!(self.token, Token::Symbol(b'=') | Token::Line(_) | Token::End) {
            items.push(self.expression(0)?);
        }
        Ok(Expression { offset, form: Form::Tuple(items) })
    }

    fn expression(&mut self, mut depth: usize) -> Result<Expression<'a>> {
        let offset = self.offset;
        check_nesting(depth)?;
        let mut expression = self.atom(depth + 1)?;
        loop {
            depth += 1;
            check_nesting(depth)?;
            self.budget.spend(2 * size_of::<Expression>())?;
            let form = if self.eat(b'.') {
                Form::Attribute(Box::new(expression), self.name()?)
            } else if self.eat(b'(') {
                Form::Call(Box::new(expression), self.separated(b')', |parser| parser.call_argument(depth))?)
            } else if self.eat(b'[') {
                self.subscript(Box::new(expression), depth)?
            } else {
                return Ok(expression);
            };
            expression = Expression { offset, form };
        }
    }

    fn call_argument(&mut self, depth: usize) -> Result<CallArgument<'a>> {
        Ok(match self.expression(depth)? {
            Expression { form: Form::Name(keyword), .. } if self.eat(b'=') => {
                CallArgument { keyword: Some(keyword), value: self.expression(depth)? }
            }
            value => CallArgument { keyword: None, value },
        })
    }

    fn subscript(&mut self, base: Box<Expression<'a>>, depth: usize) -> Result<Form<'a>> {
        let mut end = None;
        let indices = self.separated(b']', |parser| {
            let index = parser.expression(depth)?;
            end = parser.eat(b':').then(|| parser.expression(depth)).transpose()?;
            Ok(index)
        })?;
        let bound = |bound: &Expression<'_>| match bound.form {
            Form::Literal(Literal::Int(int)) => usize::try_from(int).ok(),
            _ => None,
        };
        let Some(end) = end else { return Ok(Form::Index(base, indices)) };
        match (indices.first().and_then(bound), bound(&end)) {
            (Some(start), Some(end)) => Ok(Form::Slice(base, start, end)),
            _ => self.expected("a slice with constant bounds"),
        }
    }

    fn atom(&mut self, depth: usize) -> Result<Expression<'a>> {
        let (offset, token) = (self.offset, self.token);
        if matches!(token, Token::Number(_) | Token::Symbol(b'-') | Token::Name("inf" | "nan" | "infj" | "nanj")) {
            return Ok(Expression { offset, form: Form::Literal(self.number()?) });
        }
        self.advance();
        let form = match token {
            Token::Name("None") => Form::Literal(Literal::None),
            Token::Name(name @ ("True" | "False")) => Form::Literal(Literal::Bool(name == "True")),
            Token::Name(name) => Form::Name(name),
            Token::Str(escaped) => Form::Literal(Literal::Str(unescape(escaped))),
            Token::Symbol(b'[') => Form::List(self.separated(b']', |parser| parser.expression(depth))?),
            Token::Symbol(b'{') => Form::Dict(self.separated(b'}', |parser| {
                Ok((parser.expression(depth)?, parser.expect(b':').and_then(|()| parser.expression(depth))?))
            })?),
            Token::Symbol(b'(') => {
                let mut has_comma = false;
                let mut items = self.separated(b')', |parser| {
                    parser.expression(depth).inspect(|_| has_comma |= parser.token == Token::Symbol(b','))
                })?;
                if !has_comma && let Some(inner) = items.pop() {
                    return Ok(inner);
                }
                Form::Tuple(items)
            }
            _ => return Err(self.code.error(offset, "expected an expression")),
        };
        Ok(Expression { offset, form })
    }

    /// A real number, or a complex one such as `1.-2.j`.
    fn number(&mut self) -> Result<Literal> {
        let real = match self.term()? {
            Literal::Float(real) if matches!(self.token, Token::Symbol(b'+' | b'-')) => real,
            Literal::Int(real) if matches!(self.token, Token::Symbol(b'+' | b'-')) => Float(real as f64),
            number => return Ok(number),
        };
        self.eat(b'+');
        let Literal::Complex(_, imaginary) = self.term()? else { return self.expected("an imaginary part") };
        Ok(Literal::Complex(real, imaginary))
    }

    fn term(&mut self) -> Result<Literal> {
        let sign = if self.eat(b'-') { -1 } else { 1 };
        let (Token::Number(digits) | Token::Name(digits)) = self.token else { return self.expected("a number") };
        let float = |digits: &str| digits.parse().ok().map(|float: f64| Float(float.copysign(sign as f64)));
        let int = digits.parse::<i128>().ok().and_then(|int| i64::try_from(sign * int).ok());
        let number = match digits.strip_suffix('j') {
            Some(digits) => float(digits).map(|imaginary| Literal::Complex(Float(0.0), imaginary)),
            None => int.map(Literal::Int).or_else(|| float(digits).map(Literal::Float)),
        };
        let Some(number) = number else { return self.expected("a number") };
        self.advance();
        Ok(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::LoadError;

    fn parsed(text: &str) -> Result<Vec<Statement<'_>>> {
        parse(Code { name: "test.py", text }, &Budget::default())
    }

    #[test]
    fn constants_read_as_libtorch_prints_them() {
        let float = |value| Literal::Float(Float(value));
        for (text, expected) in [
            ("-9223372036854775808", Literal::Int(i64::MIN)),
            ("-0.", float(-0.0)),
            ("1.0000000000000001e-05", float(1e-5)),
            ("1e+20", float(1e20)),
            ("-inf", float(f64::NEG_INFINITY)),
            ("1.5-2.j", Literal::Complex(Float(1.5), Float(-2.0))),
            ("0.+infj", Literal::Complex(Float(0.0), Float(f64::INFINITY))),
            (r##""#\"\\\n\v\303\251""##, Literal::Str("#\"\\\n\x0bé".into())),
        ] {
            let expected = Statement::Expression(Expression { offset: 0, form: Form::Literal(expected) });
            assert_eq!(parsed(text).unwrap(), [expected], "{text}");
        }
    }

    #[test]
    fn only_a_comma_makes_a_tuple() {
        let is_tuple = |text| {
            matches!(&parsed(text).unwrap()[..], [Statement::Expression(Expression { form: Form::Tuple(_), .. })])
        };
        assert_eq!(["()", "(a)", "(a,)", "a,", "((a,))"].map(is_tuple), [true, false, true, true, true]);
    }

    #[test]
    fn an_error_names_its_line() {
        let error = parsed("def f() -> int:\n  a = 1\n    b = 2\n").unwrap_err();
        assert!(matches!(error, LoadError::Code { line: 3, .. }), "{error}");
    }
}
