//! A position in one statement, which has no comments or line ends.

/// What is wrong with a statement, and at which byte of it.
#[derive(Debug)]
pub struct Fault {
    pub at: usize,
    pub message: String,
}

pub type Parsed<T> = Result<T, Box<Fault>>;

#[cold]
pub fn fault<T>(at: usize, message: impl Into<String>) -> Parsed<T> {
    Err(Box::new(Fault { at, message: message.into() }))
}

/// Whether `byte` may be part of a name.
#[inline]
pub fn is_name_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = 0;
        while byte < 128u8 {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

/// Always rests on a token or at the end: every step also passes the blanks after it.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    pub at: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        let mut cursor = Self { text, at: 0 };
        cursor.advance(0);
        cursor
    }

    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// The byte `ahead` places on, or zero past the end.
    #[inline]
    pub fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    #[inline]
    pub fn peek(&self) -> u8 {
        self.byte(0)
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.at >= self.text.len()
    }

    #[inline]
    pub fn advance(&mut self, bytes: usize) {
        self.at += bytes;
        while matches!(self.peek(), b' ' | b'\t') {
            self.at += 1;
        }
    }

    /// Takes all that is left.
    pub fn take_rest(&mut self) -> &'a str {
        let rest = self.rest();
        self.at = self.text.len();
        rest.trim_end()
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.advance(1);
        }
        found
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Parsed<()> {
        if self.eat(byte) { Ok(()) } else { self.fail(format!("expected `{}`", char::from(byte))) }
    }

    pub fn expect_end(&self) -> Parsed<()> {
        if self.is_done() { Ok(()) } else { self.fail("expected the end of the line") }
    }

    #[cold]
    pub fn fail<T>(&self, message: impl Into<String>) -> Parsed<T> {
        fault(self.at, message)
    }

    /// The run of name characters here, which may be empty or start with a digit.
    #[inline]
    pub fn word(&self) -> &'a str {
        let bytes = self.bytes();
        let len = bytes.iter().position(|&byte| !is_name_byte(byte)).unwrap_or(bytes.len());
        &self.text[self.at..self.at + len]
    }

    #[inline]
    pub fn name(&mut self) -> Option<&'a str> {
        let word = self.word();
        let is_name = !word.is_empty() && !self.peek().is_ascii_digit();
        is_name.then(|| {
            self.advance(word.len());
            word
        })
    }

    /// Takes `word` in any letter case, if it is the whole of the next name.
    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self
            .bytes()
            .get(..word.len())
            .is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()))
            && !is_name_byte(self.byte(word.len()));
        if found {
            self.advance(word.len());
        }
        found
    }

    /// Takes `function` and its opening parenthesis, if both are next.
    #[inline]
    pub fn eat_call(&mut self, function: &str) -> bool {
        let mut after = *self;
        let found = after.eat_word(function) && after.eat(b'(');
        if found {
            *self = after;
        }
        found
    }

    /// Takes one of `names`, after `prefix`, and gives its index.
    pub fn eat_one_of(&mut self, prefix: &str, names: &[&str]) -> Option<usize> {
        let word = self.word();
        let name = strip_prefix(word, prefix).filter(|name| !name.is_empty())?;
        let index = names.iter().position(|known| known.eq_ignore_ascii_case(name))?;
        self.advance(word.len());
        Some(index)
    }

    /// A string in double quotes, with its escapes resolved.
    pub fn string(&mut self) -> Parsed<Vec<u8>> {
        if self.peek() != b'"' {
            return self.fail("expected a string in double quotes");
        }
        let mut bytes = Vec::new();
        let mut ahead = 1;
        while self.byte(ahead) != b'"' {
            if self.at + ahead >= self.text.len() {
                return self.fail("the string has no closing quote");
            }
            let (byte, len) = self.character(ahead)?;
            bytes.push(byte);
            ahead += len;
        }
        self.advance(ahead + 1);
        Ok(bytes)
    }

    /// The byte or escape `ahead` places on, and its length.
    pub fn character(&self, ahead: usize) -> Parsed<(u8, usize)> {
        if self.byte(ahead) != b'\\' {
            return Ok((self.byte(ahead), 1));
        }
        let digits = |from: usize, radix: u32, most: usize| {
            let digits =
                (from..).map_while(|i| char::from(self.byte(ahead + i)).to_digit(radix)).take(most);
            digits.fold((0u8, from), |(value, len), digit| {
                (value.wrapping_mul(radix as u8) | digit as u8, len + 1)
            })
        };
        Ok(match self.byte(ahead + 1) {
            b'0'..=b'7' => digits(1, 8, 3),
            b'x' | b'X' if self.byte(ahead + 2).is_ascii_hexdigit() => digits(2, 16, usize::MAX),
            b'b' => (8, 2),
            b'f' => (12, 2),
            b'n' => (b'\n', 2),
            b'r' => (b'\r', 2),
            b't' => (b'\t', 2),
            quoted @ (b'"' | b'\'' | b'\\') => (quoted, 2),
            _ => return fault(self.at + ahead, "unknown escape sequence"),
        })
    }

    /// A symbol's name, which may be in quotes.
    pub fn symbol_name(&mut self) -> Parsed<std::borrow::Cow<'a, str>> {
        if self.peek() == b'"' {
            return Ok(String::from_utf8_lossy(&self.string()?).into_owned().into());
        }
        self.name().map_or_else(|| self.fail("expected a name"), |name| Ok(name.into()))
    }
}

/// Like [`str::strip_prefix`], in any letter case.
#[inline]
pub fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, tail) = text.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(tail)
}
