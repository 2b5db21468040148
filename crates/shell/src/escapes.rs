//! The backslash escapes of `$'…'`, `printf` and `echo -e`.

/// Decodes C-style escapes. One that means nothing is kept as written.
pub fn unescape(text: &str) -> String {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let number = |skip: usize, most: usize, radix: u32| {
            let count = escape[skip..].chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
            u32::from_str_radix(&escape[skip..skip + count], radix).ok().map(|code| (code, skip + count))
        };
        let first = escape.bytes().next();
        let decoded = match first {
            Some(b'0'..=b'7') => number(0, 3, 8),
            Some(b'x') => number(1, 2, 16),
            Some(b'u') => number(1, 4, 16),
            Some(b'U') => number(1, 8, 16),
            Some(b'c') => {
                escape.as_bytes().get(1).filter(|byte| byte.is_ascii()).map(|byte| (u32::from(byte & 0x1f), 2))
            }
            Some(letter) => memchr::memchr(letter, br#"abeEfnrtv\'"?"#)
                .map(|index| (u32::from(b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\'\"?"[index]), 1)),
            None => None,
        };
        let (code, length) = decoded.unwrap_or((u32::from(b'\\'), 0));
        match char::from_u32(code) {
            Some(character) if matches!(first, Some(b'u' | b'U')) => bytes.extend(character.to_string().bytes()),
            _ => bytes.push(code as u8),
        }
        rest = &escape[length..];
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into_owned()
}
