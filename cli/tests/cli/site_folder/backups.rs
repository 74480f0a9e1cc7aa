use std::fs;
use std::os::unix::fs::symlink;

use super::Machine;
use crate::live_run::wait_for;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// A machine whose site has had the reading `value`, and whose folder `copy` is a backup of that.
fn backed_up(value: f64) -> (Machine, String) {
    let machine = Machine::set_up();
    let site = machine.start();
    machine.feed(value);
    machine.swale("backup copy").says(0, &["with the tokens and passwords", "on the same disk as the site"]);
    drop(site);
    let copy = machine.path("copy").display().to_string();
    (machine, copy)
}

#[test]
fn a_restore_brings_another_machine_to_the_same_state() {
    let (old, new) = (Machine::set_up(), Machine::new());
    old.write("elsewhere/key", "a secret");
    symlink(old.path("elsewhere"), old.path("site/secrets/linked")).unwrap();
    let site = old.start();
    old.feed(21.5);
    old.swale("backup --data=site/data copy").says(0, &[]);
    drop(site);

    new.swale(&format!("restore {}", old.path("copy").display()))
        .says(0, &[old.read("site/tokens/people/admin").trim()]);
    let mut restored = new.files();
    assert_eq!(restored.remove("secrets/linked/key").unwrap().1, "a secret");
    let texts = |files: super::BTreeMap<String, (u32, String)>| {
        Vec::from_iter(files.into_iter().map(|(name, (mode, text))| (name, mode & 0o707, text)))
    };
    assert_eq!(texts(restored), texts(old.files()));
    let _site = new.start();
    new.feed(22.5);
    new.swale("export").says(0, &["21.5", "22.5"]);
}

#[test]
fn a_restore_replaces_a_site_only_when_told_to_and_keeps_that_site_as_a_backup() {
    let ((_old, copy), (machine, _)) = (backed_up(1.5), backed_up(2.5));
    let before = machine.files();
    machine.swale(&format!("restore {copy}")).says(2, &["has a site already", "--replace"]);
    assert_eq!(machine.files(), before);

    let site = machine.start();
    machine.swale(&format!("restore --replace {copy}")).says(1, &["a site is running"]);
    drop(site);
    machine.swale(&format!("restore --replace {copy}")).says(0, &["data/replaced-1"]);
    let export = machine.swale("export").out;
    assert!(export.contains("1.5") && !export.contains("2.5"), "{export}");

    machine.swale("restore --replace site/data/replaced-1").says(0, &["data/replaced-2"]);
    machine.swale("export").says(0, &["2.5"]);
    assert_eq!(machine.files()["tokens/people/admin"], before["tokens/people/admin"]);
}

#[test]
fn a_damaged_backup_leaves_the_present_site_as_it_is() {
    let (machine, copy) = backed_up(1.5);
    let before = machine.files();
    for file in ["copy/site.tar", "copy/swale.db"].map(|name| machine.path(name)) {
        let whole = fs::read(&file).unwrap();
        fs::write(&file, &whole[..1_536]).unwrap();
        machine.swale(&format!("restore --replace {copy}")).says(1, &["damaged"]);
        fs::write(&file, whole).unwrap();
    }
    machine.swale("restore --replace site").says(2, &["is no backup"]);
    machine.swale("backup site/copy").says(2, &["inside the site's folder"]);
    assert_eq!(machine.files(), before);
    machine.swale("export").says(0, &["1.5"]);
}

#[test]
fn a_backup_of_the_data_alone_restores_beside_the_present_settings() {
    let ((old, copy), machine) = (backed_up(1.5), Machine::set_up());
    fs::remove_file(old.path("copy/site.tar")).unwrap();
    let before = machine.files();
    machine.swale(&format!("restore {copy}")).says(0, &[]);
    assert_eq!(machine.files(), before);
    machine.swale("export").says(0, &["1.5"]);
    Machine::new().swale(&format!("restore {copy}")).says(0, &["no manifests or settings"]);
}

#[test]
fn a_site_folder_of_format_1_restores_and_runs() {
    let (old, copy) = backed_up(1.5);
    fs::copy(format!("{FIXTURES}/site-v1.tar"), old.path("copy/site.tar")).unwrap();
    let machine = Machine::new();
    machine
        .swale(&format!("restore {copy}"))
        .says(0, &[":8081", "Sign in with the token 11111111111111111111111111111111"]);
    assert!(
        machine
            .read("site/gateway.yaml")
            .contains(machine.path("site/secrets/mqtt-broker/password").to_str().unwrap())
    );
    let _site = machine.start();
    machine.swale("plan").says(0, &["Sink/alarms", "grower@example.org"]);
    wait_for(|| machine.swale("set").status == 0);
}
