//! Reads a schema's text.

use unjit_graph::{Float, Literal, Type};

use super::{Argument, Schema, SchemaError};

const MAX_DEPTH: usize = 16;
const MAX_FIXED_LENGTH: usize = 64;

/// On failure, what was expected.
type Parsed<T> = Result<T, &'static str>;

pub(super) fn schema(text: &str) -> Result<Schema, SchemaError> {
    let mut parser = Parser { rest: text, depth: 0 };
    parser.schema().map_err(|expected| {
        let column = text.len() - parser.rest.len() + 1;
        SchemaError { text: text.into(), expected, column }
    })
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &'static str) -> Parsed<()> {
        self.eat(token).then_some(()).ok_or(token)
    }

    /// Letters, digits, underscores and any of `others`.
    fn word(&mut self, others: &str) -> &'a str {
        let text = self.rest.trim_start();
        let end = text.find(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || others.contains(c)));
        let word;
        (word, self.rest) = text.split_at(end.unwrap_or(text.len()));
        word
    }

    fn name(&mut self, others: &str) -> Parsed<&'a str> {
        Some(self.word(others)).filter(|word| !word.is_empty()).ok_or("a name")
    }

    /// Items with commas between them, up to and with `close`.
    fn list<T>(&mut self, close: &'static str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err("less nesting");
        }
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        self.depth -= 1;
        Ok(items)
    }

    fn schema(&mut self) -> Parsed<Schema> {
        let text = self.rest.to_owned();
        let namespace = self.name("")?;
        self.expect("::")?;
        let name = format!("{namespace}::{}", self.name("")?);
        let overload = if self.eat(".") { self.name("")? } else { "" }.to_owned();
        self.expect("(")?;
        let (mut arguments, mut keyword_only, mut is_vararg) = (Vec::new(), false, false);
        self.list(")", |parser| {
            if parser.eat("*") {
                keyword_only = true;
            } else if parser.eat("...") {
                is_vararg = true;
            } else {
                arguments.push(parser.argument(keyword_only)?);
            }
            Ok(())
        })?;
        self.expect("->")?;
        let result = |parser: &mut Self| parser.typed().map(|typed| (typed.ty, parser.word("")).0);
        let returns = if self.eat("...") {
            Vec::new()
        } else if self.eat("(") {
            self.list(")", result)?
        } else {
            vec![result(self)?]
        };
        if !self.rest.is_empty() {
            return Err("the end");
        }
        Ok(Schema { name, overload, arguments, returns, is_vararg, text })
    }

    fn argument(&mut self, keyword_only: bool) -> Parsed<Argument> {
        let mut argument = Argument { keyword_only, ..self.typed()? };
        argument.name = self.name("")?.into();
        if self.eat("=") {
            argument.default = Some(match (self.literal()?, argument.fixed_length) {
                (Literal::Int(int), _) if argument.ty == Type::Float => Literal::Float(Float(int as f64)),
                (number @ (Literal::Int(_) | Literal::Float(_)), Some(length)) => Literal::Tuple(vec![number; length]),
                (literal, _) => literal,
            });
        }
        Ok(argument)
    }

    /// A type with its marks, as an argument that has no name yet.
    fn typed(&mut self) -> Parsed<Argument> {
        let (mut ty, mut fixed_length, mut is_written) = (self.base_type()?, None, false);
        for _ in 0..MAX_DEPTH {
            if self.eat("(") {
                let (aliases, rest) = self.rest.split_once(')').ok_or(")")?;
                is_written |= aliases.contains('!');
                self.rest = rest;
            } else if self.eat("!") {
                is_written = true;
            } else if self.eat("[") {
                fixed_length = self.word("").parse().ok().filter(|length| *length <= MAX_FIXED_LENGTH);
                self.expect("]")?;
                ty = Type::List(Box::new(ty));
            } else if self.eat("?") {
                ty = Type::Optional(Box::new(ty));
            } else {
                break;
            }
        }
        Ok(Argument { name: String::new(), ty, fixed_length, default: None, keyword_only: false, is_written })
    }

    fn inner_types(&mut self) -> Parsed<Vec<Type>> {
        self.expect("(")?;
        self.list(")", |parser| Ok(parser.typed()?.ty))
    }

    fn base_type(&mut self) -> Parsed<Type> {
        Ok(match self.word(".") {
            "" => Type::Tuple(self.inner_types().map_err(|_| "a type")?),
            "Tensor" => Type::Tensor,
            "int" | "SymInt" | "ScalarType" | "Layout" | "MemoryFormat" | "QScheme" | "DeviceIndex" => Type::Int,
            "float" | "SymFloat" => Type::Float,
            "bool" | "SymBool" => Type::Bool,
            "complex" => Type::Complex,
            "Scalar" => Type::Number,
            "str" | "Dimname" => Type::Str,
            "Device" => Type::Device,
            "None" | "NoneType" => Type::None,
            "Any" => Type::Any,
            "Union" => Type::Union(self.inner_types()?),
            "Dict" => {
                let [key, value] = self.inner_types()?.try_into().map_err(|_| "two types")?;
                Type::Dict(Box::new(key), Box::new(value))
            }
            wrapper @ ("Future" | "Await" | "RRef") => {
                let [result] = self.inner_types()?.try_into().map_err(|_| "one type")?;
                if wrapper == "RRef" { Type::Opaque(wrapper.into()) } else { Type::Future(Box::new(result)) }
            }
            other => Type::Opaque(other.into()),
        })
    }

    fn literal(&mut self) -> Parsed<Literal> {
        if self.eat("[") {
            return self.list("]", Self::literal).map(Literal::Tuple);
        }
        if let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.eat(quote)) {
            return self.string(quote);
        }
        Ok(match self.word(".+-") {
            "None" => Literal::None,
            "True" => Literal::Bool(true),
            "False" => Literal::Bool(false),
            word => match word.parse() {
                Ok(int) => Literal::Int(int),
                Err(_) => Literal::Float(Float(word.parse().map_err(|_| "a default value")?)),
            },
        })
    }

    fn string(&mut self, quote: &str) -> Parsed<Literal> {
        let (mut text, mut chars) = (String::new(), self.rest.chars());
        while !chars.as_str().starts_with(quote) {
            text.push(match chars.next().ok_or("a closing quote")? {
                '\\' => match chars.next().ok_or("a closing quote")? {
                    'n' => '\n',
                    't' => '\t',
                    'r' => '\r',
                    'f' => '\x0c',
                    'v' => '\x0b',
                    other => other,
                },
                other => other,
            });
        }
        self.rest = &chars.as_str()[1..];
        Ok(Literal::Str(text))
    }
}
