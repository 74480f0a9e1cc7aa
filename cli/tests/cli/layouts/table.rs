//! Saves readings as a table, with a random choice for each thing in which exports differ.

use fastrand::Rng;
use jiff::SignedDuration;

use super::Reading;
use super::times::Times;

/// A column that tells sensors apart, and its values. The last one's name says nothing, and it has numbers.
const SENSOR_COLUMNS: [(&str, [&str; 3]); 10] = [
    ("node", ["pi-1", "pi-2", "pi-3"]),
    ("Room", ["cellar", "hall", "sauna"]),
    ("site_no", ["00310", "00452", "01977"]),
    ("entity_id", ["cellar_air", "hall_air", "sauna_air"]),
    ("sensor_index", ["70211", "5518", "131075"]),
    ("STN", ["210", "344", "380"]),
    ("Probe", ["1", "2", "3"]),
    ("Unit", ["AHU-1", "AHU-2", "AHU-3"]),
    ("Mittauspaikka", ["kellari", "eteinen", "sauna"]),
    ("kp", ["12", "40", "17"]),
];

pub(super) struct Saved {
    pub(super) files: Vec<String>,
    pub(super) flags: &'static str,
    /// A column for which the files may be refused.
    pub(super) doubtful_column: Option<&'static str>,
}

/// Where the table states its unit.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Header(&'static str),
    Cell,
    Column(&'static str),
    Row,
    Title(&'static str),
}

/// How the table keeps its sensors apart.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Rows,
    /// With the quantity's name in a column too.
    Long,
    /// A column for each sensor.
    Columns,
    /// A time column and a value column for each sensor.
    Twins,
    /// A table for each sensor, under a title.
    Titled,
}

struct Layout {
    shape: Shape,
    sensors: usize,
    sensor_column: (&'static str, [&'static str; 3]),
    times: Times,
    place: Place,
    /// For each sensor.
    units: [&'static str; 3],
    delimiter: &'static str,
    has_row_numbers: bool,
    has_flags: bool,
    has_legend: bool,
    /// Whether rows of other words stand above and below the names, as many loggers write them.
    has_more_header_rows: bool,
}

pub(super) fn save(readings: &[Reading], random: &mut Rng) -> Saved {
    use Shape::*;
    let shape = random.choice([Rows, Rows, Rows, Rows, Long, Long, Columns, Twins, Titled]).unwrap();
    let offset = if shape != Columns && random.u8(..3) == 0 { random.i64(1..15) } else { 0 };
    let layout = Layout::new(shape, 1 + readings.last().unwrap().sensor, offset > 0, random);
    let moved = |one: &Reading| Reading {
        time: one.time + SignedDuration::from_secs(offset * one.sensor as i64),
        ..*one
    };
    let readings: Vec<_> = readings.iter().map(moved).collect();

    // The two downloads overlap by two hours. Where only their order dates the rows, those are after the clocks change.
    let overlap = if layout.times.needs_order { 9 } else { random.usize(3..8) } * layout.sensors;
    let downloads = match random.u8(..3) {
        0 => vec![&readings[..overlap + 2 * layout.sensors], &readings[overlap..]],
        _ => vec![&readings[..]],
    };
    let (is_in_blocks, is_newest_first) = (random.bool(), random.u8(..4) == 0);
    let ordered = |download: &[Reading]| {
        let mut rows = download.to_vec();
        if is_newest_first {
            rows.reverse();
        }
        if is_in_blocks {
            rows.sort_by_key(|one| one.sensor);
        }
        rows
    };
    let mut downloads: Vec<_> = downloads.into_iter().map(ordered).collect();
    if is_newest_first {
        downloads.reverse();
    }
    let files = match random.u8(..3) {
        0 => downloads.iter().map(|rows| layout.file(rows)).collect(),
        1 => vec![downloads.iter().map(|rows| layout.file(rows)).collect()],
        _ => vec![layout.file(&downloads.concat())],
    };
    let doubtful_column = Some(layout.sensor_column.0).filter(|name| *name == "kp");
    Saved { files, flags: layout.times.flags, doubtful_column }
}

impl Layout {
    fn new(shape: Shape, sensors: usize, has_seconds: bool, random: &mut Rng) -> Self {
        let places = [
            Place::Header("N (U)"),
            Place::Header("N [U]"),
            Place::Header("N in U"),
            Place::Cell,
            Place::Column("Unit"),
            Place::Column("N_unit"),
            Place::Column("Einheit"),
            Place::Row,
            Place::Title("Units: U"),
            Place::Title("Cold store temperatures (U)"),
            Place::Title("# All temperatures are in U."),
        ];
        let is_by_row = matches!(shape, Shape::Rows | Shape::Long);
        let sensor_column =
            random.choice(SENSOR_COLUMNS.into_iter().take(if is_by_row { 10 } else { 7 })).unwrap();
        let place = match random.choice(places).unwrap() {
            Place::Header(_) if shape == Shape::Long => Place::Column("_measurement"),
            Place::Column("Unit") if sensor_column.0 == "Unit" => Place::Column("uom"),
            place => place,
        };
        let mut units = [(); 3].map(|()| random.choice(["°C", "°F", "°F", "K"]).unwrap());
        let has_one_unit = match place {
            Place::Cell | Place::Column(_) => false,
            Place::Header(_) | Place::Row => is_by_row,
            Place::Title(_) => shape != Shape::Titled,
        };
        if has_one_unit {
            units = [units[0]; 3];
        }
        let mut times = Times::new(random, has_seconds);
        while shape == Shape::Twins && times.names().len() > 1 {
            times = Times::new(random, has_seconds);
        }
        Self {
            shape,
            sensors,
            sensor_column,
            times,
            place,
            units,
            delimiter: random.choice([",", ";", "\t"]).unwrap(),
            has_row_numbers: random.u8(..3) == 0,
            has_flags: random.u8(..3) == 0,
            has_legend: random.u8(..3) == 0,
            has_more_header_rows: random.u8(..4) == 0,
        }
    }

    fn file(&self, readings: &[Reading]) -> String {
        let of_sensor =
            |sensor| readings.iter().copied().filter(|one| one.sensor == sensor).collect::<Vec<_>>();
        let sensors: Vec<_> = (0..self.sensors).map(of_sensor).collect();
        let alone = |readings: &[Reading]| readings.iter().map(|one| vec![*one]).collect::<Vec<_>>();
        match self.shape {
            Shape::Rows | Shape::Long => self.table(&alone(readings)),
            Shape::Columns | Shape::Twins => {
                let row = |nth: usize| sensors.iter().map(|own| own[nth]).collect();
                self.table(&(0..sensors[0].len()).map(row).collect::<Vec<_>>())
            }
            Shape::Titled => {
                let (name, values) = self.sensor_column;
                let titled =
                    |(own, value): (&Vec<_>, _)| format!("{name}: {value}\n{}\n", self.table(&alone(own)));
                sensors.iter().zip(values).map(titled).collect()
            }
        }
    }

    fn table(&self, rows: &[Vec<Reading>]) -> String {
        let rows: Vec<_> = rows.iter().enumerate().map(|(nth, row)| self.cells(nth, row)).collect();
        let line = |cells: &[Cell], part: fn(&Cell) -> &str| {
            cells.iter().map(part).collect::<Vec<_>>().join(self.delimiter) + "\n"
        };
        let mut text = String::new();
        if let Place::Title(title) = self.place {
            let unit = rows[0].iter().find(|cell| !cell.unit.is_empty()).unwrap().unit;
            text += &format!(
                "{}\n",
                title
                    .strip_suffix('U')
                    .map_or_else(|| title.replace('U', unit), |start| start.to_owned() + unit)
            );
        }
        if self.has_legend {
            text += &[
                "Elevation: 120 m\nColumn",
                "Meaning\ntime",
                "when it was read\nflag",
                "how good it is\n\n",
            ]
            .join(self.delimiter);
        }
        if self.has_more_header_rows {
            text += &line(&rows[0], |cell| if cell.unit.is_empty() { "text" } else { "float" });
        }
        text += &line(&rows[0], |cell| &cell.name);
        if self.place == Place::Row {
            text += &line(&rows[0], |cell| cell.unit);
        }
        if self.has_more_header_rows {
            text += &line(&rows[0], |cell| if cell.unit.is_empty() { "" } else { "Avg" });
        }
        text.extend(rows.iter().map(|row| line(row, |cell| &cell.text)));
        text
    }

    fn cells(&self, nth: usize, readings: &[Reading]) -> Vec<Cell> {
        let mut cells = Vec::new();
        if self.has_row_numbers {
            cells.push(Cell::new("id", nth + 1));
        }
        for (column, reading) in readings.iter().enumerate() {
            if column == 0 || self.shape == Shape::Twins {
                let times = self.times.names().into_iter().zip(self.times.cells(reading.time));
                cells.extend(times.map(|(name, text)| Cell::new(&name, text)));
            }
            if matches!(self.shape, Shape::Rows | Shape::Long) {
                cells.push(Cell::new(self.sensor_column.0, self.sensor_column.1[reading.sensor]));
            }
            let name = match self.shape {
                Shape::Long => "value".into(),
                Shape::Columns | Shape::Twins => format!("temp{}", column + 1),
                Shape::Rows | Shape::Titled => "temperature".into(),
            };
            if self.shape == Shape::Long {
                cells.push(Cell::new(
                    "_field",
                    if self.place == Place::Column("_measurement") { "value" } else { "air" },
                ));
            }
            cells.extend(self.value(&name, reading));
        }
        if self.has_flags {
            cells.push(Cell::new("flag", ["A", "P"][usize::from(nth % 5 < 2)]));
        }
        cells
    }

    /// The reading's cell, and its unit's if that has one.
    fn value(&self, name: &str, reading: &Reading) -> Vec<Cell> {
        let unit = self.units[reading.sensor];
        let value = match unit {
            "°F" => reading.celsius * 1.8 + 32.0,
            "K" => reading.celsius + 273.15,
            _ => reading.celsius,
        };
        let number = format!("{value:.2}").replace('.', if self.delimiter == ";" { "," } else { "." });
        let mut cells = vec![Cell { unit, ..Cell::new(name, number) }];
        match self.place {
            Place::Header(pattern) => cells[0].name = pattern.replace('N', name).replace('U', unit),
            Place::Cell => cells[0].text += &format!(" {unit}"),
            Place::Column(pattern) => cells.push(Cell::new(&pattern.replace('N', name), unit)),
            Place::Row | Place::Title(_) => {}
        }
        cells
    }
}

struct Cell {
    name: String,
    unit: &'static str,
    text: String,
}

impl Cell {
    fn new(name: &str, text: impl ToString) -> Self {
        Self { name: name.into(), unit: "", text: text.to_string() }
    }
}
