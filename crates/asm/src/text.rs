//! A buffer for output, quick at the short words and numbers that assembly consists of.

use std::fmt;

#[derive(Default)]
pub struct Text(pub Vec<u8>);

impl Text {
    #[inline(always)]
    pub fn put(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    /// Appends the first `len` of `bytes`. Copying them all is quicker than copying some.
    #[inline(always)]
    pub fn put_prefix<const N: usize>(&mut self, bytes: &[u8; N], len: usize) -> &mut Self {
        let end = self.0.len() + len;
        self.0.extend_from_slice(bytes);
        self.0.truncate(end);
        self
    }

    #[inline]
    pub fn decimal(&mut self, value: impl Into<i64>) -> &mut Self {
        /// The digits of each register number, and in the last byte how many there are.
        static SMALL: [[u8; 4]; 1000] = {
            let mut table = [[0; 4]; 1000];
            let mut n = 0;
            while n < table.len() {
                let [a, b, c] =
                    [b'0' + (n / 100) as u8, b'0' + (n / 10 % 10) as u8, b'0' + (n % 10) as u8];
                table[n] = match n {
                    0..10 => [c, 0, 0, 1],
                    10..100 => [b, c, 0, 2],
                    _ => [a, b, c, 3],
                };
                n += 1;
            }
            table
        };
        let value = value.into();
        match SMALL.get(value as usize) {
            Some(digits) => self.put_prefix(digits, digits[3].into()),
            None => self.put(itoa::Buffer::new().format(value)),
        }
    }

    /// Appends `0x` and as few digits as it takes.
    #[inline]
    pub fn hex(&mut self, value: impl Into<u64>) -> &mut Self {
        let value = value.into();
        self.put("0x").hex_digits(value, (value | 1).ilog2() as usize / 4 + 1)
    }

    pub fn signed_hex(&mut self, value: i32) -> &mut Self {
        self.put(if value < 0 { "-" } else { "" }).hex(value.unsigned_abs())
    }

    /// Appends the last `count` digits, from 1 to 16.
    #[inline]
    pub fn hex_digits(&mut self, value: u64, count: usize) -> &mut Self {
        let mut digits = [0; 16];
        for (place, digit) in digits[..count].iter_mut().rev().enumerate() {
            *digit = b"0123456789abcdef"[(value >> (4 * place)) as usize & 15];
        }
        self.put_prefix(&digits, count)
    }

    /// Appends `[a,b,c]`: `count` numbers of `bits` bits each, the lowest first.
    pub fn packed_list(&mut self, value: u32, bits: u32, count: u32) -> &mut Self {
        for index in 0..count {
            self.put(if index == 0 { "[" } else { "," })
                .decimal(value >> (index * bits) & ((1 << bits) - 1));
        }
        self.put("]")
    }

    /// Lets `write!` append to it. Nothing that we format can fail.
    pub fn write_fmt(&mut self, arguments: fmt::Arguments) {
        std::io::Write::write_fmt(&mut self.0, arguments).expect("a vector takes any write");
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("only text is appended")
    }
}
