//! The smallest `.xlsx` workbook, for the fuzzer and the tests.

use std::io::{Cursor, Write};

use zip::result::ZipResult;
use zip::write::SimpleFileOptions;

/// Its sheets are `Notes`, which is hidden and empty, and `Log`, which has that XML. Cell style 1 is a date and time,
/// 2 is a percentage, and 3 to 6 have other units.
pub(crate) fn with_rows(rows: &[u8]) -> ZipResult<Vec<u8>> {
    let relationship = |id, kind, target| {
        format!(
            r#"<Relationship Id="{id}" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}" Target="{target}"/>"#
        )
    };
    let package =
        format!("<Relationships>{}</Relationships>", relationship("w", "officeDocument", "xl/workbook.xml"));
    let sheets = [
        relationship("a", "worksheet", "worksheets/a.xml"),
        relationship("b", "worksheet", "worksheets/b.xml"),
    ];
    let sheets = format!("<Relationships>{}</Relationships>", sheets.concat());
    let sheet = |rows: &[u8]| [&b"<worksheet><sheetData>"[..], rows, b"</sheetData></worksheet>"].concat();
    let workbook =
        br#"<workbook xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"><sheets>
        <sheet name="Notes" state="hidden" r:id="a"/><sheet name="Log" r:id="b"/></sheets></workbook>"#;
    let styles = r##"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="0.0\ &quot;°F&quot;;[Red]\-0.0"/>
        <numFmt numFmtId="165" formatCode="0&quot;%&quot;"/><numFmt numFmtId="166" formatCode="#,##0.0,\ \k\W"/>
        <numFmt numFmtId="167" formatCode="General&quot; mm&quot;"/></numFmts>
        <cellXfs><xf numFmtId="0"/><xf numFmtId="22"/><xf numFmtId="9"/><xf numFmtId="164"/><xf numFmtId="165"/>
        <xf numFmtId="166"/><xf numFmtId="167"/></cellXfs></styleSheet>"##;
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in [
        ("_rels/.rels", package.as_bytes()),
        ("xl/workbook.xml", workbook),
        ("xl/_rels/workbook.xml.rels", sheets.as_bytes()),
        ("xl/styles.xml", styles.as_bytes()),
        ("xl/worksheets/a.xml", &sheet(b"")),
        ("xl/worksheets/b.xml", &sheet(rows)),
    ] {
        archive.start_file(
            name,
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
        )?;
        archive.write_all(bytes)?;
    }
    Ok(archive.finish()?.into_inner())
}
