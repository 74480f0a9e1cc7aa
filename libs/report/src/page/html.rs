//! The few pieces of HTML that the page is made of.

use crate::words::printable;

/// Markup. Any text in it that a device or a user chose has been through [`escaped`].
pub(super) type Html = String;

pub(super) fn escaped(text: &str) -> Html {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub(super) fn small(text: &str) -> Html {
    format!(" <small>{}</small>", escaped(text))
}

pub(super) fn bad(text: &str) -> Html {
    format!("<strong class=\"bad\">{}</strong>", escaped(text))
}

pub(super) fn cell(content: Html) -> Html {
    format!("<td>{content}</td>")
}

/// Without rows, it is the sentence `if_empty`.
pub(super) fn table(
    headings: &[&str],
    class: &str,
    rows: impl Iterator<Item = Html>,
    if_empty: &str,
) -> Html {
    let rows = String::from_iter(rows.map(|cells| format!("<tr>{cells}</tr>\n")));
    if rows.is_empty() {
        return format!("<p>{if_empty}</p>\n");
    }
    let headings = String::from_iter(headings.iter().map(|heading| format!("<th>{heading}</th>")));
    format!(
        "<div class=\"scrolls\"><table class=\"{class}\">\n<thead><tr>{headings}</tr></thead>\n<tbody>\n{rows}</tbody>\n</table></div>\n"
    )
}
