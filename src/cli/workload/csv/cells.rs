//! Splits a record into cells, and parses numbers. The `csv` crate rejects a space before a quote and columns aligned
//! by spaces, and silently lets a quote that is never closed swallow the rest of the file.

/// The cells, without their quotes and padding, or `None` while a quote is open.
pub fn split(mut text: &str, separator: char) -> Option<Vec<&str>> {
    let mut cells = Vec::new();
    loop {
        // Consecutive spaces are one separator, but two tabs enclose an empty cell.
        text = text.trim_start_matches(|c: char| c.is_whitespace() && (c != separator || c == ' '));
        let quoted = quoted_length(text)?;
        let end = text[quoted..].find(separator).map_or(text.len(), |offset| quoted + offset);
        if text[..quoted].contains('\n') && !text[quoted..end].trim().is_empty() {
            // What seemed to close the quote opens a cell of a later row.
            return None;
        }
        if !text.is_empty() || separator != ' ' {
            cells.push(text[..end].trim().trim_matches('"').trim());
        }
        let Some(rest) = text[end..].strip_prefix(separator) else { return Some(cells) };
        text = rest;
    }
}

/// Whether a quote is open under any of the usual separators.
pub fn may_be_open(text: &str) -> bool {
    text.contains('"') && [',', ';', '\t'].into_iter().any(|separator| split(text, separator).is_none())
}

/// The length of the quoted prefix. A doubled quote reads as the end of one span and the start of the next.
fn quoted_length(text: &str) -> Option<usize> {
    let mut rest = text;
    while let Some(inside) = rest.strip_prefix('"') {
        rest = inside.split_once('"')?.1;
    }
    Some(text.len() - rest.len())
}

/// The parts of a list such as `3x5`, `(3, 5)` or `[3, 3, 5]`.
pub fn list(text: &str) -> Option<Vec<&str>> {
    let bracketed = text.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']']));
    let separators: &[char] = if bracketed.is_some() { &[','] } else { &['x', '×'] };
    Some(Vec::from_iter(bracketed.unwrap_or(text).split(separators).map(str::trim))).filter(|parts| parts.len() > 1)
}

/// The digits of an integer as a spreadsheet may format it, such as `4096.0`, `4 096` or `4.096E+03`.
///
/// `1.000` is one or a thousand, so it is refused. So is `1,000`, unless commas also separate the cells, which shows
/// that they are not decimal marks.
pub fn digits(text: &str, separator: char) -> Option<String> {
    if text.contains(['e', 'E']) {
        let value: f64 = text.replace(',', ".").parse().ok()?;
        return (value.fract() == 0.0).then(|| value.to_string());
    }
    let whole = match text.rsplit_once(['.', ',']) {
        Some((whole, zeros)) if zeros.len() != 3 && zeros.bytes().all(|byte| byte == b'0') => whole,
        _ => text,
    };
    let is_mark = |c: char| c.is_whitespace() || "'’_".contains(c) || (c == ',' && separator == ',');
    let is_grouped = whole.split(is_mark).skip(1).all(|group| group.len() == 3);
    let digits = whole.replace(is_mark, "");
    (is_grouped && !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
}
