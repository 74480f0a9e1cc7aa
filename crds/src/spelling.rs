//! Advice for a misspelt name.

/// The one of `known` that `written` is most likely a slip for.
pub(crate) fn closest<T: AsRef<str>>(written: &str, known: impl IntoIterator<Item = T>) -> Option<String> {
    let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let (wanted, allowed) = (plain(written), written.len().div_ceil(4).min(3));
    let others = known.into_iter().filter(|name| name.as_ref() != written && written.len() <= 128);
    let ranked =
        others.map(|name| (strsim::osa_distance(&wanted, &plain(name.as_ref())), name.as_ref().to_owned()));
    ranked.min().filter(|(distance, _)| *distance <= allowed).map(|(_, name)| name)
}

/// For the end of a message. It is empty if nothing is close.
pub(crate) fn did_you_mean<T: AsRef<str>>(written: &str, known: impl IntoIterator<Item = T>) -> String {
    closest(written, known).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
