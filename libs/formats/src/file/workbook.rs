//! One sheet of an `.xlsx` workbook, as CSV in which each line is the row of the same number.

use std::fmt::Display;
use std::io::{self, Cursor, Read};
use std::rc::Rc;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::Source;
use super::units::CellUnit;
use crate::Refusal;

const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
const MAX_FILE_BYTES: u64 = 50 << 20;
/// Of all its parts together, and of the sheet as CSV.
const MAX_UNZIPPED_BYTES: u64 = 256 << 20;
const MAX_ROWS: u32 = 1 << 20;
const MAX_CELLS_IN_A_ROW: u32 = 1 << 14;

/// None if the file is no ZIP archive.
pub(super) fn as_text(
    source: &Source,
    sheet: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<Option<Source>, Refusal> {
    let (mut file, mut bytes) = (source()?, Vec::new());
    file.by_ref().take(ZIP_SIGNATURE.len() as u64).read_to_end(&mut bytes)?;
    if bytes != ZIP_SIGNATURE {
        return Ok(None);
    }
    if file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)? as u64 == MAX_FILE_BYTES {
        return Err(too_large(MAX_FILE_BYTES, ""));
    }
    check_parts(&bytes)?;
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(unreadable)?;
    let name = choose_sheet(&workbook, sheet, warnings)?;
    let text: Rc<[u8]> = to_csv(&mut workbook, &name)?.into();
    if text.is_empty() {
        return Err(Refusal::new(format!("the sheet `{name}` is empty; choose another with --sheet")));
    }
    Ok(Some(Rc::new(move || Ok(Box::new(Cursor::new(text.clone()))))))
}

fn unreadable(error: impl Display) -> Refusal {
    Refusal::new(format!(
        "this is an archive or a damaged workbook ({error}); unpack it, or save it as .xlsx or CSV"
    ))
}

fn too_large(limit: u64, when: &str) -> Refusal {
    Refusal::new(format!("the workbook is over {} MiB{when}; save the sheet as CSV", limit >> 20))
}

/// The reader holds some parts whole, and an archive may understate their sizes.
fn check_parts(bytes: &[u8]) -> Result<(), Refusal> {
    let (mut archive, mut room) =
        (zip::ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?, MAX_UNZIPPED_BYTES);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(unreadable)?;
        if part.size() < room {
            room -= io::copy(&mut part.take(room), &mut io::sink()).map_err(unreadable)?;
        } else {
            room = 0;
        }
        if room == 0 {
            return Err(too_large(MAX_UNZIPPED_BYTES, " when unzipped"));
        }
    }
    Ok(())
}

/// By its name, or its number from 1; else the first that shows.
fn choose_sheet(
    workbook: &Xlsx<Cursor<Vec<u8>>>,
    wanted: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<String, Refusal> {
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let sheets = sheets.filter(|sheet| wanted.is_some() || sheet.visible == SheetVisible::Visible);
    let names: Vec<_> = sheets.map(|sheet| sheet.name.as_str()).collect();
    let all = || names.iter().take(20).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let Some(wanted) = wanted else {
        if names.len() > 1 {
            warnings.push(format!("only the first of the sheets {} is read; choose with --sheet", all()));
        }
        return Ok(names.first().ok_or_else(|| Refusal::new("the workbook shows no sheet"))?.to_string());
    };
    let by_name = names.iter().find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
    let found = by_name.or_else(|| names.get(wanted.parse::<usize>().ok()?.checked_sub(1)?));
    Ok(found
        .ok_or_else(|| Refusal::new(format!("--sheet {wanted}: there is no such sheet among {}", all())))?
        .to_string())
}

fn to_csv(workbook: &mut Xlsx<Cursor<Vec<u8>>>, sheet: &str) -> Result<Vec<u8>, Refusal> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(unreadable)?;
    let (mut text, mut row, mut column, mut last_column) = (String::new(), 0, 0, 0);
    let add = |text: &mut String, sign, count: u32| text.extend(std::iter::repeat_n(sign, count as usize));
    let formats = cells.styles().iter().map(|style| style.number_format.as_ref());
    let units: Vec<_> = formats.map(|format| CellUnit::of(&format?.format_code)).collect();
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(unreadable)? {
        let value = cell_text(cell.get_value(), units.get(style).and_then(Option::as_ref));
        let ((own_row, own_column), Some(value)) = (cell.get_position(), value) else {
            continue;
        };
        if own_row >= MAX_ROWS
            || own_column >= MAX_CELLS_IN_A_ROW
            || !text.is_empty() && (own_row, own_column) <= (row, column)
        {
            return Err(unreadable("a cell is out of place"));
        }
        if own_row > row {
            add(&mut text, ',', last_column - column);
            add(&mut text, '\n', own_row - row);
            column = 0;
        }
        add(&mut text, ',', own_column - column);
        text.push_str(&value);
        (row, column, last_column) = (own_row, own_column, last_column.max(own_column));
        if text.len() as u64 > MAX_UNZIPPED_BYTES {
            return Err(too_large(MAX_UNZIPPED_BYTES, " as text"));
        }
    }
    add(&mut text, ',', last_column - column);
    Ok(text.into_bytes())
}

fn cell_text(value: &DataRef<'_>, unit: Option<&CellUnit>) -> Option<String> {
    let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\"").replace(['\r', '\n'], " "));
    let shown = |number: f64| unit.map_or_else(|| number.to_string(), |unit| quoted(&unit.show(number)));
    Some(match value {
        DataRef::Empty => return None,
        DataRef::Int(number) if unit.is_some() => shown(*number as f64),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => shown(*number),
        DataRef::Bool(value) => value.to_string(),
        DataRef::Error(error) => error.to_string(),
        DataRef::SharedString(text) => quoted(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => quoted(text),
        DataRef::DateTime(time) => {
            let days = time.as_f64();
            // Up to the year 9999.
            if !(0.0..2_958_466.0).contains(&days) {
                return Some(days.to_string());
            }
            let (year, month, day, ..) = time.to_ymd_hms_milli();
            let millis = (days.fract() * 864e5).round() as u32;
            let date = format!("{year}-{month:02}-{day:02}");
            let clock =
                format!("{:02}:{:02}:{:02}", millis / 3_600_000, millis / 60_000 % 60, millis / 1_000 % 60);
            match (days < 1.0, millis, millis % 1_000) {
                (true, ..) => clock,
                (_, 0, _) => date,
                (_, _, 0) => format!("{date} {clock}"),
                (_, _, rest) => format!("{date} {clock}.{rest:03}"),
            }
        }
    })
}
