//! What each of a table's columns means.

use swale_events::{Name, Quality};

use super::FileOptions;
use super::header::{ValueColumn, tell_apart};
use super::layout::{Layout, asked_column, plain};
use super::times::Times;
use crate::Refusal;
use crate::merge::names_a_device;
use crate::number::Number;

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
        times: &Times,
        options: &FileOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Refusal> {
        let mut columns = Self { names: layout.names(options)?, ..Self::default() };
        columns.find_others(layout, times, options)?;
        tell_apart(&mut columns.values, layout, warnings);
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

    fn find_others(&mut self, layout: &Layout, times: &Times, options: &FileOptions) -> Result<(), Refusal> {
        let is_words = |at: &usize| layout.mostly(*at, |cell| Number::with_unit(cell).0 == Number::Text);
        let value = self.named(VALUE).next();
        let asked = options
            .node_column
            .as_ref()
            .map(|wanted| asked_column(&self.names, "--node-column", wanted))
            .transpose()?;
        self.name = value.and(self.named(NAME).find(|at| Some(*at) != asked && is_words(at)));
        // `sensor` may well be the name of the readings.
        let is_id = |at: &usize| plain(&self.names[*at]) != "sensor" || is_words(at);
        self.node = asked.or_else(|| self.named(NODE).find(is_id));
        self.group = self.named(GROUP).find(|at| Some(*at) != self.node);
        self.unit = value.and(self.named("unit units uom unitofmeasurement").next());
        self.quality =
            self.named("quality").find(|at| layout.mostly(*at, |cell| cell.parse::<Quality>().is_ok()));

        let roles = [self.node, self.group, self.name, self.unit, self.quality];
        for (at, name) in self.names.iter().enumerate() {
            if name.is_empty() || times.uses(at) || roles.contains(&Some(at)) {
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
