//! What each of a table's columns means.

use swale_events::{Name, Quality};

use super::FileOptions;
use super::header::{ValueColumn, tell_apart};
use super::layout::{Layout, asked_column, plain};
use super::sensors::Sensors;
use super::times::Times;
use super::units::{self, TitleUnits, UnitColumn};
use crate::Refusal;
use crate::number::Number;

// Plain names, the likeliest first.
const NODE: &str =
    "node nodeid device deviceid devicename sensorid sensorname sensor station stationid logger mote moteid";
const GROUP: &str = "group nodegroupid nodegroup groupid";
const VALUE: &str = "value state reading val measurementvalue";
const NAME: &str =
    "name quantity field parameter variable metric entityid tag tagname measurement sensortype type";

/// The places of the columns that have a role.
#[derive(Default)]
pub(super) struct Columns {
    pub(super) names: Vec<Name>,
    pub(super) node: Option<usize>,
    /// What tells a node's sensors apart.
    pub(super) sensors: Sensors,
    pub(super) group: Option<usize>,
    /// In a long table, what each row's one value is.
    pub(super) name: Option<usize>,
    pub(super) quality: Option<usize>,
    pub(super) values: Vec<ValueColumn>,
    /// The different `part`s of the values.
    pub(super) parts: Vec<Option<Name>>,
    /// The columns that might tell sensors apart.
    pub(super) spare: Vec<usize>,
    pub(super) title_units: TitleUnits,
}

impl Columns {
    pub(super) fn find(
        layout: &Layout,
        times: &Times,
        options: &FileOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Refusal> {
        let mut columns = Self { names: layout.names(options)?, ..Self::default() };
        columns.find_roles(layout, options)?;
        let unit_columns = columns.find_values(layout, times, options)?;
        tell_apart(&mut columns.values, layout, warnings);
        units::pair(&mut columns.values, &unit_columns, &columns.names, layout);
        columns.take_units_from_measurements(layout);
        columns.title_units = TitleUnits::find(&mut columns.values, columns.name, layout);
        columns.values.retain(|column| times.applies_to(column.at));
        columns.parts = columns.values.iter().map(|column| column.part.clone()).collect();
        columns.parts.sort();
        columns.parts.dedup();
        Ok(columns)
    }

    fn named(&self, names: &'static str) -> impl Iterator<Item = usize> + use<> {
        let plain: Vec<_> = self.names.iter().map(|name| plain(name)).collect();
        names.split(' ').filter_map(move |name| plain.iter().position(|own| own == name))
    }

    fn find_roles(&mut self, layout: &Layout, options: &FileOptions) -> Result<(), Refusal> {
        let is_words = |at: &usize| layout.mostly(*at, |cell| Number::with_unit(cell).0 == Number::Text);
        let asked = self.asked_nodes(options)?;
        let value = self.named(VALUE).next();
        self.name = value.and(self.named(NAME).find(|at| !asked.contains(at) && is_words(at)));
        // `sensor` may well be the name of the readings.
        let is_id = |at: &usize| plain(&self.names[*at]) != "sensor" || is_words(at);
        self.node = asked.first().copied().or_else(|| self.named(NODE).find(is_id));
        self.group = self.named(GROUP).find(|at| !asked.contains(at));
        self.sensors.columns = asked.into_iter().skip(1).collect();
        self.quality =
            self.named("quality").find(|at| layout.mostly(*at, |cell| cell.parse::<Quality>().is_ok()));
        Ok(())
    }

    /// `--node-column` names one column, or several with commas between them.
    fn asked_nodes(&self, options: &FileOptions) -> Result<Vec<usize>, Refusal> {
        let Some(wanted) = &options.node_column else { return Ok(Vec::new()) };
        let find = |name| asked_column(&self.names, "--node-column", name);
        match find(wanted) {
            Ok(at) => Ok(vec![at]),
            Err(_) => wanted.split(',').map(str::trim).map(find).collect(),
        }
    }

    /// Sorts the columns that have no role into values and units, and gives those of units.
    fn find_values(
        &mut self,
        layout: &Layout,
        times: &Times,
        options: &FileOptions,
    ) -> Result<Vec<UnitColumn>, Refusal> {
        let value = self.named(VALUE).next();
        let mut roles: Vec<_> =
            [self.node, self.group, self.name, self.quality].into_iter().flatten().collect();
        roles.extend(&self.sensors.columns);
        // A column of units that `--node-column` names still gives its units.
        let asked = self.node.iter().chain(&self.sensors.columns).filter(|_| options.node_column.is_some());
        let mut unit_columns: Vec<_> =
            asked.filter_map(|at| UnitColumn::find(*at, "", layout, None)).collect();
        for at in (0..self.names.len().max(layout.header.cells.len()))
            .filter(|at| !times.uses(*at) && !roles.contains(at))
        {
            let name = self.names.get(at).map_or("", Name::as_str);
            // A unit counts under `--columns` too.
            let own_name = if name.is_empty() { layout.header.cell(at) } else { name };
            let before = at.checked_sub(1).and_then(|before| self.names.get(before));
            let unit_column = UnitColumn::find(at, own_name, layout, before.map(Name::as_str));
            let unit_column = unit_column.filter(|_| plain(own_name) != "measurement" && Some(at) != value);
            unit_columns.extend(unit_column);
            if name.is_empty() {
                // A column that lacks a name may still have those of the sensors. Tables are compared by name, so one is enough.
                let is_first = self.spare.iter().all(|other| !self.names[*other].is_empty());
                let is_filled =
                    at < self.names.len() && layout.mostly(at, |cell| Number::of(cell) == Number::Text);
                self.spare.extend((options.columns.is_none() && is_first && is_filled).then_some(at));
                continue;
            }
            let twin = roles.iter().find(|role| self.names[**role].eq_ignore_ascii_case(name));
            if let Some(twin) = twin {
                if self.name.is_none() && layout.sample.iter().any(|row| row.cell(*twin) != row.cell(at)) {
                    return Err(Refusal::of(
                        name,
                        "two columns have this name; rename one, or give --columns",
                    ));
                }
                continue;
            }
            let is_value = if self.name.is_some() { Some(at) == value } else { unit_column.is_none() };
            if is_value {
                self.values.push(ValueColumn::new(at, name, layout, options.columns.is_some()));
            }
            let is_the_long_value = is_value && self.name.is_some();
            if !is_the_long_value && times.applies_to(at) {
                self.spare.push(at);
            }
        }
        Ok(unit_columns)
    }

    /// Home Assistant names an InfluxDB measurement after its unit.
    fn take_units_from_measurements(&mut self, layout: &Layout) {
        let has_entities = self.named("entityid").next().is_some();
        let measurement =
            self.named("measurement").next().or(self.named("name").next().filter(|_| has_entities));
        let Some(at) = measurement.filter(|at| layout.mostly(*at, |cell| Number::of(cell) == Number::Text))
        else {
            return;
        };
        let value = self.named(VALUE).next();
        for column in self.values.iter_mut().filter(|column| Some(column.at) == value) {
            column.unit_column.get_or_insert(UnitColumn::measurement(at));
        }
    }
}
