//! The files that `init` would add, checked together with what the site has.

use anyhow::bail;
use swale_crds::{Kind, Resource};

use super::existing::{Existing, documents};
use super::manifests::{self, FROST};
use super::survey::{Survey, free_name};
use super::yaml::{commented, prose, uncommented};
use crate::Misuse;

const SENSORS: &str = "sensors";

/// What the user has asked for.
pub(super) struct Wishes<'a> {
    pub(super) zone: &'a str,
    pub(super) has_frost_alarm: bool,
    pub(super) heaters: &'a [String],
}

/// The name and the text of each file of manifests to write.
pub(super) fn files(
    survey: &Survey,
    existing: &Existing,
    wishes: &Wishes<'_>,
) -> anyhow::Result<Vec<(String, String)>> {
    let has_temperature =
        survey.quantities.get("temperature").is_some_and(|quantity| match quantity.sensors {
            Some(_) => true,
            None => existing.splits("temperature") && quantity.unit.is_some(),
        });
    check_wishes(survey, wishes, has_temperature || existing.has("Threshold", FROST))?;
    let name = free_name(SENSORS, '-', |name| {
        let is_taken = ["Ingestion", "Splitter", "Inventory"].iter().any(|kind| existing.has(kind, name));
        !is_taken && existing.file(&format!("{name}.yaml")).is_none()
    });
    let mut files = vec![(format!("{name}.yaml"), manifests::sensors(survey, existing, &name, wishes.zone))];
    files.retain(|(_, text)| !text.is_empty());
    if has_temperature && !existing.has("Threshold", FROST) {
        files.extend(offer(
            existing,
            format!("{FROST}.yaml"),
            &manifests::frost(survey),
            wishes.has_frost_alarm,
        )?);
    }
    for (name, (group, relay)) in survey.relays.iter().filter(|(name, _)| !existing.has("Actuator", name)) {
        let actuator = manifests::actuator(name, group, relay);
        files.extend(offer(
            existing,
            format!("relay-{name}.yaml"),
            &actuator,
            wishes.heaters.contains(name),
        )?);
    }
    let kept = existing.files.iter().filter(|(name, _)| files.iter().all(|(new, _)| new != name));
    check_plan(kept.chain(&files))?;
    Ok(files)
}

fn check_wishes(survey: &Survey, wishes: &Wishes<'_>, can_alarm: bool) -> Result<(), Misuse> {
    if wishes.has_frost_alarm && !can_alarm {
        return Err(Misuse("a frost alarm needs a temperature with a unit, and no sensor gives one".into()));
    }
    for heater in wishes.heaters {
        let Some((_, relay)) = survey.relays.get(heater) else {
            let names = Vec::from_iter(survey.relays.keys().take(20).map(String::as_str));
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(Misuse(format!(
                "--heater {heater}: no relay has that name; those heard are: {names}"
            )));
        };
        if !relay.has_timer {
            return Err(Misuse(format!(
                "--heater {heater}: it takes no timer, and would stay on if Swale failed; give it a limit of its own, and uncomment its Actuator by hand"
            )));
        }
    }
    Ok(())
}

/// A resource that is commented out unless it `is_wanted`. A file that is there keeps whatever a person made of it.
fn offer(
    existing: &Existing,
    file: String,
    yaml: &str,
    is_wanted: bool,
) -> anyhow::Result<Option<(String, String)>> {
    let how = prose("To use this, take the `# ` from the start of each line below.");
    let text = match (existing.file(&file), is_wanted) {
        (None, true) => yaml.into(),
        (None, false) => how + &commented(yaml),
        (Some(_), false) => return Ok(None),
        (Some(text), true) if text.starts_with(&how) && documents(&file, text)?.is_empty() => {
            uncommented(&text[how.len()..])
        }
        (Some(_), true) => {
            bail!(Misuse(format!("{file} is yours, so it stays; edit it, or delete it and try again")))
        }
    };
    Ok(Some((file, text)))
}

/// A running site takes no part of an edit that has a mistake.
fn check_plan<'a>(files: impl Iterator<Item = &'a (String, String)>) -> anyhow::Result<()> {
    let mut resources = Vec::new();
    let mut problems = Vec::new();
    for (file, text) in files {
        let ours = documents(file, text)?.into_iter();
        for document in
            ours.filter(|one| one["kind"].as_str().is_some_and(|kind| kind.parse::<Kind>().is_ok()))
        {
            match Resource::decode(&document) {
                Ok(resource) if resources.contains(&resource) => {}
                Ok(resource) => resources.push(resource),
                Err(own) => problems.extend(own.iter().map(|problem| format!("{file}: {problem}"))),
            }
        }
    }
    if problems.is_empty() {
        let plan = swale_crds::plan(&resources, "");
        problems.extend(swale_crds::mistakes(&plan).iter().map(ToString::to_string));
    }
    if !problems.is_empty() {
        bail!(Misuse(format!("{}\nnothing was written; mend that, and try again", problems.join("\n"))));
    }
    Ok(())
}
