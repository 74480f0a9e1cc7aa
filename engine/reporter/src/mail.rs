//! A stored report as an e-mail.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use swale_crds::report::Email;
use swale_log::Scanner;
use swale_stores::{Attachment, Outage, Parcel, Receipt};

use crate::index::Entry;
use crate::maker::Maker;
use crate::{Error, Format};

/// Sends to some of a Report's recipients the first of the parcels that the server takes.
pub(crate) type Post = dyn Fn(&Email, &[String], &[Parcel<'_>]) -> Result<Receipt, Outage> + Send + Sync;

/// It reads the Secret at each try, so a changed password counts at once.
pub(crate) fn by_smtp(secrets: PathBuf) -> Arc<Post> {
    Arc::new(move |email, to, parcels| {
        let folder = secrets.join(&email.server_from);
        let read = |key: &str| fs::read_to_string(folder.join(key)).map(|text| text.trim().to_owned());
        read("host").map_err(|error| {
            Outage::new(format!("can't read the Secret's key {}/host: {error}", folder.display()))
        })?;
        swale_stores::post(email.from.as_deref(), to, parcels, |key| read(key).ok())
    })
}

/// A report's files, as far as the log still has them.
pub(crate) struct Contents {
    page: Option<Vec<u8>>,
    figures: Option<Vec<u8>>,
    workbook: Option<Vec<u8>>,
}

impl Contents {
    pub(crate) fn fetch(entry: &Entry, scanner: &dyn Scanner, prefix: &str) -> Result<Self, Error> {
        Ok(Self {
            page: entry.page.fetch(scanner, prefix)?,
            figures: entry.figures.fetch(scanner, prefix)?,
            workbook: entry.workbook.as_ref().map(|file| file.fetch(scanner, prefix)).transpose()?.flatten(),
        })
    }

    /// The forms that its mail can take, from the whole report down to a few lines of text.
    pub(crate) fn parcels<'a>(&'a self, maker: &Maker, entry: &Entry) -> Vec<Parcel<'a>> {
        let name = &maker.stage.id.name;
        let attach = |format: Format, bytes: &'a Option<Vec<u8>>| {
            let name = format.file_name(name, entry.first_day);
            Some(Attachment { name, media_type: format.media_type(), bytes: bytes.as_deref()? })
        };
        let parcel = |html: Option<&'a [u8]>, attachments: Vec<Attachment<'a>>, lack: Option<&str>| {
            let lack = lack.map(|what| {
                format!("This mail has no room for {what}. See the page Reports of the console.")
            });
            let paragraphs = entry.warnings.iter().cloned().chain([entry.summary.clone()]).chain(lack);
            Parcel {
                // A mailbox drops the copy that a crash may cause.
                id: format!("{}.{}.{}.{}", maker.stage.group, entry.first_day, entry.revision, entry.digest),
                subject: subject(name, entry),
                text: format!("{name}, {}\n\n{}\n", entry.period, Vec::from_iter(paragraphs).join("\n\n")),
                html,
                attachments,
            }
        };
        let page = || attach(Format::Html, &self.page);
        // Many mail programs leave the charts out of a message, so the page is also attached.
        let with = |workbook| Some(Vec::from([page()?, attach(Format::Xlsx, workbook)?]));
        let parcels = [
            with(&self.workbook).map(|files| parcel(self.page.as_deref(), files, None)),
            with(&self.workbook).map(|files| parcel(None, files, None)),
            with(&self.figures)
                .map(|files| parcel(None, files, Some("the readings, so its workbook has only the figures"))),
            page().map(|page| parcel(None, vec![page], Some("the workbook"))),
            Some(parcel(None, Vec::new(), Some("the report"))),
        ];
        parcels.into_iter().flatten().collect()
    }
}

fn subject(name: &str, entry: &Entry) -> String {
    let incomplete = if entry.kept_from.is_some() { " (incomplete)" } else { "" };
    match entry.revision {
        0 => format!("Report {name}, {}{incomplete}", entry.period),
        revision => format!("Revised report {name}, {}, revision {revision}{incomplete}", entry.period),
    }
}
