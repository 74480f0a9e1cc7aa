//! A mail with files, as a Report sends. It may be too large for the server, so it comes in several forms.

use std::time::Duration;

use lettre::message::header::{ContentTransferEncoding, ContentType};
use lettre::message::{self, Body, MultiPart, SinglePart};
use lettre::{Address, Message};

use crate::Outage;
use crate::email::{address, sender};
use crate::smtp::{Delivery, Server};

/// A recipient's server may take less than the sender's, and would return the mail where nobody looks. Nearly all take this.
const MAX_BYTES: usize = 10_000_000;
/// A server may scan a large mail before it answers. To give up meanwhile would send the mail again and again.
const TIME_TO_ACCEPT: Duration = Duration::from_secs(300);

pub struct Parcel<'a> {
    /// For its Message-ID.
    pub id: String,
    pub subject: String,
    pub text: String,
    /// What a mail program shows in place of the text.
    pub html: Option<&'a [u8]>,
    pub attachments: Vec<Attachment<'a>>,
}

pub struct Attachment<'a> {
    pub name: String,
    pub media_type: &'static str,
    pub bytes: &'a [u8],
}

pub struct Receipt {
    /// The recipients for whom the server has taken the mail.
    pub reached: Vec<String>,
    /// Why it has not for the others.
    pub refusal: Option<String>,
}

/// Sends the first of the `parcels` that is small enough, and whose content the server doesn't refuse. `secret` gives the
/// value of a key of the server's Secret. After an outage, nobody has the mail.
pub fn post(
    from: Option<&str>,
    to: &[String],
    parcels: &[Parcel<'_>],
    secret: impl Fn(&str) -> Option<String>,
) -> Result<Receipt, Outage> {
    let outage = |why| Outage::new(format!("SMTP: {why}"));
    let server = Server::new(&secret)?.with_time_to_accept(TIME_TO_ACCEPT);
    let from = sender(from, to, &secret)?;
    let addresses: Vec<_> = to.iter().map(|one| address(one)).collect::<Result<_, _>>()?;
    let limit = server.size_limit().map_err(outage)?.map_or(MAX_BYTES, |limit| limit.min(MAX_BYTES));
    let mut refusal = format!("SMTP: the server takes no mail of over {limit} bytes");
    for parcel in parcels {
        let message = parcel.message(&from, &addresses)?;
        if message.len() > limit {
            continue;
        }
        let left_out = match server.send(&from, &addresses, &message).map_err(outage)? {
            Delivery::Except(left_out) => left_out,
            Delivery::PutOff(why) => {
                return Ok(Receipt { reached: Vec::new(), refusal: Some(format!("SMTP: {why}")) });
            }
            Delivery::Refused(why) => {
                refusal = format!("SMTP: {why}");
                continue;
            }
        };
        let is_reached = |address: &Address| left_out.iter().all(|(refused, _)| refused != address);
        let reached = to.iter().zip(&addresses).filter(|(_, address)| is_reached(address));
        let refusals = left_out.iter().map(|(to, why)| format!("SMTP, for {to}: {why}"));
        return Ok(Receipt {
            reached: reached.map(|(text, _)| text.clone()).collect(),
            refusal: refusals.reduce(|all, one| format!("{all}; {one}")),
        });
    }
    Ok(Receipt { reached: Vec::new(), refusal: Some(refusal) })
}

impl Parcel<'_> {
    fn message(&self, from: &Address, to: &[Address]) -> Result<Vec<u8>, Outage> {
        // Any other encoding would change the ends of lines.
        let in_base64 = |bytes: &[u8]| {
            Body::new_with_encoding(bytes.to_vec(), ContentTransferEncoding::Base64)
                .map_err(|_| Outage::new("a file can't be encoded for the mail"))
        };
        let text = SinglePart::plain(self.text.clone());
        let mut parts = match self.html {
            Some(html) => {
                let html = SinglePart::html(in_base64(html)?);
                MultiPart::mixed().multipart(MultiPart::alternative().singlepart(text).singlepart(html))
            }
            None => MultiPart::mixed().singlepart(text),
        };
        for Attachment { name, media_type, bytes } in &self.attachments {
            let media_type = ContentType::parse(media_type).map_err(Outage::new)?;
            parts =
                parts.singlepart(message::Attachment::new(name.clone()).body(in_base64(bytes)?, media_type));
        }
        let head = Message::builder()
            .from(from.clone().into())
            .subject(self.subject.as_str())
            .message_id(Some(format!("<{}@swale>", self.id)));
        let head = to.iter().fold(head, |head, to| head.to(to.clone().into()));
        Ok(head.multipart(parts).map_err(Outage::new)?.formatted())
    }
}
