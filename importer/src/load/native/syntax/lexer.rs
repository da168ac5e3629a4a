//! Splits saved code into tokens.

use super::Offset;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// The start of a logical line, with its indentation.
    Line(usize),
    Name(&'a str),
    Number(&'a str),
    /// What is between the quotes, still escaped.
    Str(&'a str),
    Symbol(u8),
    Arrow,
    End,
}

pub struct Lexer<'a> {
    text: &'a str,
    position: usize,
    open_brackets: usize,
    /// Where the line began, until its first token is reached.
    line_start: Option<usize>,
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Lexer { text, position: 0, open_brackets: 0, line_start: Some(0) }
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    fn skip_while(&mut self, mut test: impl FnMut(u8) -> bool) {
        while self.peek().is_some_and(&mut test) {
            self.position += 1;
        }
    }

    fn skip_blanks(&mut self) {
        loop {
            match self.peek() {
                Some(b'#') => self.skip_while(|byte| byte != b'\n'),
                Some(b' ' | b'\t' | b'\r') => self.position += 1,
                Some(b'\n') => {
                    self.position += 1;
                    self.line_start = (self.open_brackets == 0).then_some(self.position);
                }
                _ => return,
            }
        }
    }

    pub fn next(&mut self) -> (Offset, Token<'a>) {
        self.skip_blanks();
        let start = self.position;
        let token = match (self.peek(), self.line_start.take()) {
            (None, _) => Token::End,
            (Some(_), Some(line_start)) => Token::Line(start - line_start),
            (Some(first), None) => self.token(first),
        };
        (start.try_into().unwrap_or(Offset::MAX), token)
    }

    fn token(&mut self, first: u8) -> Token<'a> {
        let start = self.position;
        self.position += 1;
        match first {
            b'0'..=b'9' => {
                let mut previous = first;
                self.skip_while(|byte| {
                    let is_exponent_sign = std::mem::replace(&mut previous, byte) == b'e' && b"+-".contains(&byte);
                    is_in_name(byte) || byte == b'.' || is_exponent_sign
                });
                Token::Number(&self.text[start..self.position])
            }
            b'"' | b'\'' => {
                let mut is_escaped = false;
                self.skip_while(|byte| {
                    let goes_on = is_escaped || byte != first;
                    is_escaped = !is_escaped && byte == b'\\';
                    goes_on
                });
                if self.peek().is_none() {
                    return Token::Symbol(first);
                }
                self.position += 1;
                Token::Str(&self.text[start + 1..self.position - 1])
            }
            b'-' if self.peek() == Some(b'>') => {
                self.position += 1;
                Token::Arrow
            }
            _ if is_in_name(first) => {
                self.skip_while(is_in_name);
                Token::Name(&self.text[start..self.position])
            }
            _ => {
                match first {
                    b'(' | b'[' | b'{' => self.open_brackets += 1,
                    b')' | b']' | b'}' => self.open_brackets = self.open_brackets.saturating_sub(1),
                    _ => {}
                }
                Token::Symbol(first)
            }
        }
    }
}

/// Undoes the escapes that libtorch writes: C's letters, and three octal digits for any other byte.
pub fn unescape(escaped: &str) -> String {
    let (mut bytes, mut rest) = (Vec::with_capacity(escaped.len()), escaped.as_bytes());
    loop {
        let byte;
        (byte, rest) = match rest {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, rest)
            }
            [b'\\', letter, rest @ ..] => {
                let control = b"abtnvfr".iter().position(|known| known == letter);
                (control.map_or(*letter, |index| 7 + index as u8), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
    }
}
