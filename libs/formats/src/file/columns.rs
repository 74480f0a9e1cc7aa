//! What each of a table's columns means.

use swale_events::{Name, Quality};

use super::FileOptions;
use super::header::{ValueColumn, tell_apart};
use super::layout::{Layout, is_time, names_a_time, plain};
use super::rows::MAX_COLUMNS;
use crate::Refusal;
use crate::merge::names_a_device;
use crate::number::Number;
use crate::time::{Stamp, is_clock};

// Plain names, the likeliest first.
const NODE: &str =
    "node nodeid device deviceid devicename sensorid sensorname sensor station stationid logger mote moteid";
const GROUP: &str = "group nodegroupid nodegroup groupid";
/// These may tell devices apart, but are too unsure to be taken for the node.
const PLACE: &str = "host location room site zone plot channel port address";
const VALUE: &str = "value state reading val measurementvalue";
const NAME: &str =
    "name quantity field parameter variable metric entityid tag tagname measurement sensortype type";

/// The places of the columns that have a role.
#[derive(Default)]
pub(super) struct Columns {
    pub(super) names: Vec<Name>,
    pub(super) time: usize,
    /// The time of day, where `time` has only the date.
    pub(super) clock: Option<usize>,
    pub(super) received_at: Option<usize>,
    pub(super) node: Option<usize>,
    pub(super) group: Option<usize>,
    /// In a long table, what each row's one value is.
    pub(super) name: Option<usize>,
    pub(super) unit: Option<usize>,
    pub(super) quality: Option<usize>,
    pub(super) values: Vec<ValueColumn>,
    /// The different `part`s of the values.
    pub(super) parts: Vec<Option<Name>>,
    /// Where there is no node, the columns that might be it.
    pub(super) possible_nodes: Vec<usize>,
}

impl Columns {
    pub(super) fn find(
        layout: &Layout,
        options: &FileOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Refusal> {
        let mut names: Vec<Name> = match &options.columns {
            Some(names) => names.iter().map(|name| name.trim().into()).collect(),
            None if layout.header.cells.is_empty() => return Err(layout.headless()),
            None => layout.header.cells.iter().map(|name| name.replace('\n', " ").into()).collect(),
        };
        let count = names.iter().filter(|name| !name.is_empty()).count();
        if count > MAX_COLUMNS {
            return Err(Refusal::new(format!(
                "the table has {count} columns, and the limit is {MAX_COLUMNS}; split it, or pick some with --columns"
            )));
        }
        let width = layout.width();
        if options.columns.is_some() && names.len() > width && width > 0 {
            return Err(Refusal::new(format!(
                "--columns has {} names, and the rows {width} cells",
                names.len()
            )));
        }
        // Between spaces, a date and a time under one name are two cells.
        if layout.delimiter == b' '
            && names.len() + 1 == width
            && let Some(at) = (1..width).find(|at| layout.mostly(*at, is_clock))
            && !names.get(at).is_some_and(|name| names_a_time(name))
        {
            names.insert(at, "time of day".into());
        }
        let mut columns = Self { names, ..Self::default() };
        columns.received_at = columns.named("receivedat").next();
        columns.find_time(layout, options)?;
        columns.find_others(layout, options)?;
        tell_apart(&mut columns.values, layout, warnings);
        columns.parts = columns.values.iter().map(|column| column.part.clone()).collect();
        columns.parts.sort();
        columns.parts.dedup();
        Ok(columns)
    }

    fn named(&self, names: &'static str) -> impl Iterator<Item = usize> + use<> {
        let plain: Vec<_> = self.names.iter().map(|name| plain(name)).collect();
        names.split(' ').filter_map(move |name| plain.iter().position(|own| own == name))
    }

    /// By its name, or its number from 1.
    fn asked(&self, flag: &str, wanted: &str) -> Result<usize, Refusal> {
        let by_name = self.names.iter().position(|name| plain(name) == plain(wanted));
        let by_number = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|at| *at < self.names.len());
        by_name.or_else(by_number).ok_or_else(|| {
            Refusal::new(format!("{flag} {wanted}: there is no such column among {}", self.names.join(", ")))
        })
    }

    fn find_time(&mut self, layout: &Layout, options: &FileOptions) -> Result<(), Refusal> {
        let all = || {
            (0..self.names.len()).filter(|at| Some(*at) != self.received_at && !self.names[*at].is_empty())
        };
        let has_times = |at: &usize| layout.mostly(*at, |cell| is_time(cell, options));
        let has_serials = |at: &usize| layout.mostly(*at, |cell| Stamp::read_serial(cell).is_some());
        let has_clocks = |at: &usize| layout.mostly(*at, is_clock);
        let named: Vec<_> = all().filter(|at| names_a_time(&self.names[*at])).collect();
        let mut found: Vec<_> = named.iter().copied().filter(|at| has_times(at) || has_serials(at)).collect();
        if found.is_empty() {
            let is_text = |at: &usize| layout.mostly(*at, |cell| Number::of(cell) == Number::Text);
            let unnamed =
                (0..self.names.len()).filter(|at| options.columns.is_none() && Some(*at) != self.received_at);
            found = unnamed.filter(|at| has_times(at) && (is_text(at) || *at == 0)).collect();
        }
        // A column of bare dates loses to one that has the time too.
        let is_dates = |at: &usize| {
            layout.sample.iter().all(|row| row.cell(*at).len() <= 8 || !row.cell(*at).contains(':'))
                && !layout.mostly(*at, |cell| cell.len() > 8 && Number::of(cell).is_some())
        };
        if !found.iter().all(is_dates) {
            found.retain(|at| !is_dates(at));
        }
        let exact = self.named("timestamp time datetime").find(|at| found.contains(at));
        let agree =
            |one: usize, other: usize| layout.sample.iter().all(|row| row.cell(one) == row.cell(other));
        let time = match (&options.time_column, exact, &found[..]) {
            (Some(wanted), ..) => self.asked("--time-column", wanted)?,
            (_, Some(exact), _) => exact,
            (_, _, [first, rest @ ..]) if rest.iter().all(|other| agree(*first, *other)) => *first,
            (_, _, [_, ..]) => {
                let names: Vec<_> = found.iter().map(|at| format!("`{}`", self.names[*at])).collect();
                return Err(Refusal::new(format!(
                    "{} are all times; choose with --time-column",
                    names.join(", ")
                )));
            }
            // Its rows will each say that they can't be read.
            (_, _, []) => {
                named.iter().copied().find(|at| !has_clocks(at)).or(self.received_at).ok_or_else(|| {
                    let advice = "name the one with the date, with --time-column";
                    Refusal::new(format!(
                        "none of the columns {} holds dates; {advice}",
                        self.names.join(", ")
                    ))
                })?
            }
        };
        let mut others = named.iter().copied().chain(all().filter(has_clocks)).filter(|at| *at != time);
        let clock =
            others.clone().find(has_clocks).or_else(|| others.find(|at| plain(&self.names[*at]) == "time"));
        (self.time, self.clock) = (time, clock.filter(|_| is_dates(&time)));
        Ok(())
    }

    fn find_others(&mut self, layout: &Layout, options: &FileOptions) -> Result<(), Refusal> {
        let is_words = |at: &usize| layout.mostly(*at, |cell| Number::with_unit(cell).0 == Number::Text);
        let value = self.named(VALUE).next();
        let asked =
            options.node_column.as_ref().map(|wanted| self.asked("--node-column", wanted)).transpose()?;
        self.name = value.and(self.named(NAME).find(|at| Some(*at) != asked && is_words(at)));
        // `sensor` may well be the name of the readings.
        let is_id = |at: &usize| plain(&self.names[*at]) != "sensor" || is_words(at);
        self.node = asked.or_else(|| self.named(NODE).find(is_id));
        self.group = self.named(GROUP).find(|at| Some(*at) != self.node);
        self.unit = value.and(self.named("unit units uom unitofmeasurement").next());
        self.quality =
            self.named("quality").find(|at| layout.mostly(*at, |cell| cell.parse::<Quality>().is_ok()));

        let roles = [
            Some(self.time),
            self.clock,
            self.received_at,
            self.node,
            self.group,
            self.name,
            self.unit,
            self.quality,
        ];
        for (at, name) in self.names.iter().enumerate() {
            if name.is_empty() || roles.contains(&Some(at)) {
                continue;
            }
            let twin = roles.into_iter().flatten().find(|role| self.names[*role].eq_ignore_ascii_case(name));
            if self.name.is_none()
                && twin.is_some_and(|twin| layout.sample.iter().any(|row| row.cell(twin) != row.cell(at)))
            {
                return Err(Refusal::of(name, "two columns have this name; rename one, or give --columns"));
            }
            let may_be_node =
                names_a_device(&plain(name)) || PLACE.split(' ').any(|word| word == plain(name));
            self.possible_nodes.extend((may_be_node && self.node.is_none()).then_some(at));
            if twin.is_none() && (self.name.is_none() || Some(at) == value) {
                self.values.push(ValueColumn::new(at, name, layout, options.columns.is_some()));
            }
        }
        Ok(())
    }
}
