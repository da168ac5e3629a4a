use super::tokens::Tokens;
use super::{Function, Instruction, Module, Operand, Space, Statement, Type, Variable};
use crate::fault::Result;

pub fn parse(text: &str) -> Result<Module> {
    let (tokens, mut module) = (&mut Tokens::new(text), Module::default());
    loop {
        match tokens.peek() {
            "" => return Ok(module),
            ".visible" | ".extern" | ".weak" | ";" => _ = tokens.next()?,
            ".entry" | ".func" => module.functions.extend(function(tokens)?),
            _ => module.variables.push(variable(tokens)?),
        }
    }
}

/// None for a declaration.
fn function(tokens: &mut Tokens) -> Result<Option<Function>> {
    let parameters = |tokens: &mut Tokens| if tokens.eat("(") { tokens.list(")", variable) } else { Ok(Vec::new()) };
    let is_entry = tokens.next()? == ".entry";
    let results = parameters(tokens)?;
    let name = tokens.next()?.to_owned();
    let parameters = parameters(tokens)?;
    let mut max_threads = None;
    loop {
        match tokens.next()? {
            ";" => return Ok(None),
            "{" => return Ok(Some(Function { name, is_entry, results, parameters, max_threads, body: body(tokens)? })),
            ".maxntid" => {
                let mut threads = tokens.number()?;
                while tokens.eat(",") {
                    threads = threads.saturating_mul(tokens.number()?);
                }
                max_threads = Some(threads as usize);
            }
            ".minnctapersm" | ".maxnreg" => _ = tokens.number()?,
            other => return Err(tokens.unexpected(other)),
        }
    }
}

fn variable(tokens: &mut Tokens) -> Result<Variable> {
    let first = tokens.next()?;
    let space = first.strip_prefix('.').and_then(Space::named).ok_or_else(|| tokens.unexpected(first))?;
    let align = if tokens.eat(".align") { Some(tokens.number()? as usize) } else { None };
    let element = tokens.next()?;
    let element = element.strip_prefix('.').and_then(Type::named).ok_or_else(|| tokens.unexpected(element))?.size();
    let name = tokens.next()?.to_owned();
    let count = if tokens.eat("[") { tokens.list("]", Tokens::number)?.pop() } else { Some(1) };
    let values = match tokens.eat("=") {
        true if tokens.eat("{") => tokens.list("}", Tokens::number)?,
        true => vec![tokens.number()?],
        false => Vec::new(),
    };
    let initial = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(element)).collect();
    let size = count.map(|count| (count as usize).saturating_mul(element));
    Ok(Variable { name, space, align: align.unwrap_or(element).max(1), size, initial })
}

fn body(tokens: &mut Tokens) -> Result<Vec<Statement>> {
    let (mut statements, mut depth) = (Vec::new(), 0);
    loop {
        statements.push(if tokens.eat("{") {
            depth += 1;
            Statement::Open
        } else if tokens.eat("}") {
            if depth == 0 {
                return Ok(statements);
            }
            depth -= 1;
            Statement::Close
        } else if tokens.eat(".reg") {
            tokens.next()?;
            Statement::Registers(tokens.list(";", register_names)?.concat())
        } else if tokens.peek().starts_with('.') {
            let variable = variable(tokens)?;
            tokens.expect(";")?;
            Statement::Variable(variable)
        } else {
            label_or_instruction(tokens)?
        });
    }
}

/// `%r<2>` stands for `%r0` and `%r1`.
fn register_names(tokens: &mut Tokens) -> Result<Vec<String>> {
    let name = tokens.next()?;
    if !tokens.eat("<") {
        return Ok(vec![name.to_owned()]);
    }
    let count = tokens.number()?;
    tokens.expect(">")?;
    Ok((0..count).map(|number| format!("{name}{number}")).collect())
}

fn label_or_instruction(tokens: &mut Tokens) -> Result<Statement> {
    let line = tokens.line();
    let guard = if tokens.eat("@") { Some(operand(tokens)?) } else { None };
    let word = tokens.next()?.to_owned();
    if tokens.eat(":") {
        return Ok(Statement::Label(word));
    }
    Ok(Statement::Instruction(Instruction { line, guard, opcode: word, operands: tokens.list(";", operand)? }))
}

fn operand(tokens: &mut Tokens) -> Result<Operand> {
    if tokens.peek().starts_with(|c: char| c.is_ascii_digit() || c == '-') {
        return Ok(Operand::Immediate(tokens.number()?));
    }
    Ok(match tokens.next()? {
        "{" => Operand::List(tokens.list("}", operand)?),
        "(" => Operand::List(tokens.list(")", operand)?),
        "!" => Operand::Not(tokens.next()?.to_owned()),
        "[" => {
            let base = Box::new(operand(tokens)?);
            let offset = if tokens.eat("+") { tokens.number()? } else { 0 };
            tokens.expect("]")?;
            Operand::Address(base, offset)
        }
        name if tokens.eat("|") => Operand::Pair(name.to_owned(), tokens.next()?.to_owned()),
        name => Operand::Name(name.to_owned()),
    })
}
