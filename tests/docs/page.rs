//! What the tests need of a Markdown file: its headings, links and code blocks.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use crate::{files_under, read};

#[derive(Default)]
pub(crate) struct Page {
    /// From the repository's root.
    pub(crate) path: String,
    pub(crate) text: String,
    pub(crate) headings: Vec<Heading>,
    pub(crate) links: Vec<Link>,
    pub(crate) blocks: Vec<Block>,
}

pub(crate) struct Heading {
    pub(crate) offset: usize,
    pub(crate) anchor: String,
}

pub(crate) struct Link {
    pub(crate) offset: usize,
    pub(crate) target: String,
}

pub(crate) struct Block {
    pub(crate) offset: usize,
    pub(crate) language: String,
    pub(crate) text: String,
    /// What an HTML comment directly above the block says.
    pub(crate) comment: Option<String>,
}

impl Page {
    pub(crate) fn all() -> Vec<Page> {
        let paths = files_under("").into_iter().filter(|path| path.ends_with(".md"));
        paths.map(|path| Page::parse(&path, &read(&path))).collect()
    }

    pub(crate) fn parse(path: &str, text: &str) -> Page {
        let mut page = Page { path: path.into(), text: text.into(), ..Page::default() };
        static LINK_IN_HTML: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?:href|src)="([^"]*)""#).unwrap());
        // The text since the start of the last heading or block.
        let mut content = String::new();
        for (event, Range { start: offset, .. }) in
            Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter()
        {
            match event {
                Event::Start(Tag::Heading { .. }) => content.clear(),
                Event::End(TagEnd::Heading(_)) => page.add_heading(offset, &content),
                Event::Start(Tag::CodeBlock(kind)) => {
                    content.clear();
                    page.add_block(offset, &kind);
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().text = content.clone(),
                Event::Text(text) | Event::Code(text) => content += &text,
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(Link { offset, target: dest_url.to_string() });
                }
                Event::Html(html) | Event::InlineHtml(html) => {
                    let targets = LINK_IN_HTML.captures_iter(&html).map(|found| found[1].to_owned());
                    page.links.extend(targets.map(|target| Link { offset, target }));
                }
                _ => {}
            }
        }
        page
    }

    /// As `PATH:LINE`.
    pub(crate) fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path, self.text[..offset].matches('\n').count() + 1)
    }

    pub(crate) fn has_anchor(&self, anchor: &str) -> bool {
        self.headings.iter().any(|heading| heading.anchor == anchor)
    }

    fn add_heading(&mut self, offset: usize, title: &str) {
        let plain = anchor(title);
        let mut anchor = plain.clone();
        let mut repeats = 0;
        while self.has_anchor(&anchor) {
            repeats += 1;
            anchor = format!("{plain}-{repeats}");
        }
        self.headings.push(Heading { offset, anchor });
    }

    fn add_block(&mut self, offset: usize, kind: &CodeBlockKind) {
        let language = match kind {
            CodeBlockKind::Fenced(info) => info.split_whitespace().next().unwrap_or_default().to_owned(),
            CodeBlockKind::Indented => String::new(),
        };
        let above = self.text[..offset].trim_end().lines().last().unwrap_or_default().trim();
        let comment = above.strip_prefix("<!--").and_then(|rest| rest.strip_suffix("-->"));
        let comment = comment.map(|comment| comment.trim().to_owned());
        self.blocks.push(Block { offset, language, text: String::new(), comment });
    }
}

/// The anchor that GitHub gives a heading.
pub(crate) fn anchor(title: &str) -> String {
    let mut anchor = title.to_lowercase().replace(' ', "-");
    anchor.retain(|letter| letter.is_alphanumeric() || letter == '-' || letter == '_');
    anchor
}
