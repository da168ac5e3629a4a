use crate::fault::{Fault, Result, fault};

/// Words and single marks, with their line numbers.
pub struct Tokens<'a> {
    tokens: Vec<(&'a str, usize)>,
    position: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            let mut rest = line.split("//").next().unwrap_or_default().trim();
            // These end with their line, and change nothing that is simulated.
            if [".version", ".target", ".address_size", ".pragma", ".file", ".loc\t", ".loc "]
                .iter()
                .any(|directive| rest.starts_with(directive))
            {
                continue;
            }
            while let Some(first) = rest.chars().next() {
                let word = rest.find(|c: char| !c.is_alphanumeric() && !"_$%.".contains(c)).unwrap_or(rest.len());
                let (token, after) = rest.split_at(word.max(first.len_utf8()));
                tokens.push((token, number));
                rest = after.trim_start();
            }
        }
        Tokens { tokens, position: 0 }
    }

    /// Empty at the end.
    pub fn peek(&self) -> &'a str {
        self.tokens.get(self.position).map_or("", |token| token.0)
    }

    pub fn line(&self) -> usize {
        self.tokens.get(self.position).or(self.tokens.last()).map_or(0, |token| token.1)
    }

    pub fn next(&mut self) -> Result<&'a str> {
        let token = self.peek();
        if token.is_empty() {
            return Err(self.unexpected("the end"));
        }
        self.position += 1;
        Ok(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        self.position += usize::from(found);
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(self.peek())) }
    }

    /// An integer, or a float as PTX writes it: `0f` or `0d` and its bits.
    pub fn number(&mut self) -> Result<u64> {
        let negative = self.eat("-");
        let token = self.next()?.trim_end_matches('U');
        let value = match token.split_at_checked(2) {
            Some(("0x" | "0X" | "0f" | "0F" | "0d" | "0D", digits)) => u64::from_str_radix(digits, 16),
            _ => token.parse(),
        };
        let value = value.map_err(|_| self.unexpected(token))?;
        Ok(if negative { value.wrapping_neg() } else { value })
    }

    /// Items with commas between them, up to and including `end`.
    pub fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn unexpected(&self, token: &str) -> Fault {
        fault!(InvalidPtx, "line {} of the PTX: did not expect `{token}`", self.line())
    }
}
