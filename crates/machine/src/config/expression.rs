//! The arithmetic in a link's indices and conditions.

/// Binary operators, from the loosest. Longer spellings come before their prefixes.
const LEVELS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];
const MAX_LENGTH: usize = 256;

pub(super) type Variables<'a> = [(&'a str, i64)];

struct Parser<'a> {
    rest: &'a str,
    variables: &'a Variables<'a>,
}

pub(super) fn evaluate(text: &str, variables: &Variables) -> Result<i64, String> {
    if text.len() > MAX_LENGTH {
        return Err(format!("an expression has at most {MAX_LENGTH} characters"));
    }
    let mut parser = Parser { rest: text, variables };
    let value = parser.binary(0).and_then(|value| match parser.rest.trim() {
        "" => Ok(value),
        rest => Err(format!("unexpected {rest:?}")),
    });
    value.map_err(|cause| format!("{cause} in {text:?}"))
}

fn apply(operator: &str, a: i64, b: i64) -> Option<i64> {
    match operator {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "/" => a.checked_div(b),
        "%" => a.checked_rem(b),
        "||" => Some((a != 0 || b != 0).into()),
        "&&" => Some((a != 0 && b != 0).into()),
        "!=" => Some((a != b).into()),
        _ => Some(operator.contains(['<', '=', '>'][(a.cmp(&b) as i8 + 1) as usize]).into()),
    }
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn binary(&mut self, level: usize) -> Result<i64, String> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let mut value = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            let result = apply(operator, value, self.binary(level + 1)?);
            value = result.ok_or("an overflow or a division by zero")?;
        }
        Ok(value)
    }

    fn operand(&mut self) -> Result<i64, String> {
        if self.eat("(") {
            let value = self.binary(0)?;
            return if self.eat(")") { Ok(value) } else { Err("a missing `)`".into()) };
        }
        let text = self.rest.trim_start();
        let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        let word = &text[..end];
        self.rest = &text[end..];
        let variable =
            self.variables.iter().find(|(name, _)| *name == word).map(|&(_, value)| value);
        variable.or(word.parse().ok()).ok_or_else(|| format!("{word:?} is no number or variable"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_bind_as_in_c() {
        let value = |text| evaluate(text, &[("i", 7), ("j", 2)]);
        assert_eq!(value("j*16+i"), Ok(39));
        assert_eq!(value("(i + 1) / 4 - i % 4 - 1"), Ok(-2));
        assert_eq!(
            ["i != j", "i <= 7 && j > 2", "i < j || j >= 2", "i == 7"].map(value),
            [1, 0, 1, 1].map(Ok)
        );
        assert!(["k", "i/0", "(i", "i j", ""].map(value).iter().all(Result::is_err));
    }
}
