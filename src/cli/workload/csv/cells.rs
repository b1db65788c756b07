//! A record as cells. The `csv` crate does not serve: it takes no space before a quote, no columns aligned by spaces,
//! and lets a quote that is never closed swallow the rest of the file without a word.

/// The cells, without their quotes and padding, or `None` while a quote is open.
pub fn split(mut text: &str, separator: char) -> Option<Vec<&str>> {
    let mut cells = Vec::new();
    loop {
        // A run of spaces is one separator, but two tabs enclose an empty cell.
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

/// The bytes within quotes at the start. A doubled quote reads as the end of one span and the start of the next.
fn quoted_length(text: &str) -> Option<usize> {
    let mut rest = text;
    while let Some(inside) = rest.strip_prefix('"') {
        rest = inside.split_once('"')?.1;
    }
    Some(text.len() - rest.len())
}
